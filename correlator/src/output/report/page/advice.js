// What a finding's card says in words: the harm, the cause, the fix and the rule.

/** @type {Record<Language, string>} */
const LANGUAGES = { python: "Python", node: "Node" };

/** @type {(finding: Finding) => Child} */
function advice({ harm, advisory, fix }) {
  const report = advisory?.report?.startsWith("https://") && advisory.report;
  return [
    harm && html("p", { class: "harm" }, html("b", {}, "Harm: "), prose(harm), "."),
    advisory && html("p", { class: "advisory" },
      html("b", {}, "Known cause: "), prose(advisory.cause), " (", html("code", {}, advisory.id), ").",
      report && [" ", html("a", { href: report, rel: "noreferrer" }, "Upstream report")]),
    html("p", { class: "fix" }, html("b", {}, "Fix: "), prose(fix), "."),
    advisory && html("p", { class: "otherwise" }, html("b", {}, "If that is not the cause: "), prose(advisory.otherwise), "."),
  ];
}

/**
 * Where the fault was seen, as rows for the list of evidence.
 * @type {(finding: Finding) => Child}
 */
function circumstances({ libraries = {}, tests, namespace, pod, workload_kind: kind, workload, container }) {
  const versions = Object.entries(libraries).map(([name, version]) => `${name} ${version}`);
  const place = { namespace, workload: workload && `${workload} (${kind})`, pod, container };
  return [
    Object.entries(place).map(([label, name]) => name && [html("dt", {}, label), html("dd", {}, name)]),
    versions.length > 0 && [html("dt", {}, "libraries"), html("dd", { class: "libraries" }, versions.join(", "))],
    tests.length > 0 && [
      html("dt", {}, tests.length === 1 ? "test" : "tests"),
      html("dd", { class: "tests" }, tests.map((name) => html("div", {}, name))),
    ],
  ];
}

/** @type {(finding: Finding) => Child} */
function codeExamples({ examples, language }) {
  /** @type {(kind: string, title: string, code: string) => HTMLElement} */
  const listing = (kind, title, code) =>
    html("div", {}, html("h4", {}, title), html("pre", { class: kind }, code.trimEnd().split("\n").map((line) => [line, new Text("\n")])));
  const languages = language ? [language] : /** @type {Language[]} */ (Object.keys(LANGUAGES));
  return html("details", { class: "examples" },
    html("summary", {}, `An example in ${languages.map((it) => LANGUAGES[it]).join(" and ")}, faulty and fixed`),
    languages.map((it) => html("div", { class: "pair" },
      listing("before", `${LANGUAGES[it]}, faulty`, examples[it].faulty),
      listing("after", `${LANGUAGES[it]}, fixed`, examples[it].fixed))));
}

/**
 * Blank lines part a rule's text into paragraphs and lists, as in `docs/rules.md`.
 * @type {(block: string) => HTMLElement}
 */
const textBlock = (block) =>
  block.startsWith("- ")
    ? html("ul", {}, block.slice(2).split("\n- ").map((item) => html("li", {}, prose(item))))
    : html("p", {}, prose(block));

/** @type {(finding: Finding) => HTMLElement} */
const aboutRule = ({ rule, sections }) =>
  html("details", { class: "about" },
    html("summary", {}, "About ", html("code", {}, rule)),
    sections.map(([heading, text]) => [html("h4", {}, heading), text.trim().split("\n\n").map(textBlock)]));
