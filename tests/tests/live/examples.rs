//! The programs from which `explain` takes its code: each faulty one gives its rule's finding, and its fix gives none.

use correlator_tests::{Observer, Program, Report, Sdk, correlator, in_checkout, node, python};

const HOUSE_RULES: [&str; 2] = ["task_status_missing", "multiple_roots"];

/// The rules under each of the questions that `explain` lists.
fn rules_by_question() -> Vec<Vec<String>> {
    let listing = correlator("explain").run().has_code(0).stdout.join("\n");
    let rules = |group: &str| {
        group
            .lines()
            .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
            .map(String::from)
            .collect::<Vec<_>>()
    };
    listing.split("\n\n").map(rules).filter(|rules| !rules.is_empty()).collect()
}

fn in_python(rule: &str, variant: &str) -> Program {
    python(Sdk::New, &format!("examples/python/{rule}.py {variant}"))
}

fn in_typescript(rule: &str, variant: &str) -> Program {
    node(&format!("../examples/typescript/build/{rule}.js {variant}"))
}

#[track_caller]
fn assert_examples_hold(question: usize, language: &str, program: fn(&str, &str) -> Program) {
    let all = rules_by_question();
    assert_eq!(all.len(), 5, "each question needs its tests here");
    let file = if language == "node" { "typescript" } else { language };
    let helps = std::fs::read_to_string(in_checkout(&format!("correlator/advice/{file}.toml"))).unwrap();
    let helps = helps.replace(r#"\""#, r#"""#);
    for rule in &all[question] {
        let options = if HOUSE_RULES.contains(&rule.as_str()) { "run --strict" } else { "run" };
        let run = |variant| -> Report { Observer::run(correlator(options), program(rule, variant)).finish() };
        let faulty = run("faulty");
        let finding = faulty.findings.iter().find(|finding| finding["rule"] == **rule);
        faulty.check(&format!("whether there is a finding of {rule}"), finding.is_some(), true);
        let finding = finding.unwrap();
        faulty.check("its language", &finding["language"], &language.into());
        let is_own_help = finding["advisory"].is_object() || helps.contains(finding["fix"].as_str().unwrap());
        faulty.check("whether its help is for that language", is_own_help, true);
        if rule == "misparented_span" {
            let harm = finding["harm"].as_str().unwrap_or_default();
            faulty.check("whether it names the carrier", harm.starts_with("the server ignores "), true);
        }
        let fixed = run("fixed");
        fixed.is_quiet().check(
            "whether it did anything",
            fixed.summary["spans"] != 0 || !fixed.calls.is_empty(),
            true,
        );
    }
}

macro_rules! examples {
    ($($question:literal: $python:ident, $typescript:ident;)*) => {$(
        #[test]
        #[ignore = "needs root: cargo xtask test"]
        fn $python() {
            assert_examples_hold($question, "python", in_python);
        }

        #[test]
        #[ignore = "needs root: cargo xtask test"]
        fn $typescript() {
            assert_examples_hold($question, "node", in_typescript);
        }
    )*};
}

examples! {
    0: of_work_that_goes_on_in_python, of_work_that_goes_on_in_typescript;
    1: of_calls_in_the_wrong_job_in_python, of_calls_in_the_wrong_job_in_typescript;
    2: of_lost_context_in_python, of_lost_context_in_typescript;
    3: of_inconsistent_messages_in_python, of_inconsistent_messages_in_typescript;
    4: of_wrong_spans_in_python, of_wrong_spans_in_typescript;
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn explain_shows_the_example_before_the_conditions_and_in_the_language_asked_for() {
    let text = |options| correlator("explain no_context").args(options).run().has_code(0).stdout.join("\n");
    let places = |text: String| {
        ["Example", "Faulty Python", "Fixed Python", "Faulty TypeScript", "Fixed TypeScript", "What it finds"]
            .map(|heading| text.find(heading))
    };
    let both = places(text(""));
    assert!(both[0].is_some() && both.is_sorted(), "{both:?}");
    let shown = places(text("--language typescript")).map(|place| place.is_some());
    assert_eq!(shown, [true, false, false, true, true, true]);
}
