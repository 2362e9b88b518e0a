//! Cancels in a chain of three ADK or Strands agents, with four tasks at once and the reference memory server.

use std::collections::BTreeSet;

use correlator_tests::{Collector, Observer, Program, Report, Sdk, correlator, observe, python};
use serde_json::Value;

const ALL_STORED: &str = "['report 1', 'report 2', 'report 3', 'report 4']";
const WRITE: (&str, &str, u64) = ("write_after_cancel", "confirmed", 1);
const READ: (&str, &str, u64) = ("tainted_read", "confirmed", 1);
pub const WITH_SPANS: &str = "--tracing spans";
pub const WITH_CONTEXT: &str = "--tracing context";
const UNTRACED: &str = "--tracing none --untraced-caller";

fn team(sdk: Sdk, arguments: &str) -> Program {
    let framework = if matches!(sdk, Sdk::Adk) { "adk" } else { "strands" };
    python(sdk, &format!("teams/team.py {framework} {arguments}"))
}

/// Two of the four are cancelled. The findings are on those, and name the agent that got the cancels.
#[track_caller]
fn assert_front_is_blamed(report: &Report) {
    report.has_findings(&[WRITE, WRITE, READ, READ]);
    report.check("the store", report.exit.stdout.last().map(String::as_str), Some(ALL_STORED));
    let is_cancel = |call: &&Value| call["method"] == "CancelTask" || call["method"] == "tasks/cancel";
    let cancels: Vec<_> = report.calls.iter().filter(is_cancel).collect();
    let mut cancelled: BTreeSet<_> = cancels.iter().map(|call| call["task_id"].as_str().unwrap()).collect();
    for finding in report.findings.iter().filter(|finding| finding["rule"] == WRITE.0) {
        report.check("who is blamed", &finding["pid"], &cancels[0]["server_pid"]);
        let labels: Vec<_> =
            finding["evidence"].as_array().unwrap().iter().map(|it| it["label"].as_str().unwrap()).collect();
        report.check("the chain", labels, vec!["task", "cancel", "cancelled", "hop", "hop", "seen", "read"]);
        cancelled.retain(|task| !finding["message"].as_str().unwrap().contains(task));
    }
    report.check("cancelled tasks with no finding", cancelled.len(), 0);
}

#[track_caller]
pub fn observe_correct(sdk: Sdk, play: &str, tracing: &str) -> Report {
    let report = observe(team(sdk, &format!("{play} --forward {tracing}")));
    let stored = if play == "cancel_two" { "['report 2', 'report 4']" } else { ALL_STORED };
    report.has_findings(&[]).check("the store", report.exit.stdout.concat().as_str(), stored);
    report.check("a passing alarm", report.json.contains(r#""suspect":["#), false);
    report
}

/// ADK keeps a cancel to itself, and the exported reads link to the writes.
pub fn observe_adk_exporting() -> Report {
    let collector = Collector::start("http/protobuf");
    let run = correlator(&format!("run --otlp-protocol http/protobuf --otlp-endpoint {}", collector.url));
    let report = Observer::run(run, team(Sdk::Adk, &format!("cancel_two {WITH_SPANS}"))).finish();
    assert_front_is_blamed(&report);
    let lines = collector.finish_after(3);
    let spans = |name: &'static str| {
        lines
            .split(|line| line.starts_with("Span #"))
            .filter(move |span| span.contains(&format!("Name : tools/call {name}")))
    };
    let read = spans("read_graph").next().unwrap();
    assert_eq!(spans("create_entities").count(), 2, "{lines:#?}");
    for write in spans("create_entities") {
        assert!(write.contains(&"-> correlation.quarantined: Bool(true)".into()), "{write:#?}");
        let id = write.iter().find_map(|line| line.strip_prefix("ID : ")).unwrap();
        assert!(read.contains(&format!("-> ID: {id}")), "{id} in {read:#?}");
    }
    report
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn strands_keeps_a_cancel_to_itself_with_no_context_at_all() {
    assert_front_is_blamed(&observe(team(Sdk::Strands, &format!("cancel_two {UNTRACED}"))));
}

/// Strands keeps a cancel to itself, which is confirmed after a late attach.
pub fn watch_strands() -> Report {
    let team = team(Sdk::Strands, &format!("cancel_two --pause {WITH_CONTEXT}")).start();
    assert_eq!(team.read_line(), "paused");
    let observer = Observer::watch(correlator(&format!("watch --pid {}", team.pid())));
    let exit = team.finish();
    let report = Report { exit, ..observer.finish() };
    assert_front_is_blamed(&report);
    report
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn adk_task_that_is_asked_again_is_quiet() {
    observe_correct(Sdk::Adk, "ask_again", WITH_CONTEXT);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn adk_hedge_is_quiet() {
    observe_correct(Sdk::Adk, "hedge", WITH_SPANS);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn strands_task_that_is_asked_again_is_quiet() {
    observe_correct(Sdk::Strands, "ask_again", WITH_CONTEXT);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn strands_hedge_is_quiet() {
    observe_correct(Sdk::Strands, "hedge", WITH_SPANS);
}

fn assert_every_play(sdk: Sdk) {
    for tracing in [WITH_SPANS, WITH_CONTEXT, UNTRACED] {
        assert_front_is_blamed(&observe(team(sdk, &format!("cancel_two {tracing}"))));
        observe(team(sdk, &format!("ask_again {tracing}"))).has_findings(&[[WRITE; 4], [READ; 4]].concat());
        for play in ["cancel_two", "ask_again", "hedge"] {
            observe_correct(sdk, play, tracing);
        }
    }
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn matrix_of_adk_teams() {
    assert_every_play(Sdk::Adk);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn matrix_of_strands_teams() {
    assert_every_play(Sdk::Strands);
}
