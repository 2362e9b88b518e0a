// Usage: browser.mjs chromium|firefox FILE
//
// Opens a file in a headless browser, then takes a JavaScript expression from each line of standard input and
// prints its value as JSON. `$` and `$$` select elements. These lines are commands instead:
//
//   :click SELECTOR            with the mouse
//   :type TEXT                 key by key, into whatever has the focus
//   :press Enter|Tab|Backspace
//   :back, :forward, :reload
//   :open #FRAGMENT            as someone does who was sent the link
//   :width PIXELS              of the window
//   :scheme dark|light         what the user's system prefers; only in Chromium
//   :screenshot FILE [HEIGHT]  of the whole page, or of its top
//   :trouble                   every error, dialog and request for another resource so far

import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { pathToFileURL } from "node:url";

import { startChromium } from "./chromium.mjs";
import { startFirefox } from "./firefox.mjs";

const [WIDTH, HEIGHT] = [1180, 900];
const HELPERS = "const $ = (it) => document.querySelector(it), $$ = (it) => [...document.querySelectorAll(it)];";
const FRAMES = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(() => done())))";

const [name, file] = process.argv.slice(2);
const url = pathToFileURL(file).href;
const profile = mkdtempSync(join(tmpdir(), `${name}-`));
const trouble = [];
const observer = {
  trouble: (text) => trouble.push(text),
  request: (address) => address.split("#")[0] === url || trouble.push(address),
};
const browser = await { chromium: startChromium, firefox: startFirefox }[name](profile, observer);

async function evaluate(expression) {
  try {
    return JSON.parse(await browser.evaluate(`(async () => { ${HELPERS} return JSON.stringify((await (${expression})) ?? null); })()`));
  } catch (error) {
    throw new Error(`${expression}: ${error.message}\n${trouble.join("\n")}`);
  }
}

const traverse = (step) =>
  evaluate(`new Promise((done) => { addEventListener("popstate", () => done(), { once: true }); history.go(${step}); })`);

const commands = {
  ":click": async (selector) => {
    const [x, y] = await evaluate(`((element) => {
      element.scrollIntoView({ block: "nearest" });
      const { x, y, width, height } = element.getClientRects()[0];
      return [x + width / 2, y + height / 2].map(Math.floor);
    })($(${JSON.stringify(selector)}))`);
    await browser.click(x, y);
  },
  ":type": (text) => browser.press([...text]),
  ":press": (key) => browser.press([key]),
  ":back": () => traverse(-1),
  ":forward": () => traverse(1),
  ":reload": () => browser.reload(),
  ":open": async (fragment) => {
    await browser.navigate("about:blank");
    await browser.navigate(url + fragment);
  },
  ":width": (pixels) => browser.resize(Number(pixels), HEIGHT),
  ":scheme": (scheme) => browser.prefer(scheme),
  ":screenshot": async (words) => {
    const [path, top] = words.split(" ");
    const [width, height] = await evaluate("[innerWidth, document.body.scrollHeight]");
    writeFileSync(path, await browser.screenshot({ x: 0, y: 0, width, height: Number(top ?? height) }), "base64");
  },
};

async function answer(line) {
  if (line === ":trouble") return trouble;
  const [word] = line.split(" ");
  if (!(word in commands)) return evaluate(line);
  await commands[word](line.slice(word.length + 1));
  // Scrolling and resizing take effect with a frame.
  return evaluate(FRAMES);
}

try {
  await browser.resize(WIDTH, HEIGHT);
  await browser.navigate(url);
  for await (const line of createInterface({ input: process.stdin })) console.log(JSON.stringify(await answer(line)));
} finally {
  await browser.close();
  rmSync(profile, { recursive: true, maxRetries: 10 });
}
