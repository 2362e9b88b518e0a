// Chooses the few calls that tell what a finding is about.

const MAX_FAULTY = 4;
const MAX_PICTURED = 12;
const MAX_TASK_CALLS = 4;

/**
 * Whether `parent` was being served by the sender of `call` when that was sent, in any trace.
 * @type {(parent: Call, call: Call) => boolean}
 */
const encloses = (parent, call) =>
  parent !== call && parent.role === "operation" && parent.receiver[0] !== null &&
  parent.receiver[0] === call.sender[0] && parent.start <= call.start && (call.start <= parent.end || isTurn(parent));

/**
 * The request that a call's context places it under. One that repeats a parent id hangs beside its first use.
 * @type {(call: Call, calls: Call[]) => Call | null | undefined}
 */
function causeOf(call, calls) {
  if (!call.trace) return null;
  const first = calls.find((it) => it.span === call.span && it.trace === call.trace && it.sender[0] === call.sender[0]);
  return calls.findLast((parent) => parent.trace === call.trace && encloses(parent, first ?? call));
}

/**
 * The request that came with the context that a call should have continued.
 * @type {(call: Call, intended: Context, calls: Call[]) => Call | undefined}
 */
const intendedCauseOf = (call, { trace, span }, calls) =>
  calls.findLast((it) => it.trace === trace && it.span === span && encloses(it, call));

/** @type {(call: Call, finding: Finding) => Context | null} */
const intendedOf = (call, finding) =>
  finding.parents.get(call.key) ?? (call.blamedOn === finding.fingerprint ? call.intended : null);

/**
 * Whether all that a finding counts are plain requests, which have no records.
 * @type {(finding: Finding) => boolean}
 */
const isOfLegs = ({ unit, count, calls }) => unit === "call" && count > 0 && calls.length === 0;

/**
 * Gives the calls in order, the faulty ones among them, and what the evidence calls each.
 * @type {(finding: Finding, run: Run) => Story}
 */
function storyOf(finding, { calls, byKey }) {
  /** @type {(keys: number[]) => Call[]} */
  const held = (keys) => keys.flatMap((key) => byKey.get(key) ?? []);
  const cited = held(finding.cited.map(([, key]) => key));
  const counted = held(finding.calls);
  const faulty = counted.filter((call, index) => index < MAX_FAULTY || cited.includes(call));
  const chosen = new Set([...faulty, ...cited]);

  for (const call of [...chosen]) {
    const intended = intendedOf(call, finding);
    const cause = intended ? intendedCauseOf(call, intended, calls) : causeOf(call, calls);
    if (cause) chosen.add(cause);
  }
  const ofTask = calls.filter((call) => call.task !== null && `task ${call.task}` === finding.lifecycle);
  for (const call of ofTask.filter((it) => isTurn(it) || isCancel(it)).slice(-MAX_TASK_CALLS)) chosen.add(call);
  const opener = calls.find((call) => call.role === "opener" && call.session === finding.lifecycle && call.session);
  if (opener) chosen.add(opener);

  // If the evidence names no other call, the one before in the trace shows how it was.
  const [first] = faulty;
  if (first?.trace && cited.every((call) => faulty.includes(call))) {
    const before = calls.findLast((call) => call.trace === first.trace && call.end <= first.start && call !== first);
    if (before) chosen.add(before);
  }

  // What else the process was doing meanwhile.
  const essential = [...chosen];
  const from = Math.min(...essential.map((call) => call.start));
  const to = Math.max(...essential.map((call) => call.end));
  /** @type {(call: Call) => number} */
  const distance = (call) => Math.min(...faulty.map((it) => Math.abs(it.start - call.start)));
  const meanwhile = calls.filter((call) =>
    from <= call.start && call.start <= to && call.role === "operation" && !chosen.has(call) &&
    [call.sender, call.receiver].some(([pid]) => pid === finding.pid) && !call.findings.includes(finding) &&
    essential.some((it) => it.trace === call.trace));
  meanwhile.sort((a, b) => distance(a) - distance(b));
  for (const call of meanwhile.slice(0, Math.max(0, MAX_PICTURED - chosen.size))) chosen.add(call);

  const notes = new Map(finding.cited.filter(([label]) => label !== "seen").map(([label, key]) => [key, label]));
  const ordered = [...chosen].sort((a, b) => a.start - b.start || a.key - b.key);
  return { finding, calls: ordered, faulty: new Set(faulty), notes };
}
