// Building elements, and wording. Every string becomes a text node or an attribute, never markup.

/** Spells out whatever is invisible or could reverse the text. */
const printable = (text) =>
  String(text).replace(/[\p{Cc}\p{Cf}]/gu, (c) => `\\u{${c.codePointAt(0).toString(16)}}`);

const isAbsent = (value) => value === null || value === undefined || value === false;

function fill(element, ...children) {
  const present = children.flat(Infinity).filter((child) => !isAbsent(child));
  element.replaceChildren(...present.map((child) => (child instanceof Node ? child : printable(child))));
  return element;
}

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (!isAbsent(value)) element.setAttribute(name, printable(value));
  }
  return fill(element, children);
}

const html = (tag, attributes = {}, ...children) => build(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** Our own prose, in which backticks mark code. */
const prose = (text) => text.split("`").map((part, index) => (index % 2 ? html("code", {}, part) : part));
const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const shortened = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);
const numberFormat = new Intl.NumberFormat("en");
const number = (count) => numberFormat.format(count);
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const timestamp = (microseconds) => new Date(microseconds / 1000).toISOString().replace("T", " ").slice(0, -1);

function duration(microseconds) {
  if (microseconds < 1e4) return `${(microseconds / 1e3).toFixed(1)} ms`;
  if (microseconds < 1e6) return `${(microseconds / 1e3).toFixed(0)} ms`;
  if (microseconds < 6e8) return `${(microseconds / 1e6).toFixed(2)} s`;
  return `${(microseconds / 6e7).toFixed(1)} min`;
}

/** Each level has a shape as well as a colour. */
const SIGNS = { confirmed: "✖", suspected: "▲", notice: "●" };
const badge = (level, text = level) => html("span", { class: `badge ${level}` }, `${SIGNS[level]} ${text}`);

const table = (headings, rows) =>
  html("div", { class: "scroll" },
    html("table", {},
      html("thead", {}, html("tr", {}, headings.map((heading) => html("th", { scope: "col" }, heading)))),
      html("tbody", {}, rows.map((cells) => html("tr", {}, cells.map((cell) => html("td", {}, cell)))))));
