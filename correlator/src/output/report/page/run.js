// The data of the run, and the names of its traces.

/** @type {(traceparent: string | null) => Context} */
function readContext(traceparent) {
  const [, trace, span] = /^\s*[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-([0-9a-f]{16})-/.exec(traceparent ?? "") ?? [];
  return { traceparent, trace, span };
}

/**
 * The columns are those of `Row` in `calls.rs`.
 * @type {(row: CallRow, run: PageData["run"]) => Call}
 */
function readCall([timing, kind, request, client, server, traceparent, otherTraceparent, suspicion], run) {
  const [key, start, length, outcome] = timing;
  const [protocol, transport, direction, role] = kind;
  const [method, tool, id, session, task] = request;
  const [rules, finding, intended] = suspicion ?? [[]];
  const isToServer = direction === "to_server";
  const [sender, receiver] = isToServer ? [client, server] : [server, client];
  // A finding can be withdrawn after its calls were recorded.
  const blamedOn = (finding && run.fingerprints[finding]) ?? null;
  const stands = !finding || blamedOn !== null || !run.has_all_fingerprints;
  return {
    key, start, end: start + length, outcome, protocol, transport, role, method, tool, id, task,
    session: session === null ? null : `session-${session}`,
    sender, receiver, isToServer, otherTraceparent,
    ...readContext(traceparent),
    rules: stands ? rules : [],
    findings: [],
    blamedOn,
    intended: stands && intended ? readContext(intended) : null,
  };
}

/** @type {(defect: Defect, rules: Record<string, RuleText>) => Finding} */
function readFinding({ sample, count, calls, is_known: isKnown, ...defect }, rules) {
  const { line, traceparent, intended, parents, ...rest } = sample;
  return {
    ...line, ...rest, ...rules[line.rule], ...defect, isKnown, total: count, allCalls: calls,
    context: readContext(traceparent),
    intended: intended ? readContext(intended) : null,
    parents: new Map(parents.map(([key, parent]) => [key, readContext(parent)])),
    calls: line.calls.map((key) => Number(key.slice("call-".length))),
  };
}

/**
 * Evidence can come after a call was recorded, and findings have the last word.
 * @type {(call: Call, finding: Finding) => void}
 */
function blame(call, finding) {
  // Its record names the carrier at fault only if the fault was known by then.
  if (call.blamedOn === null && call.findings.length === 0 && call.otherTraceparent) {
    const other = readContext(call.otherTraceparent);
    if (other.trace && other.trace === finding.context.trace && other.trace !== call.trace) {
      const intended = readContext(call.traceparent);
      Object.assign(call, other, { otherTraceparent: call.traceparent, intended, blamedOn: finding.fingerprint });
    }
  }
  if (!call.findings.includes(finding)) call.findings.push(finding);
  if (finding.level !== "notice" && !call.rules.includes(finding.rule)) call.rules.push(finding.rule);
}

/**
 * A process that exited before a call ended is named by its other calls.
 * @type {(calls: Call[]) => void}
 */
function namePrograms(calls) {
  /** @type {Map<number | null, string>} */
  const programs = new Map();
  const ends = calls.flatMap((call) => [call.sender, call.receiver]).filter(([pid]) => pid !== null);
  for (const [pid, program] of ends) if (program !== null) programs.set(pid, program);
  for (const end of ends) end[1] ??= programs.get(end[0]) ?? null;
}

/**
 * A service is named after its script until its spans are seen, so its earlier calls take the name of its latest.
 * One process can also hold several servers, which show by their sessions, or by names that take turns.
 * @type {(calls: Call[]) => void}
 */
function nameServices(calls) {
  /** @type {Map<number | string, End[]>} */
  const services = new Map();
  for (const { sender, receiver, isToServer, session } of calls.toSorted((a, b) => a.end - b.end)) {
    const [client, server] = isToServer ? [sender, receiver] : [receiver, sender];
    if (client[0] !== null) entry(services, client[0], () => []).push(client);
    if (server[0] !== null) entry(services, `${server[0]} serving ${session}`, () => []).push(server);
  }
  for (const ends of services.values()) {
    const names = ends.flatMap(([, , name]) => name ?? []).filter((name, index, all) => name !== all[index - 1]);
    if (names.length <= 2) for (const end of ends) end[2] = names.at(-1) ?? null;
  }
}

/** @type {(data: PageData) => Run} */
function readRun({ run, calls: rows }) {
  const findings = run.defects.map((defect) => readFinding(defect, run.rules));
  const calls = rows.map((row) => readCall(row, run)).sort((a, b) => a.start - b.start || a.key - b.key);
  const byKey = new Map(calls.map((call) => [call.key, call]));
  const byFingerprint = new Map(findings.map((finding) => [finding.fingerprint, finding]));
  for (const finding of findings) {
    for (const call of finding.allCalls.flatMap((key) => byKey.get(key) ?? [])) blame(call, finding);
  }
  for (const call of calls) {
    const finding = call.blamedOn !== null && byFingerprint.get(call.blamedOn);
    if (finding) blame(call, finding);
  }
  namePrograms(calls);
  nameServices(calls);
  return { ...run, findings, calls, byKey };
}

/**
 * One end of a call: what identifies it, and how it is shown.
 * @type {(end: End) => Party}
 */
function party([pid, program, service, address]) {
  if (pid !== null) return { id: pid, name: service ?? program ?? "process", detail: `pid ${pid}` };
  return { id: address ?? service ?? "elsewhere", name: service ?? address ?? "a peer", detail: "not observed" };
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
