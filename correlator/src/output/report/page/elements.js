// Building elements, and wording. Every string becomes a text node or an attribute, never markup.

/**
 * Spells out whatever is invisible or could reverse the text.
 * @type {(text: unknown) => string}
 */
const printable = (text) =>
  String(text).replace(/[\p{Cc}\p{Cf}]/gu, (c) => `\\u{${c.codePointAt(0)?.toString(16)}}`);

/** @type {(value: unknown) => value is Absent} */
const isAbsent = (value) => value === null || value === undefined || value === false;

/** @type {<E extends Element>(element: E, ...children: Child[]) => E} */
function fill(element, ...children) {
  // The checker cannot flatten a recursive type.
  const present = /** @type {unknown[]} */ (children).flat(Infinity).filter((child) => !isAbsent(child));
  element.replaceChildren(...present.map((child) => (child instanceof Node ? child : printable(child))));
  return element;
}

/** @type {<E extends Element>(element: E, attributes: Attributes, children: Child[]) => E} */
function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (!isAbsent(value)) element.setAttribute(name, printable(value));
  }
  return fill(element, children);
}

/** @type {<T extends keyof HTMLElementTagNameMap>(tag: T, attributes?: Attributes, ...children: Child[]) => HTMLElementTagNameMap[T]} */
const html = (tag, attributes = {}, ...children) => build(document.createElement(tag), attributes, children);
/** @type {(tag: keyof SVGElementTagNameMap, attributes?: Attributes, ...children: Child[]) => SVGElement} */
const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/**
 * Gives the value of a key, which `create` supplies the first time.
 * @type {<K, V>(map: Map<K, V>, key: K, create: () => NoInfer<V>) => V}
 */
function entry(map, key, create) {
  const value = map.get(key) ?? create();
  map.set(key, value);
  return value;
}

/**
 * Our own prose, in which backticks mark code.
 * @type {(text: string) => Child}
 */
const prose = (text) => text.replaceAll("\n", " ").split("`").map((part, index) => (index % 2 ? html("code", {}, part) : part));
/** @type {(text: string) => string} */
const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1);
/** @type {(text: string, length: number) => string} */
const shortened = (text, length) => (text.length > length ? `${text.slice(0, length - 1)}…` : text);
const numberFormat = new Intl.NumberFormat("en");
/** @type {(count: number) => string} */
const number = (count) => numberFormat.format(count);
/** @type {(count: number, noun: string) => string} */
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
/** @type {(microseconds: number) => string} */
const timestamp = (microseconds) => new Date(microseconds / 1000).toISOString().replace("T", " ").slice(0, -1);
/** @type {(microseconds: number) => string} */
const timeOfDay = (microseconds) => timestamp(microseconds).slice(11);

/** @type {(microseconds: number) => string} */
function duration(microseconds) {
  if (microseconds < 1e4) return `${(microseconds / 1e3).toFixed(1)} ms`;
  if (microseconds < 1e6) return `${(microseconds / 1e3).toFixed(0)} ms`;
  if (microseconds < 6e8) return `${(microseconds / 1e6).toFixed(2)} s`;
  return `${(microseconds / 6e7).toFixed(1)} min`;
}

/**
 * Each level has a shape as well as a colour.
 * @type {Record<Level, string>}
 */
const SIGNS = { confirmed: "✖", suspected: "▲", notice: "●" };
/** @type {(level: Level, text?: string) => HTMLElement} */
const badge = (level, text = level) => html("span", { class: `badge ${level}` }, `${SIGNS[level]} ${text}`);

/**
 * Its heading takes the focus when the reader goes there.
 * @type {(name: string, ...children: Child[]) => HTMLElement}
 */
const section = (name, ...children) => html("section", { id: name.toLowerCase() }, html("h2", { tabindex: -1 }, name), children);

/** @type {(headings: string[], rows: Child[][]) => HTMLElement} */
const table = (headings, rows) =>
  html("div", { class: "scroll" },
    html("table", {},
      html("thead", {}, html("tr", {}, headings.map((heading) => html("th", { scope: "col" }, heading)))),
      html("tbody", {}, rows.map((cells) => html("tr", {}, cells.map((cell) => html("td", {}, cell)))))));
