// Which calls a filter finds: those whose row shows each of its words.

/** Fewer digits, such as the tools' names `add` and `feed`, turn up in ids by chance. */
const MIN_ID_PREFIX = 8;
/** Terms that match only in whole, so that `call-1` can be told from `call-10`. */
const WHOLE_TERM = /^((call|session)-\d+|[\d.]+ (ms|s|min))$/;

/**
 * The text of a call's row without its ids, with a space on each side of every word.
 * @type {(call: Call) => string}
 */
const shownText = (call) =>
  (call.shownText ??= printable([
    "", `call-${call.key}`, timeOfDay(call.start), ...endWords(call.sender), "→", ...endWords(call.receiver), callName(call),
    call.session, call.task !== null ? "task" : "", call.trace ? "" : whyUntraced(call), duration(call.end - call.start),
    call.outcome, ...verdictsOf(call).map(({ text }) => text), "",
  ].join(" ")).toLowerCase());

/** @type {(call: Call, term: string) => boolean} */
function hasId(call, term) {
  const task = call.task === null ? null : printable(call.task).toLowerCase();
  if (term.length < MIN_ID_PREFIX) return task === term;
  /** @type {(traceparent: string | null) => boolean} */
  const isIn = (traceparent) => {
    if (!traceparent?.toLowerCase().includes(term)) return false;
    const whole = traceparent.trim().toLowerCase();
    return [whole, ...whole.split("-")].some((id) => id.startsWith(term));
  };
  return Boolean(task?.startsWith(term)) || isIn(call.traceparent) || isIn(call.otherTraceparent);
}

/**
 * What the table does not show is found only by name, as in `transport:stdio`.
 * @type {Map<string, (call: Call) => (string | null)[]>}
 */
const FIELDS = new Map(Object.entries(/** @type {Record<string, (call: Call) => (string | null)[]>} */ ({
  finding: (call) => call.findings.map((finding) => finding.fingerprint),
  protocol: (call) => [call.protocol],
  transport: (call) => [call.transport],
  program: (call) => [call.sender[1], call.receiver[1]],
})));

/** @type {(term: string) => (call: Call) => boolean} */
function termMatcher(term) {
  const [, name, value] = /^(\w+):(.+)$/.exec(term) ?? [];
  const field = FIELDS.get(name);
  const text = WHOLE_TERM.test(term) ? ` ${term} ` : term;
  return (call) =>
    field?.(call).some((it) => it?.toLowerCase() === value) || shownText(call).includes(text) || hasId(call, term);
}

/** @type {(filter: string) => (call: Call) => boolean} */
function matcher(filter) {
  // A cell that was copied from the table may have been shortened.
  const terms = filter.toLowerCase().replaceAll("…", " ").match(/[\d.]+ (ms|s|min)(?!\S)|\S+/g) ?? [];
  const matchers = terms.map(termMatcher);
  return (call) => matchers.every((isMatch) => isMatch(call));
}
