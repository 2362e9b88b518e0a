// Drives headless Firefox for `browser.mjs`, over WebDriver BiDi on loopback. Node 20 needs `--experimental-websocket`.

import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";

import { conversation, launch } from "./browser_process.mjs";

const PREFERENCES = {
  // With no names and no proxy, Firefox cannot reach the services that it calls by itself.
  "network.dns.disabled": true,
  "network.trr.mode": 5,
  "network.proxy.type": 0,
  "network.connectivity-service.enabled": false,
  "network.captive-portal-service.enabled": false,
  // Each spare process slows the start.
  "dom.ipc.processPrelaunch.enabled": false,
};
const KEYS = { Enter: "\uE006", Tab: "\uE004", Backspace: "\uE003" };

async function addressOf(child) {
  const said = [];
  for await (const line of createInterface({ input: child.stderr })) {
    const [, address] = /WebDriver BiDi listening on (\S+)/.exec(line) ?? [];
    if (address) return address;
    said.push(line);
  }
  throw new Error(`Firefox ended before it listened:\n${said.join("\n")}`);
}

export async function startFirefox(profile, observer) {
  const preferences = Object.entries(PREFERENCES).map(([name, value]) => `user_pref("${name}", ${value});\n`);
  writeFileSync(join(profile, "user.js"), preferences.join(""));
  // Firefox writes to its home as well as to its profile.
  const env = { PATH: process.env.PATH, HOME: profile };
  const flags = ["--headless", "--no-remote", "--profile", profile, "--remote-debugging-port", "0"];
  const child = launch("firefox-esr", flags, { env, stdio: ["ignore", "ignore", "pipe"] });
  const socket = new WebSocket(`${await addressOf(child)}/session`);
  child.stderr.resume();
  const listeners = {
    "log.entryAdded": ({ text }) => observer.trouble(text),
    // Firefox loads its own font of list markers in this way.
    "network.beforeRequestSent": ({ request }) => request.url.startsWith("data:font/") || observer.request(request.url),
    "browsingContext.userPromptOpened": ({ context, message }) => {
      observer.trouble(`dialog: ${message}`);
      send("browsingContext.handleUserPrompt", { context, accept: false });
    },
  };
  const { send, receive } = conversation((command) => socket.send(JSON.stringify(command)), listeners);
  socket.addEventListener("message", ({ data }) => receive(data));
  await once(socket, "open");

  await send("session.new", { capabilities: { alwaysMatch: { unhandledPromptBehavior: { default: "ignore" } } } });
  // In the first tab, the address bar has the focus.
  const { context } = await send("browsingContext.create", { type: "tab" });
  await send("session.subscribe", { events: Object.keys(listeners), contexts: [context] });
  const perform = (type, actions) => send("input.performActions", { context, actions: [{ type, id: type, actions }] });

  return {
    navigate: (url) => send("browsingContext.navigate", { context, url, wait: "complete" }),
    reload: () => send("browsingContext.reload", { context, wait: "complete" }),
    resize: (width, height) => send("browsingContext.setViewport", { context, viewport: { width, height } }),
    screenshot: async (box) =>
      (await send("browsingContext.captureScreenshot", { context, origin: "document", clip: { type: "box", ...box } })).data,
    async evaluate(expression) {
      const { result, exceptionDetails } = await send("script.evaluate", { expression, target: { context }, awaitPromise: true });
      if (exceptionDetails) throw new Error(exceptionDetails.text);
      return result.value;
    },
    click: (x, y) => perform("pointer", [{ type: "pointerMove", x, y }, { type: "pointerDown", button: 0 }, { type: "pointerUp", button: 0 }]),
    press: (keys) => perform("key", keys.flatMap((key) => ["keyDown", "keyUp"].map((type) => ({ type, value: KEYS[key] ?? key })))),
    async close() {
      send("browser.close");
      await once(child, "exit");
    },
  };
}
