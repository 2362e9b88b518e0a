// What the reader is looking at. It lives in the URL, so that Back, reload and a shared link bring it back.

const SECTIONS = ["findings", "calls", "coverage"];
/** @type {View} */
const FIRST_VIEW = { section: null, finding: null, filter: "", suspect: false, order: "earliest", page: 1 };

/** @type {(hash: string) => View} */
function readView(hash) {
  const parts = new URLSearchParams(hash.slice(1));
  const order = parts.get("order") ?? "";
  return {
    section: SECTIONS.find((name) => parts.has(name)) ?? null,
    finding: parts.get("finding"),
    filter: parts.get("filter") ?? "",
    suspect: parts.has("suspect"),
    order: Object.hasOwn(ORDERS, order) ? order : FIRST_VIEW.order,
    page: Math.max(1, Number.parseInt(parts.get("page") ?? "") || 1),
  };
}

/** @type {(view: View) => string} */
function hashOf({ section, finding, filter, suspect, order, page }) {
  /** @type {(name: string, value: string) => string} */
  const pair = (name, value) => String(new URLSearchParams({ [name]: value }));
  const parts = [
    section, finding && pair("finding", finding), filter && pair("filter", filter), suspect && "suspect",
    order !== FIRST_VIEW.order && `order=${order}`, page > 1 && `page=${page}`,
  ];
  return `#${parts.filter(Boolean).join("&")}`;
}

let view = FIRST_VIEW;
/**
 * Each brings its part of the page in line with the view. Without `open`, the cards that are open stay so.
 * @type {((open?: Memory["open"] | "as at first") => void)[]}
 */
const viewers = [];
/** Whether the latest entry of the history was made by typing that may go on. */
let isTyping = false;

/**
 * Finds an element again after its part of the page was drawn anew.
 * @type {(element: Element) => string}
 */
function selectorOf(element) {
  const parent = element.parentElement;
  if (element.id || !parent) return element.id ? `#${element.id}` : ":root";
  return `${selectorOf(parent)} > :nth-child(${[...parent.children].indexOf(element) + 1})`;
}

/**
 * What an entry of the history keeps beside its URL, since a link has no use for it.
 * @type {() => Memory}
 */
function memory() {
  const focused = document.activeElement;
  return {
    open: [...document.querySelectorAll(".finding[open]")].map((card) => card.id),
    focus: focused && focused !== document.body ? selectorOf(focused) : null,
  };
}

/** @type {(fingerprint: string) => string} */
const cardId = (fingerprint) => `finding-${fingerprint}`;

/**
 * The heading of the section or the finding that the view is at.
 * @type {() => HTMLElement | null}
 */
function landmark() {
  const place = document.getElementById(view.section ?? (view.finding ? cardId(view.finding) : "top"));
  return (place ?? document.getElementById("findings"))?.querySelector("h1, h2, summary") ?? null;
}

function goToLandmark() {
  landmark()?.focus({ preventScroll: true });
  landmark()?.scrollIntoView();
}

/**
 * Changes the view, and leaves the focus on the control that did it. A run of typed keys is one entry of the history.
 * @type {(change: Partial<View>, how?: "push" | "replace" | "type") => void}
 */
function changeView(change, how = "push") {
  const next = { ...view, ...change };
  const isNewEntry = hashOf(next) !== hashOf(view) && (how === "push" || (how === "type" && !isTyping));
  if (isNewEntry) history.replaceState(memory(), "");
  [view, isTyping] = [next, how === "type"];
  for (const show of viewers) show();
  history[isNewEntry ? "pushState" : "replaceState"](memory(), "", hashOf(view));
}

/**
 * A link that changes the view and goes there. It is a real one, so that it can be copied or opened in a new tab.
 * @type {(change: Partial<View>, attributes: Attributes, ...children: Child[]) => HTMLElement}
 */
function viewLink(change, attributes, ...children) {
  /** @type {EventListener} */
  const click = (event) => {
    if (event instanceof MouseEvent && (event.ctrlKey || event.metaKey || event.shiftKey)) return;
    event.preventDefault();
    // Some browsers give a clicked link no focus, and Back is to return to it.
    link.focus({ preventScroll: true });
    changeView(change);
    goToLandmark();
    history.replaceState(memory(), "");
  };
  const link = html("a", { ...attributes, href: hashOf({ ...FIRST_VIEW, ...change }), click }, children);
  return link;
}

/** @type {(filter: string, attributes: Attributes, text: Child) => HTMLElement} */
const callsLink = (filter, attributes, text) => viewLink({ section: "calls", filter, suspect: false, page: 1 }, attributes, text);

/** Shows what the URL says. The browser restores the scrolling of an entry that was visited before. */
function followUrl() {
  /** @type {Memory | null} */
  const remembered = history.state;
  [view, isTyping] = [readView(location.hash), false];
  for (const show of viewers) show(remembered?.open ?? "as at first");
  if (remembered) {
    const control = remembered.focus && document.querySelector(remembered.focus);
    (control instanceof HTMLElement ? control : landmark())?.focus({ preventScroll: true });
  } else if (location.hash) {
    goToLandmark();
  }
}
