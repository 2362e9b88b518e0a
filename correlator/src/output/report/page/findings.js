// The findings: a card for each, however often it occurred, the gravest and largest first.

/** The others are drawn when they are opened. */
const OPEN_AT_FIRST = 10;
const DOUBT = "unless";

/** @type {(finding: Finding) => string} */
const culprit = ({ service, program, pid }) => service ?? program ?? (pid ? "a process" : "a process that is not observed");

/**
 * The occurrence that the pictures and the evidence are of.
 * @type {(finding: Finding) => string}
 */
const sampleName = ({ pid, lifecycle, time }) => [pid && `pid ${pid}`, lifecycle, time.slice(11, 23)].filter(Boolean).join(", ");

/** @type {(finding: Finding, run: Run) => Child} */
function listLink({ fingerprint, allCalls, total, unit }, { byKey }) {
  const held = allCalls.filter((key) => byKey.has(key)).length;
  const all = unit === "call" ? Math.max(total, allCalls.length) : allCalls.length;
  const text = held < all ? `List ${number(held)} of its ${counted(all, "call")}` : held === 1 ? "List its call" : `List its ${counted(held, "call")}`;
  return held > 0 && callsLink(`finding:${fingerprint}`, { class: "list" }, text);
}

/** @type {(finding: Finding, run: Run) => HTMLElement} */
function findingBody(finding, run) {
  const story = storyOf(finding, run);
  const { chain, evidence, occurrences, fingerprint } = finding;
  const facts = evidence.filter(({ label }) => label !== DOUBT);
  const doubts = evidence.filter(({ label }) => label === DOUBT);
  const isLost = !chain && story.calls.length === 0 && finding.calls.length > 0;
  return html("div", { class: "body" },
    occurrences > 1 && html("p", { class: "sample" }, `This is one of its ${number(occurrences)} occurrences: ${sampleName(finding)}.`),
    chain ? fitted((width) => chainFigure(chain, finding, width))
      : story.calls.length > 0 && !isOfLegs(finding) && fitted((width) => timeline(story, width)),
    isLost && html("p", { class: "faint" }, "There is no picture: its calls are too old to be in this report."),
    trees(story),
    doubts.map(({ text }) => html("p", { class: "doubt" }, html("b", {}, "A fault, unless "), text, ".")),
    advice(finding),
    html("dl", { class: "evidence" },
      facts.map(({ label, text }) => [html("dt", {}, label), html("dd", {}, text)]), circumstances(finding)),
    html("div", { class: "more" },
      html("div", {}, codeExamples(finding), aboutRule(finding)),
      html("div", { class: "links" },
        listLink(finding, run),
        viewLink({ section: null, finding: fingerprint }, { class: "fingerprint", title: "A link to this finding" }, html("code", {}, fingerprint)))));
}

/**
 * Gives the card, and a function that opens or closes it.
 * @type {(finding: Finding, run: Run) => [HTMLDetailsElement, (isOpen: boolean) => void]}
 */
function findingCard(finding, run) {
  const { fingerprint, level, rule, message, total, unit, occurrences, isKnown, namespace, workload, server_service: server } = finding;
  const where = [
    total > 0 && `${counted(total, unit)} from `, culprit(finding), workload && ` in ${namespace}/${workload}`,
    server && server !== finding.service && ` to ${server}`, " · ",
    occurrences > 1 ? html("b", {}, counted(occurrences, "occurrence")) : sampleName(finding),
  ];
  const draw = () => card.open && card.children.length === 1 && card.append(findingBody(finding, run));
  /** @type {(isOpen: boolean) => void} */
  const setOpen = (isOpen) => {
    card.open = isOpen;
    draw();
  };
  /** @type {EventListener} */
  const click = (event) => {
    event.preventDefault();
    if (!card.open) return changeView({ section: null, finding: fingerprint });
    setOpen(false);
    changeView(view.finding === fingerprint ? { finding: null } : {});
  };
  // A browser also opens a card by itself, to show what a search of the page has found.
  const card = html("details", { class: `finding ${level}`, id: cardId(fingerprint), toggle: draw },
    html("summary", { click },
      html("h3", {}, badge(level), isKnown && [" ", html("span", { class: "badge known" }, "in the baseline")], " ", prose(sentence(message))),
      html("span", { class: "where" }, html("code", {}, rule), " · ", where)));
  return [card, setOpen];
}

/** @type {(run: Run) => HTMLElement} */
function findingsSection(run) {
  const { findings, summary } = run;
  const total = Object.values(summary.fingerprints).reduce((a, b) => a + b);
  const fresh = findings.filter((it) => !it.isKnown);
  const openAtFirst = fresh.filter(({ level }) => level !== "notice" || fresh[0].level === level).slice(0, OPEN_AT_FIRST);
  const cards = new Map(findings.map((it) => [cardId(it.fingerprint), findingCard(it, run)]));
  const missing = html("div");

  viewers.push((open) => {
    const wanted = view.finding && cardId(view.finding);
    const ids = open === "as at first" ? openAtFirst.map((it) => cardId(it.fingerprint)) : open;
    for (const [id, [card, setOpen]] of cards) setOpen(id === wanted || (ids ? ids.includes(id) : card.open));
    fill(missing, wanted && !cards.has(wanted) && html("p", { class: "warning" },
      "The link names the finding ", html("code", {}, shortened(view.finding ?? "", 40)), ", which is not in this report."));
  });

  return section("Findings",
    missing,
    total === 0 && html("p", {}, "None."),
    [...cards.values()].map(([card]) => card),
    total > findings.length && html("p", { class: "warning" },
      `${counted(total - findings.length, "lesser finding")} did not fit in this report; --json has them all.`));
}
