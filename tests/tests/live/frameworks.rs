//! Real frameworks against a stand-in for the model, with eight users in flight. The truth is what the agent prints.

use std::{collections::BTreeMap, fs};

use correlator_tests::{Observer, Process, Program, Report, Sdk, correlator, python};
use tempfile::TempDir;

use crate::advisories::assert_advised;

const USERS: usize = 8;
const ROUNDS: usize = 2;
/// The stand-in asks for so many tools in each run.
const CALLS_EACH: usize = 2;
const CALLS: u64 = (USERS * ROUNDS * CALLS_EACH) as u64;
/// It is in every question, argument, token and baggage.
const MARKER: &str = "PLANTED";

#[derive(Clone, Copy, PartialEq)]
enum Start {
    Run,
    Watch,
}

#[derive(Clone, Copy, PartialEq)]
enum Users {
    Traced,
    TracedWithBaggage,
    /// They send no context, and the agent exports no span.
    Untraced,
    /// They send none, and its spans tell their traces.
    KnownBySpans,
}

/// What the agent talks to. None of it is observed.
struct Servers {
    _running: [Process; 3],
    urls: [String; 3],
}

impl Servers {
    fn start(together: usize) -> Self {
        let model = python(Sdk::Frameworks, &format!("models/stand_in.py --together {together}"));
        let programs =
            [model, python(Sdk::New, "models/orders.py"), python(Sdk::New, "otlp/span_receiver.py 0")];
        let running = programs.map(|program| program.start());
        Self { urls: running.each_ref().map(Process::read_line), _running: running }
    }

    fn agent(&self, framework: &str, options: &str, exports: bool) -> Program {
        let [model, tools, port] = &self.urls;
        let sdk = if framework == "langchain" { Sdk::Old } else { Sdk::Frameworks };
        let agent = python(sdk, &format!("models/agent.py {framework} {model} {tools} {options}"));
        // Not the variable of correlator, which would export its findings there.
        let exporting =
            Program::new("env").arg(format!("OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:{port}"));
        if exports { exporting.followed_by(agent) } else { agent }
    }
}

#[track_caller]
pub fn script(framework: &str, options: &str) -> Report {
    script_with(framework, options, |agent| agent)
}

#[track_caller]
pub fn script_with(framework: &str, options: &str, change: fn(Program) -> Program) -> Report {
    let servers = Servers::start(1);
    let agent = change(servers.agent(framework, &format!("--script 2 {options}"), true));
    let report = Observer::run(correlator("run"), agent).finish();
    has_true_causes(&report, &report.exit.stdout);
    report
}

#[track_caller]
fn service(framework: &str, options: &str, start: Start, users: Users) -> Report {
    let (servers, files) = (Servers::start(USERS), TempDir::new().unwrap());
    let agent = servers.agent(framework, options, users == Users::KnownBySpans);
    let [recording, page] = ["recording", "page"].map(|name| files.path().join(name));
    let writing = |command| correlator(command).arg("--record").arg(&recording).arg("--html").arg(&page);
    let ask = |url: &str| {
        let kind = match users {
            Users::Traced => "traced",
            Users::TracedWithBaggage => "traced baggage",
            Users::Untraced | Users::KnownBySpans => "",
        };
        python(Sdk::New, &format!("models/users.py {url} {ROUNDS} {kind}")).run().has_code(0);
    };
    let (report, truth) = if start == Start::Run {
        let observer = Observer::run(writing("run --calls"), agent);
        ask(&observer.process.read_line());
        let report = observer.finish();
        let truth = report.exit.stdout.clone();
        (report, truth)
    } else {
        let agent = agent.start();
        let url = agent.read_line();
        let observer = Observer::watch(writing("watch --calls").args(&format!("--pid {}", agent.pid())));
        ask(&url);
        let truth = agent.finish().has_code(0).stdout.clone();
        (observer.finish(), truth)
    };
    if users != Users::Untraced {
        has_true_causes(&report, &truth);
    }
    let written = [&recording, &page].map(|path| fs::read_to_string(path).unwrap());
    assert!(written.iter().chain([&report.json, &report.exit.stderr]).all(|text| !text.contains(MARKER)));
    let replayed = Observer::run(correlator("replay"), Program::new(&recording)).finish();
    report.check("the replay's calls", &replayed.calls, &report.calls);
    report
}

/// Each run's trace is the cause of its calls, by way of the model.
#[track_caller]
fn has_true_causes(report: &Report, truth: &[String]) {
    let mut causes = BTreeMap::new();
    for call in report.calls.iter().filter(|call| call["method"] == "tools/call") {
        *causes.entry((call["cause_link"].as_str(), call["cause_trace_id"].as_str())).or_default() += 1;
    }
    report.check(
        "causes",
        causes,
        truth.iter().map(|trace| ((Some("model"), Some(&**trace)), CALLS_EACH)).collect(),
    );
}

#[track_caller]
pub fn is_right(report: &Report) {
    let operations = &report.summary["operations"];
    report.has_findings(&[]).check("right operations", &report.summary["right"], operations);
    assert_ne!(operations, 0);
}

/// The calls that are wrong are exactly those outside their cause's trace.
#[track_caller]
pub fn is_confirmed(report: &Report, rule: &str) {
    let is_astray = |call: &&serde_json::Value| {
        let trace = call["traceparent"].as_str().map(|traceparent| &traceparent[3..35]);
        call["method"] == "tools/call" && trace != call["cause_trace_id"].as_str()
    };
    let astray = report.calls.iter().filter(is_astray).count() as u64;
    report.has_findings(&[(rule, "confirmed", astray)]).check(
        "wrong",
        &report.summary["wrong"],
        &astray.into(),
    );
}

/// A LangChain service with an instrumented `httpx`, whose libraries are found after an attach.
#[track_caller]
fn header_is_confirmed(options: &str, rule: &str, advisory: &str) {
    let report = service("langchain", &format!("{options} --carriers header"), Start::Watch, Users::Traced);
    is_confirmed(&report, rule);
    assert_advised(&report, advisory, "mcp");
}

fn correct_service(framework: &str, start: Start, users: Users) {
    is_right(&service(framework, "", start, users));
}

/// Each line is a test: its name, and what it does.
macro_rules! tests {
    ($($name:ident: $body:expr;)*) => {$(
        #[test]
        #[ignore = "needs root: cargo xtask test"]
        fn $name() {
            $body;
        }
    )*};
}

tests! {
    langchain_service_starts_a_trace_for_each_call:
        header_is_confirmed("--fault new-traces", "context_dropped", "langchain-mcp-new-traces");
    langchain_service_stays_in_its_start_up_trace:
        header_is_confirmed("", "session_scoped_context", "langchain-mcp-session-header");
    langchain_service_with_untraced_users_is_right: correct_service("langchain", Start::Watch, Users::Untraced);
    pydantic_ai_script_is_right: is_right(&script("pydantic_ai", ""));
    pydantic_ai_pool_stays_in_the_first_users_trace:
        is_confirmed(&service("pydantic_ai", "--fault pool", Start::Run, Users::KnownBySpans), "crossed_context");
    pydantic_ai_session_keeps_the_first_users_token:
        service("pydantic_ai", "--fault first-token", Start::Watch, Users::Traced)
            .has_findings(&[("crossed_identity", "confirmed", CALLS - CALLS / USERS as u64)]);
    pydantic_ai_service_with_untraced_users_is_right: correct_service("pydantic_ai", Start::Watch, Users::Untraced);
    openai_agents_script_is_right: is_right(&script("openai_agents", ""));
    openai_agents_shared_field_crosses_users:
        is_confirmed(&service("openai_agents", "--fault shared-field", Start::Watch, Users::Traced), "crossed_context");
    openai_agents_pool_keeps_the_first_users_trace_and_baggage:
        service("openai_agents", "--fault pool", Start::Run, Users::TracedWithBaggage).has_findings(&[
            ("crossed_context", "confirmed", CALLS - CALLS_EACH as u64),
            ("crossed_identity", "confirmed", CALLS - CALLS / USERS as u64),
        ]);
    openai_agents_service_is_right: correct_service("openai_agents", Start::Run, Users::TracedWithBaggage);
}

fn each_service(framework: &str) {
    for start in [Start::Run, Start::Watch] {
        for users in [Users::Traced, Users::Untraced, Users::KnownBySpans] {
            correct_service(framework, start, users);
        }
        for users in [Users::Traced, Users::KnownBySpans] {
            for (fault, rule) in [
                ("pool", "crossed_context"),
                ("shared-field", "crossed_context"),
                ("start-up", "session_scoped_context"),
            ] {
                is_confirmed(&service(framework, &format!("--fault {fault}"), start, users), rule);
            }
        }
    }
    is_confirmed(&script(framework, "--fault pool"), "crossed_context");
    is_confirmed(&script(framework, "--fault start-up"), "session_scoped_context");
}

tests! {
    matrix_langchain: each_service("langchain");
    matrix_pydantic_ai: each_service("pydantic_ai");
    matrix_openai_agents: each_service("openai_agents");
}
