// Opens a file in headless Chromium, then takes a JavaScript expression from each line of standard
// input and prints its value as JSON. These lines are commands instead:
//
//   :scheme dark|light         what the user's system prefers
//   :screenshot FILE [HEIGHT]  of the whole page, or of its top
//   :trouble                   every error, dialog and request for another resource so far

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

const WIDTH = 1180;
const url = pathToFileURL(process.argv[2]).href;
const profile = mkdtempSync(join(tmpdir(), "chromium-"));
const flags = [
  "--headless", "--remote-debugging-pipe", `--user-data-dir=${profile}`, "--disable-gpu", "--disable-dev-shm-usage",
  // The live tests run as root, for whom Chromium has no sandbox.
  "--no-sandbox", "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND", "--no-proxy-server",
];
const browser = spawn("chromium", flags, { stdio: ["ignore", "ignore", "ignore", "pipe", "pipe"] });
browser.on("error", (error) => {
  console.error(`cannot start chromium (${error.message}): run \`cargo xtask test\``);
  process.exit(1);
});

const [awaited, trouble] = [new Map(), []];
let [serial, unread, sessionId] = [0, "", undefined];
const arrival = (key) => new Promise((resolve) => awaited.set(key, resolve));

async function send(method, params = {}) {
  browser.stdio[3].write(`${JSON.stringify({ id: ++serial, method, params, sessionId })}\0`);
  const { result, error } = await arrival(serial);
  if (error) throw new Error(`${method}: ${error.message}`);
  return result;
}

function receive(message) {
  const { id, method, params } = message;
  awaited.get(id ?? method)?.(message);
  if (method === "Runtime.exceptionThrown") trouble.push(params.exceptionDetails.exception.description);
  if (method === "Log.entryAdded") trouble.push(params.entry.text);
  if (method === "Network.requestWillBeSent" && params.request.url !== url) trouble.push(params.request.url);
  if (method === "Page.javascriptDialogOpening") {
    trouble.push(`dialog: ${params.message}`);
    send("Page.handleJavaScriptDialog", { accept: false });
  }
}

browser.stdio[4].setEncoding("utf8").on("data", (data) => {
  const messages = (unread + data).split("\0");
  unread = messages.pop();
  for (const message of messages) receive(JSON.parse(message));
});

async function evaluate(expression) {
  const options = { expression, returnByValue: true, awaitPromise: true, includeCommandLineAPI: true };
  const { result, exceptionDetails } = await send("Runtime.evaluate", options);
  if (exceptionDetails) throw new Error(`${expression}: ${result.description}\n${trouble.join("\n")}`);
  return result.value;
}

const commands = {
  ":trouble": () => trouble,
  ":scheme": (value) => send("Emulation.setEmulatedMedia", { features: [{ name: "prefers-color-scheme", value }] }),
  ":screenshot": async (path, height) => {
    const clip = { x: 0, y: 0, width: WIDTH, height: Number(height ?? (await evaluate("document.body.scrollHeight"))), scale: 1 };
    const { data } = await send("Page.captureScreenshot", { clip, captureBeyondViewport: true });
    writeFileSync(path, data, "base64");
  },
};

try {
  const { targetId } = await send("Target.createTarget", { url: "about:blank" });
  ({ sessionId } = await send("Target.attachToTarget", { targetId, flatten: true }));
  for (const domain of ["Page", "Runtime", "Log", "Network"]) await send(`${domain}.enable`);
  await send("Emulation.setDeviceMetricsOverride", { width: WIDTH, height: 900, deviceScaleFactor: 1, mobile: false });
  await send("Emulation.setScrollbarsHidden", { hidden: true });
  await Promise.all([arrival("Page.loadEventFired"), send("Page.navigate", { url })]);
  for await (const line of createInterface({ input: process.stdin })) {
    const [word, ...rest] = line.split(" ");
    console.log(JSON.stringify((await (word in commands ? commands[word](...rest) : evaluate(line))) ?? null));
  }
} finally {
  sessionId = undefined;
  send("Browser.close");
  await once(browser, "exit");
  rmSync(profile, { recursive: true, maxRetries: 10 });
}
