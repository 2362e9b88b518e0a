// The data of the run, and the names of its traces.

/** @type {(traceparent: string | null) => Context} */
function readContext(traceparent) {
  const [, trace, span] = /^\s*[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-([0-9a-f]{16})-/.exec(traceparent ?? "") ?? [];
  return { traceparent, trace, span };
}

/**
 * The columns are those of `Row` in `calls.rs`.
 * @type {(row: CallRow, keys: { has(key: string): boolean }) => Call}
 */
function readCall([timing, kind, request, client, server, traceparent, otherTraceparent, suspicion], keys) {
  const [key, start, length, outcome] = timing;
  const [protocol, transport, direction, role] = kind;
  const [method, tool, id, session, task] = request;
  const [rules, finding, intended] = suspicion ?? [[]];
  const isToServer = direction === "to_server";
  const [sender, receiver] = isToServer ? [client, server] : [server, client];
  // A finding can be withdrawn after its calls were recorded.
  const stands = finding ? keys.has(finding) : true;
  return {
    key, start, end: start + length, outcome, protocol, transport, role, method, tool, id, task,
    session: session === null ? null : `session-${session}`,
    sender, receiver, isToServer, otherTraceparent,
    ...readContext(traceparent),
    rules: stands ? rules : [],
    findings: stands && finding ? [finding] : [],
    intended: stands && intended ? readContext(intended) : null,
  };
}

/** @type {(data: PageData) => Run} */
function readRun({ run, calls: rows }) {
  const findings = run.findings.map(({ line, traceparent, intended, parents, ...rest }) => ({
    ...line, ...rest, ...run.rules[line.rule],
    context: readContext(traceparent),
    intended: intended ? readContext(intended) : null,
    parents: new Map(parents.map(([key, parent]) => [key, readContext(parent)])),
    calls: line.calls.map((key) => Number(key.slice("call-".length))),
  }));
  const byFindingKey = new Map(findings.map((finding) => [finding.key, finding]));
  const isComplete = findings.length === Object.values(run.summary.findings).reduce((a, b) => a + b);
  const keys = isComplete ? byFindingKey : { has: () => true };
  const calls = rows.map((row) => readCall(row, keys)).sort((a, b) => a.start - b.start || a.key - b.key);
  const byKey = new Map(calls.map((call) => [call.key, call]));

  // Evidence can come after a call was recorded, and findings have the last word.
  for (const finding of findings) {
    for (const call of finding.calls.flatMap((key) => byKey.get(key) ?? [])) {
      // Its record names the carrier at fault only if the fault was known by then.
      const other = readContext(call.otherTraceparent);
      if (call.findings.length === 0 && other.trace && other.trace === finding.context.trace && other.trace !== call.trace) {
        Object.assign(call, other, { otherTraceparent: call.traceparent, intended: readContext(call.traceparent) });
      }
      if (!call.findings.includes(finding.key)) call.findings.push(finding.key);
      if (finding.level !== "notice" && !call.rules.includes(finding.rule)) call.rules.push(finding.rule);
    }
  }

  // A process that exited before a call ended is named by its other calls.
  /** @type {Map<number | null, string>} */
  const programs = new Map();
  const ends = calls.flatMap((call) => [call.sender, call.receiver]).filter(([pid]) => pid !== null);
  for (const [pid, program] of ends) if (program !== null) programs.set(pid, program);
  for (const end of ends) end[1] ??= programs.get(end[0]) ?? null;

  return { ...run, findings, byFindingKey, calls, byKey };
}

/**
 * One end of a call: what identifies it, and how it is shown.
 * @type {(end: End) => Party}
 */
function party([pid, program, address]) {
  if (pid !== null) return { id: pid, name: program ?? "process", detail: `pid ${pid}` };
  return { id: address ?? "elsewhere", name: address ?? "a peer", detail: "not observed" };
}

/** @type {(call: Call) => string} */
const callName = (call) => (call.tool ? `${call.method} ${call.tool}` : call.method);
/** @type {(call: Call) => boolean} */
const isTurn = (call) => call.task !== null && call.role === "operation";
/** @type {(call: Call) => boolean} */
const isCancel = (call) => call.method === "CancelTask" || call.method === "tasks/cancel";

const TRACE_COLOURS = 7;
/** @type {Map<string, number>} */
const traceNumbers = new Map();

/**
 * A trace has a letter as well as a colour, the same throughout the page.
 * @type {(trace: Id) => { letter: string, colour: string }}
 */
function traceLook(trace) {
  if (!trace) return { letter: "–", colour: "untraced" };
  const index = entry(traceNumbers, trace, () => traceNumbers.size);
  const letter = String.fromCharCode(65 + (index % 26)) + (index < 26 ? "" : Math.floor(index / 26) + 1);
  return { letter, colour: `trace${index % TRACE_COLOURS}` };
}

/** @type {(trace: Id) => HTMLElement} */
function traceChip(trace) {
  const { letter, colour } = traceLook(trace);
  return html("span", { class: `chip ${colour}`, title: trace ? `trace ${trace}` : "no context" }, letter);
}
