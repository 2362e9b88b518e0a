// The table of calls. Only one page of it is ever in the document.

const PAGE_ROWS = 50;

/** @type {Record<string, (a: Call, b: Call) => number>} */
const ORDERS = {
  earliest: (a, b) => a.start - b.start,
  latest: (a, b) => b.start - a.start,
  slowest: (a, b) => b.end - b.start - (a.end - a.start),
};

/**
 * The name of one end of a call, and what tells it from others of that name.
 * @type {(end: End) => [name: string, which: string]}
 */
const endWords = (end) => [party(end).name, String(end[0] ?? (end[2] && end[3]) ?? "")];
/** @type {(call: Call) => string} */
const whyUntraced = (call) => (call.traceparent === null ? "none" : "malformed");

/**
 * A call's findings, and the rules that it broke whose findings the report does not hold.
 * @type {(call: Call) => { text: string, finding?: Finding }[]}
 */
const verdictsOf = ({ findings, rules }) => [
  ...findings.map((finding) => ({ text: `${SIGNS[finding.level]} ${finding.rule}`, finding })),
  ...rules.filter((rule) => !findings.some((finding) => finding.rule === rule)).map((text) => ({ text })),
];

/**
 * `shownText` has the same words, for the filter.
 * @type {(call: Call) => Child[]}
 */
function callCells(call) {
  /** @type {(end: End) => Child} */
  const endCell = (end) => {
    const [name, which] = endWords(end);
    return html("span", { class: "end", title: [name, end[1]].filter(Boolean).join(", run by ") },
      html("span", { class: "service" }, shortened(name, 32)), which && html("span", { class: "faint" }, ` ${which}`));
  };
  return [
    html("span", { title: call.id === null ? null : `request id ${call.id}` }, `call-${call.key}`),
    html("span", { title: timestamp(call.start) }, timeOfDay(call.start)),
    [endCell(call.sender), " → ", endCell(call.receiver)],
    html("span", { class: "request", title: `${call.protocol} over ${call.transport}` }, callName(call)),
    [
      call.session && callsLink(call.session, {}, call.session), " ",
      call.task && callsLink(call.task, { title: call.task }, `task ${shortened(call.task, MIN_ID_PREFIX + 1)}`),
    ],
    call.trace
      ? [
        callsLink(call.trace, { title: call.trace }, html("code", {}, call.trace.slice(0, MIN_ID_PREFIX))),
        traceNumbers.has(call.trace) && [" ", traceChip(call.trace)],
      ]
      : html("span", { class: call.traceparent === null && "faint", title: call.traceparent }, whyUntraced(call)),
    duration(call.end - call.start),
    call.outcome === "ok" ? "ok" : html("b", {}, call.outcome),
    verdictsOf(call).map(({ text, finding }) => finding
      ? viewLink({ section: null, finding: finding.fingerprint }, { class: `verdict ${finding.level}` }, text)
      : html("div", {}, text)),
  ];
}

/** @type {(run: Run) => HTMLElement} */
function callsSection(run) {
  const headings = ["Call", "Start (UTC)", "From → to (pid)", "Request", "Session or task", "Trace", "Took", "Outcome", "Finding"];
  /** @type {(change: Partial<View>, how?: "type") => void} */
  const set = (change, how) => changeView({ section: "calls", page: 1, ...change }, how);
  const query = html("input", {
    type: "search", id: "filter", "aria-label": "Filter the calls", autocomplete: "off",
    placeholder: "Filter by any word in the table, or by a trace or span id",
    input: () => set({ filter: query.value }, "type"),
    change: () => changeView({}, "replace"),
  });
  const onlySuspect = html("input", { type: "checkbox", id: "suspect", change: () => set({ suspect: onlySuspect.checked }) });
  const order = html("select", { id: "order", "aria-label": "Order", change: () => set({ order: order.value }) },
    Object.keys(ORDERS).map((value) => html("option", { value }, `${value} first`)));
  const rows = html("div");
  const position = html("span", { id: "position", role: "status" });
  /** @type {[Call[], string, number]} */
  let [matches, searched, page] = [[], "", 0];
  const lastPage = () => Math.max(1, Math.ceil(matches.length / PAGE_ROWS));
  /** @type {(step: number) => boolean} */
  const canTurn = (step) => 1 <= page + step && page + step <= lastPage();
  /** @type {(id: string, step: number) => HTMLElement} */
  const turner = (id, step) => html("button", { id, click: () => canTurn(step) && set({ page: page + step }) }, sentence(id));
  const [previous, next] = [turner("previous", -1), turner("next", 1)];

  viewers.push(() => {
    if (query.value !== view.filter) query.value = view.filter;
    [onlySuspect.checked, order.value] = [view.suspect, view.order];
    const search = JSON.stringify([view.filter, view.suspect, view.order]);
    if (search !== searched) {
      const isMatch = matcher(view.filter);
      matches = run.calls.filter((call) => (!view.suspect || call.rules.length > 0) && isMatch(call)).sort(ORDERS[view.order]);
      [searched, page] = [search, 0];
    }
    // Rows that stay keep the focus, and a click that has begun on one of them.
    if (page === Math.min(view.page, lastPage())) return;
    page = Math.min(view.page, lastPage());
    const first = (page - 1) * PAGE_ROWS;
    const shown = matches.slice(first, first + PAGE_ROWS);
    fill(rows, table(headings, shown.map(callCells)));
    fill(position, shown.length > 0 ? `${number(first + 1)}–${number(first + shown.length)} of ${number(matches.length)}` : "No call matches");
    // A button that is `disabled` would drop the focus on the last page.
    previous.setAttribute("aria-disabled", String(!canTurn(-1)));
    next.setAttribute("aria-disabled", String(!canTurn(1)));
  });

  return section("Calls",
    run.calls.length < run.summary.calls && html("p", { class: "warning" },
      `This report holds ${number(run.calls.length)} of ${counted(run.summary.calls, "call")}: the latest, and those `,
      "in the pictures. Raise limits.report_size for more; --json has them all."),
    html("div", { class: "controls" }, query, html("label", {}, onlySuspect, " suspect only"), order,
      html("span", { class: "pager" }, position, previous, next)),
    rows);
}
