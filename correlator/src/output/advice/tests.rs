//! That the data is whole, and that advice goes only to those whom it is for. The live tests follow it.

use std::collections::BTreeSet;

use super::{advisories::release, *};
use crate::capture::is_known_library;
use correlator_engine::{
    record::Rule,
    scenario::{Ask, Scenario, context},
};

/// On a client whose header stays in its session's trace while `_meta` moves on.
fn stale_header(command: &str, libraries: &[(&str, &str)]) -> Advice {
    let scenario = Scenario::new();
    let agent = scenario.process(command);
    agent.install(libraries);
    let tools = agent.session(&scenario.process("tools"));
    tools.call(Ask::initialize().meta(context(1, 1)).header(context(1, 2)));
    (2..5).for_each(|job| tools.call(Ask::tool("add").meta(context(job, 1)).header(context(1, job + 1))));
    Advice::on(scenario.finish().expect(&["confirmed session_scoped_context 3"]).findings().next().unwrap())
}

#[test]
fn advice_is_for_the_language_and_the_libraries_of_the_process() {
    let httpx = ("opentelemetry-instrumentation-httpx", "0.67b1");
    let id = |libraries: &[_]| stale_header("python agent.py", libraries).advisory.map(|it| it.id);
    assert_eq!(id(&[("mcp", "1.30.0"), httpx]), Some("mcp-1-session-header"));
    let adapters = ("langchain-mcp-adapters", "0.3.2");
    assert_eq!(id(&[("mcp", "1.30.0"), httpx, adapters]), Some("langchain-mcp-session-header"));
    assert_eq!([id(&[("mcp", "2.0.0rc1"), httpx]), id(&[("mcp", "1.30.0")]), id(&[])], [None; 3]);

    let rule = Rule::SessionScopedContext;
    let helps =
        ["python agent.py", "node agent.js", "agent"].map(|it| stale_header(it, &[("mcp", "1.30.0")]).fix);
    assert_eq!(helps, [&PYTHON[rule.name()], &NODE[rule.name()], rule.text().help]);
    assert!(stale_header("node agent.js", &[("mcp", "1.30.0"), httpx]).advisory.is_none());
    assert!(stale_header("agent", &[]).harm.unwrap().starts_with("only the HTTP header is wrong"));
}

#[test]
fn versions_compare_by_their_numbers() {
    let rising = ["0.67b1", "1", "1.2.2", "1.2.3rc1", "1.10.0.post1", "2.0.0-beta.1"].map(release);
    assert!(rising.is_sorted_by(|one, next| one < next), "{rising:?}");
    assert_eq!([release("1.2.3rc1"), release("1.2.3+local.4")], [release("1.2.3"); 2]);
}

#[test]
fn every_advisory_can_match_and_is_in_the_manual() {
    let manual = include_str!("../../../../docs/advisories.md");
    for advisory in &*advisories::ALL {
        let is_rule = |name: &String| Rule::ALL.iter().any(|rule| rule.name() == name);
        assert!(advisory.rules.iter().all(is_rule), "{}", advisory.id);
        assert!(
            advisory.with.iter().chain([&advisory.library]).all(|it| is_known_library(it)),
            "{}",
            advisory.id
        );
        assert!(manual.contains(&format!("`{}`", advisory.id)), "{}", advisory.id);
    }
}

#[test]
fn every_rule_has_help_and_short_examples_in_both_languages() {
    let rules: BTreeSet<_> = Rule::ALL.iter().map(|rule| rule.name()).collect();
    for helps in [&PYTHON, &NODE] {
        assert_eq!(helps.keys().map(String::as_str).collect::<BTreeSet<_>>(), rules);
    }
    for &rule in Rule::ALL {
        assert!(![rule.text().help, &NODE[rule.name()]].iter().any(|help| help.contains("Python")));
        for language in [Language::Python, Language::Node] {
            let examples::Example { faulty, fixed } = examples::of(rule, language);
            let is_short = |code: &str| (1..=16).contains(&code.lines().count());
            assert!(faulty != fixed && is_short(&faulty) && is_short(&fixed), "{rule:?} in {language:?}");
        }
    }
}
