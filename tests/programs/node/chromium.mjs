// Drives headless Chromium for `browser.mjs`, over the DevTools protocol on a pipe.

import { once } from "node:events";

import { conversation, launch } from "./browser_process.mjs";

const FLAGS = [
  "--headless", "--remote-debugging-pipe", "--disable-gpu", "--disable-dev-shm-usage",
  // The live tests run as root, for whom Chromium has no sandbox.
  "--no-sandbox", "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server",
];
const KEYS = {
  Enter: { windowsVirtualKeyCode: 13, text: "\r" },
  Tab: { windowsVirtualKeyCode: 9 },
  Backspace: { windowsVirtualKeyCode: 8 },
};

export async function startChromium(profile, observer) {
  const child = launch("chromium", [...FLAGS, `--user-data-dir=${profile}`], { stdio: ["ignore", "ignore", "ignore", "pipe", "pipe"] });
  let [unread, sessionId] = ["", undefined];
  const { send, arrival, receive } = conversation((command) => child.stdio[3].write(`${JSON.stringify({ ...command, sessionId })}\0`), {
    "Runtime.exceptionThrown": ({ exceptionDetails }) => observer.trouble(exceptionDetails.exception.description),
    "Log.entryAdded": ({ entry }) => observer.trouble(entry.text),
    "Network.requestWillBeSent": ({ request }) => observer.request(request.url),
    "Page.javascriptDialogOpening": ({ message }) => {
      observer.trouble(`dialog: ${message}`);
      send("Page.handleJavaScriptDialog", { accept: false });
    },
  });
  child.stdio[4].setEncoding("utf8").on("data", (data) => {
    const messages = (unread + data).split("\0");
    unread = messages.pop();
    messages.forEach(receive);
  });

  const { targetId } = await send("Target.createTarget", { url: "about:blank" });
  ({ sessionId } = await send("Target.attachToTarget", { targetId, flatten: true }));
  for (const domain of ["Page", "Runtime", "Log", "Network"]) await send(`${domain}.enable`);
  await send("Emulation.setScrollbarsHidden", { hidden: true });
  const load = (method, params) => Promise.all([arrival("Page.loadEventFired"), send(method, params)]);

  return {
    navigate: (url) => load("Page.navigate", { url }),
    reload: () => load("Page.reload"),
    resize: (width, height) => send("Emulation.setDeviceMetricsOverride", { width, height, deviceScaleFactor: 1, mobile: false }),
    prefer: (value) => send("Emulation.setEmulatedMedia", { features: [{ name: "prefers-color-scheme", value }] }),
    screenshot: async (box) => (await send("Page.captureScreenshot", { clip: { ...box, scale: 1 }, captureBeyondViewport: true })).data,
    async evaluate(expression) {
      const { result, exceptionDetails } = await send("Runtime.evaluate", { expression, awaitPromise: true });
      if (exceptionDetails) throw new Error(result.description);
      return result.value;
    },
    async click(x, y) {
      for (const type of ["mousePressed", "mouseReleased"]) await send("Input.dispatchMouseEvent", { type, x, y, button: "left", clickCount: 1 });
    },
    async press(keys) {
      for (const key of keys) {
        for (const type of ["keyDown", "keyUp"]) await send("Input.dispatchKeyEvent", { type, key, ...(KEYS[key] ?? { text: key }) });
      }
    },
    async close() {
      sessionId = undefined;
      send("Browser.close");
      await once(child, "exit");
    },
  };
}
