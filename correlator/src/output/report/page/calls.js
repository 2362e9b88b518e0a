// The table of calls. Only one page of it is ever in the document.

const PAGE_ROWS = 50;

/** @type {Record<string, (a: Call, b: Call) => number>} */
const ORDERS = {
  "earliest first": (a, b) => a.start - b.start,
  "latest first": (a, b) => b.start - a.start,
  "slowest first": (a, b) => b.end - b.start - (a.end - a.start),
};

/**
 * Keys end in a space, so that `call-1` can be told from `call-10`.
 * @type {(call: Call) => string}
 */
const searchText = (call) =>
  (call.searchText ??= [
    `call-${call.key}`, call.protocol, call.transport, call.method, call.tool, call.session, call.task, call.outcome,
    call.traceparent ?? "untraced", call.otherTraceparent, ...call.sender, ...call.receiver, ...call.rules,
    ...call.findings.map((key) => `finding:${key}`), "",
  ].join(" ").toLowerCase());

/** @type {(query: string) => (call: Call) => boolean} */
function matcher(query) {
  const words = query.toLowerCase().split(/\s+/).filter(Boolean);
  const terms = words.map((word) => (/^(call|session|finding:.*)-\d+$/.test(word) ? `${word} ` : word));
  return (call) => terms.every((term) => searchText(call).includes(term));
}

/** @type {(call: Call, run: Run, showCalls: ShowCalls) => Child[]} */
function callCells(call, run, showCalls) {
  /** @type {(query: string, text: Child) => HTMLElement} */
  const filter = (query, text) => html("button", { class: "link", title: query, click: () => showCalls(query) }, text);
  /** @type {(it: End) => Child} */
  const end = (it) => [shortened(party(it).name, 24), it[0] !== null && html("span", { class: "faint" }, ` ${it[0]}`)];
  /** @type {(rule: string) => HTMLElement} */
  const verdict = (rule) => {
    const finding = call.findings.map((key) => run.byFindingKey.get(key)).find((it) => it?.rule === rule);
    if (!finding) return html("div", {}, rule);
    const open = () => document.getElementById(finding.key)?.setAttribute("open", "");
    return html("a", { class: `verdict ${finding.level}`, href: `#${finding.key}`, click: open }, `${SIGNS[finding.level]} ${rule}`);
  };
  const malformed = call.traceparent !== null && html("span", { title: call.traceparent }, "malformed");
  return [
    html("span", { title: call.id === null ? null : `request id ${call.id}` }, `call-${call.key}`),
    html("span", { title: timestamp(call.start) }, timestamp(call.start).slice(11)),
    [end(call.sender), " → ", end(call.receiver)],
    html("span", { class: "request", title: `${call.protocol} over ${call.transport}` }, callName(call)),
    [call.session && filter(call.session, call.session), " ", call.task && filter(call.task, `task ${shortened(call.task, 9)}`)],
    call.trace
      ? [filter(call.trace, html("code", {}, call.trace.slice(0, 8))), traceNumbers.has(call.trace) && [" ", traceChip(call.trace)]]
      : malformed || html("span", { class: "faint" }, "none"),
    duration(call.end - call.start),
    call.outcome === "ok" ? "ok" : html("b", {}, call.outcome),
    call.rules.map(verdict),
  ];
}

/**
 * Gives a function that draws the section, and one that filters the table and goes to it.
 * @type {(run: Run) => { draw: () => HTMLElement, showCalls: ShowCalls }}
 */
function callsSection(run) {
  const headings = ["Call", "Start (UTC)", "From → to (pid)", "Request", "Session or task", "Trace", "Took", "Outcome", "Finding"];
  /** @type {[Call[], number]} */
  let [matches, first] = [[], 0];
  const query = html("input", {
    type: "search", id: "filter", "aria-label": "Filter the calls", input: search,
    placeholder: "Filter by tool, program, pid, trace id, session, outcome, rule…",
  });
  const onlySuspect = html("input", { type: "checkbox", id: "suspect", change: search });
  const order = html("select", { id: "order", "aria-label": "Order", change: search },
    Object.keys(ORDERS).map((name) => html("option", {}, name)));
  const rows = html("div");
  const position = html("span", { id: "position", role: "status" });
  const previous = html("button", { id: "previous", click: () => turnTo(first - PAGE_ROWS) }, "Previous");
  const next = html("button", { id: "next", click: () => turnTo(first + PAGE_ROWS) }, "Next");

  function search() {
    const isMatch = matcher(query.value);
    matches = run.calls.filter((call) => (!onlySuspect.checked || call.rules.length > 0) && isMatch(call));
    matches.sort(ORDERS[order.value]);
    turnTo(0);
  }

  /** @type {(index: number) => void} */
  function turnTo(index) {
    first = index;
    const page = matches.slice(first, first + PAGE_ROWS);
    const range = `${number(first + 1)}–${number(first + page.length)} of ${number(matches.length)}`;
    fill(rows, table(headings, page.map((call) => callCells(call, run, showCalls))));
    fill(position, page.length > 0 ? range : "No call matches");
    previous.disabled = first === 0;
    next.disabled = first + PAGE_ROWS >= matches.length;
  }

  /** @type {ShowCalls} */
  function showCalls(text) {
    [query.value, onlySuspect.checked] = [text, false];
    search();
    document.getElementById("calls")?.scrollIntoView();
  }

  function draw() {
    search();
    return html("section", { id: "calls" },
      html("h2", {}, "Calls"),
      run.calls.length < run.summary.calls && html("p", { class: "warning" },
        `This report holds ${number(run.calls.length)} of ${counted(run.summary.calls, "call")}: the latest, and those `,
        "in the pictures. Raise limits.report_size for more; --json has them all."),
      html("div", { class: "controls" }, query, html("label", {}, onlySuspect, " suspect only"), order, position, previous, next),
      rows);
  }
  return { draw, showCalls };
}
