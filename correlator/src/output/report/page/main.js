// The page: the verdict, findings, calls and coverage.

/**
 * Why the absence of a finding may mean nothing.
 * @type {(run: Run) => string[]}
 */
function reservations({ summary, findings, has_wire: hasWire }) {
  const { command_exit: exit, left_running: survivors = [], rules_off: rulesOff } = summary;
  const hasGaps = Object.values(summary.gaps).reduce((a, b) => a + b, 0) > summary.excused_gaps;
  return [
    Boolean(exit) && `the command failed with exit code ${exit}`,
    hasWire && summary.calls === 0 && "no MCP or A2A call was seen",
    summary.calls > 0 && summary.operations === 0 && "no tool call or other operation was seen",
    findings.length === 0 && summary.operations > 0 && summary.not_judged === summary.operations && "no operation could be judged",
    !hasWire && summary.spans === 0 && "no span was seen",
    rulesOff.length > 0 && `${counted(rulesOff.length, "rule")} switched off`,
    hasGaps && summary.lost_bytes > 0 && `${counted(summary.lost_bytes, "byte")} lost`,
    hasGaps && summary.lost_events > 0 && `${counted(summary.lost_events, "event")} lost`,
    hasGaps && summary.unreadable_streams > 0 && `${counted(summary.unreadable_streams, "stream")} unreadable`,
    Object.keys(summary.evictions).length > 0 && "some state was forgotten",
    survivors.length > 0 && `${counted(survivors.length, "descendant")} outlived the command`,
  ].filter((it) => it !== false);
}

function switchTheme() {
  const { style } = document.documentElement;
  const isDark = style.colorScheme ? style.colorScheme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  style.colorScheme = isDark ? "light" : "dark";
}

/** @type {(run: Run) => HTMLElement} */
function pageHeader(run) {
  const { summary, calls, host, version } = run;
  const levels = /** @type {Level[]} */ (Object.keys(SIGNS)).filter((level) => summary.fingerprints[level] > 0);
  /** @type {(level: Level) => string} */
  const label = (level) => (level === "notice" ? counted(summary.fingerprints[level], level) : `${number(summary.fingerprints[level])} ${level}`);
  const doubts = reservations(run);
  const suppressed = Object.values(summary.suppressed).reduce((a, b) => a + b, 0);
  const seen = [run.has_wire && (summary.calls === 0 && run.findings.some(isOfLegs) ? "plain requests" : counted(summary.calls, "call")), (summary.spans > 0 || !run.has_wire) && counted(summary.spans, "span")];
  const known = run.findings.filter((it) => it.isKnown).length;
  /** @type {(text: string) => HTMLElement} */
  const toCoverage = (text) => viewLink({ section: "coverage" }, {}, text);
  const when = calls.length > 0 && `${timestamp(calls[0].start).slice(0, 19)} UTC`;
  document.title = `correlator: ${levels.map(label).join(", ") || "no findings"}`;
  return html("header", { id: "top" },
    html("div", { class: "title" },
      html("h1", { tabindex: -1 }, "correlator report"),
      html("span", { class: "faint" }, [host, when, run.as_of && `as of ${run.as_of} UTC, while correlator was running`, `version ${version}`].filter(Boolean).join(" · ")),
      html("nav", {},
        ["Findings", run.has_wire && "Calls", "Coverage"].filter((it) => it !== false).map((name) => viewLink({ section: name.toLowerCase() }, {}, name)),
        html("button", { id: "theme", click: switchTheme }, "Light or dark"))),
    html("p", { id: "verdict" },
      levels.map((level) => [badge(level, label(level)), " "]),
      levels.length === 0 && html("span", { class: `badge ${doubts.length ? "suspected" : "sound"}` }, doubts.length ? "? no findings" : "✔ no findings"),
      ` in ${seen.filter(Boolean).join(" and ")}. `,
      known > 0 && `${counted(known, "finding")} ${known === 1 ? "is" : "are"} in the baseline. `,
      doubts.length > 0 ? toCoverage(`Coverage is incomplete: ${doubts.join(", ")}.`)
        : summary.excused_gaps > 0 ? toCoverage(`${counted(summary.excused_gaps, "gap")} excused.`)
        : "Nothing was lost or unreadable.",
      suppressed > 0 && [" ", toCoverage(`${number(suppressed)} suppressed.`)]),
    summary.operations > 0 && html("p", { id: "operations" },
      `${counted(summary.operations, "operation")}: ${number(summary.right)} right, ${number(summary.wrong)} wrong, ${number(summary.not_judged)} not judged.`));
}

/** @type {(run: Run) => HTMLElement} */
function coverageSection(run) {
  const { summary, gaps, gap_reasons: reasons } = run;
  /** @type {[name: string, count: number][]} */
  const wire = run.has_wire
    ? [["calls", summary.calls], ["with context", summary.calls_with_context], ["bytes lost", summary.lost_bytes], ["unreadable streams", summary.unreadable_streams]]
    : [];
  /** @type {(title: string, headings: string[], entries: [name: string, count: number][]) => Child} */
  const counts = (title, headings, entries) =>
    entries.length > 0 && [html("h4", {}, title), table(headings, entries.map(([name, count]) => [name, number(count)]))];
  const gapRows = gaps.map(({ time, reason, pid, program, bytes, excused }) => [time, excused ? `${reason} (excused)` : reason, program, pid, bytes && number(bytes)]);
  return section("Coverage",
    html("div", { class: "figures" },
      wire.concat([["spans checked", summary.spans]]).map(([name, count]) => html("div", {}, html("b", {}, number(count)), " ", name))),
    run.is_silent && html("p", { class: "warning" }, prose(
      "No MCP or A2A call was seen, so this run proves nothing. The agent may have made none, or may run outside " +
      "the target: a container is no descendant of `docker run`, and needs `watch --cgroup`.")),
    !run.has_wire && html("p", {}, "Only spans were judged. The rules that need the wire did not run."),
    summary.rules_off.length > 0 && [html("h4", {}, "Switched off by the configuration"), table(["Rule"], summary.rules_off.map((rule) => [rule]))],
    summary.left_running && [
      html("h4", {}, "Left running by the command, and no longer observed"),
      table(["Program", "Pid"], summary.left_running.map(({ pid, program }) => [program, pid])),
    ],
    counts("Not read", ["What", "Times"], reasons.map(({ description, count }) => [description, count])),
    gaps.length > 0 && html("details", {},
      html("summary", {}, `The latest ${counted(gaps.length, "gap")}`), table(["Time", "Reason", "Program", "Pid", "Bytes"], gapRows)),
    counts("Suppressed by the configuration", ["Rule", "Times"], Object.entries(summary.suppressed)),
    counts("Forgotten, to stay within a limit", ["Table", "Oldest entries"], Object.entries(summary.evictions)));
}

/** @type {() => PageData | null} */
function readData() {
  try {
    return JSON.parse(document.getElementById("data")?.textContent ?? "");
  } catch {
    return null;
  }
}

/** @type {(data: PageData | null) => Child} */
function page(data) {
  if (!data) {
    return [
      html("h1", {}, "correlator report"),
      html("p", { class: "warning" }, "This report has no data: its run has not ended, was killed, or could not write it."),
    ];
  }
  const run = readRun(data);
  return [pageHeader(run), findingsSection(run), run.has_wire && callsSection(run), coverageSection(run)];
}

document.body.append(html("main", {}, page(readData())));
addEventListener("popstate", followUrl);
followUrl();
