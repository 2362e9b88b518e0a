//! Each advisory is proved: its fault gets that row of the table, and its fix leaves the program quiet.

use correlator_tests::{Program, Report, Sdk, node, observe, python};
use serde_json::Value;

use crate::a2a::play;
use crate::frameworks::{is_confirmed, is_right, script, script_with};
use crate::spans::{HTTP, observe_exporting};
use crate::teams::{self, WITH_CONTEXT, WITH_SPANS};
use crate::workloads::{BLEED_WITH_PAUSES, agent, observe_agent, observe_calls, opener, worker};

const TABLE: &str = include_str!("../../../correlator/advice/advisories.toml");

/// There are findings, and each has this advisory and the library's version. A tainted read is only an effect.
#[track_caller]
pub fn assert_advised(report: &Report, id: &str, library: &str) {
    let faults: Vec<_> = report.findings.iter().filter(|finding| finding["rule"] != "tainted_read").collect();
    report.check("whether there is a finding", !faults.is_empty(), true);
    for finding in faults {
        report.check("the advisory", finding["advisory"]["id"].as_str(), Some(id));
        report.check(
            &format!("whether {library} has a version"),
            finding["libraries"][library].is_string(),
            true,
        );
    }
}

#[track_caller]
pub fn assert_not_advised(report: &Report) {
    for finding in &report.findings {
        report.check("the advisory", &finding["advisory"], &Value::Null);
    }
}

/// A row of the table.
struct Row {
    id: String,
    library: &'static str,
}

impl Row {
    #[track_caller]
    fn explains(&self, report: &Report) {
        assert_advised(report, &self.id, self.library);
    }
}

/// Each entry is the test of the row whose id is its name, with hyphens.
macro_rules! proofs {
    ($($name:ident($row:ident: $library:literal) $body:block)*) => {
        const PROOFS: &[&str] = &[$(stringify!($name)),*];
        $(
            #[test]
            #[ignore = "needs root: cargo xtask test"]
            fn $name() {
                let $row = Row { id: stringify!($name).replace('_', "-"), library: $library };
                $body
            }
        )*
    };
}

/// Keeps the instrumentation of `httpx` from the MCP server's URL.
fn excluding_mcp(program: Program) -> Program {
    program.env("OTEL_PYTHON_HTTPX_EXCLUDED_URLS", "/mcp")
}

/// The run is quiet, and each tool call has its context in `_meta`.
#[track_caller]
fn assert_mended_by_meta(report: &Report) {
    for call in report.is_quiet().calls.iter().filter(|call| call["method"] == "tools/call") {
        report.check("the carrier", call["carrier"].as_str(), Some("meta"));
    }
}

#[track_caller]
fn assert_langchain_is_mended(options: &str) {
    is_right(script_with("langchain", options, excluding_mcp).is_quiet());
}

/// The remedies for a service on `mcp` 1.x: the upgrade, and OpenInference with no header beside it.
#[track_caller]
fn assert_service_is_mended(options: &str) {
    let upgraded = worker(Sdk::New, 3, options);
    assert_mended_by_meta(&observe_calls(upgraded, opener(Sdk::New, options), 1, 3));
    let instrumented = excluding_mcp(worker(Sdk::Middle, 3, options).arg("--meta"));
    assert_mended_by_meta(&observe_calls(instrumented, "initialize", 1, 3));
}

#[track_caller]
fn observe_service(options: &str) -> Report {
    observe_calls(worker(Sdk::Middle, 3, options), "initialize", 1, 3)
}

#[track_caller]
fn two_turns(sdk: Sdk, options: &str) -> Report {
    let send = if options.contains("--streaming") { "SendStreamingMessage" } else { "SendMessage" };
    play(sdk, &format!("two_turns --meta {options}"), &[(send, 2)], 2)
}

proofs! {
    langchain_mcp_session_header(row: "mcp") {
        let report = script("langchain", "--carriers header");
        is_confirmed(&report, "session_scoped_context");
        row.explains(&report);
        assert_langchain_is_mended("--carriers header meta");
    }

    langchain_mcp_new_traces(row: "mcp") {
        let report = script("langchain", "--fault new-traces --carriers header");
        is_confirmed(&report, "context_dropped");
        row.explains(&report);
        assert_langchain_is_mended("--fault new-traces --carriers header meta");
    }

    langchain_mcp_no_context(row: "mcp") {
        row.explains(script("langchain", "--carriers").has_calls_by("carrier", &[]));
        is_right(script("langchain", "--carriers meta").is_quiet());
    }

    mcp_1_session_header(row: "mcp") {
        let report = observe_service(BLEED_WITH_PAUSES);
        report.has_only("session_scoped_context", "confirmed", 3).every_call_has("carrier", "header");
        row.explains(&report);
        assert_service_is_mended(BLEED_WITH_PAUSES);
    }

    mcp_1_new_traces(row: "mcp") {
        let options = "--transport http --header --bare-start";
        row.explains(observe_service(options).has_only("context_dropped", "suspected", 3));
        assert_service_is_mended(options);
    }

    mcp_1_header_beside_meta(row: "mcp") {
        let options = "--transport http --header --meta --bare-start";
        let report = observe_agent(Sdk::Old, options);
        row.explains(report.has_findings(&[]).has_notices(&[("carrier_conflict", 4)]));
        assert_mended_by_meta(&observe_calls(excluding_mcp(agent(Sdk::Old, options)), "initialize", 1, 4));
    }

    mcp_1_no_context(row: "mcp") {
        row.explains(observe_agent(Sdk::Middle, "").has_findings(&[]).has_notices(&[("no_context", 4)]));
        row.explains(observe_service("").has_only("context_dropped", "suspected", 3));
        assert_service_is_mended("");
    }

    mcp_1_server_ignores_meta(row: "mcp") {
        // A stdio server has little time to flush once its input ends.
        let program = agent(Sdk::Old, "--meta --tool traced").env("OTEL_BSP_SCHEDULE_DELAY", "20");
        row.explains(observe_exporting(program.clone(), HTTP).has_only("misparented_span", "suspected", 4));
        let report = observe_exporting(program.env("SERVER_READS_META", "1"), HTTP);
        // The start-up, two jobs and the four of the tool.
        report.is_quiet().check("spans", &report.summary["spans"], &7.into());
    }

    mcp_2_tool_baggage(row: "mcp") {
        let program = python(Sdk::New, "sdk/tenant_agent.py");
        row.explains(observe(program.clone()).has_findings(&[]).has_notices(&[("baggage_dropped", 2)]));
        assert_mended_by_meta(&observe_calls(program.arg("--attach-baggage"), "server/discover", 1, 2));
    }

    node_mcp_no_context(row: "@modelcontextprotocol/sdk") {
        row.explains(observe(node("plain_client.mjs")).has_findings(&[]).has_notices(&[("no_context", 2)]));
        observe(node("plain_client.mjs meta")).is_quiet().has_calls_by("carrier", &[("meta", 2)]);
    }

    a2a_sdk_first_turn_context(row: "a2a-sdk") {
        row.explains(two_turns(Sdk::Old, "").has_only("task_scoped_context", "confirmed", 1));
        two_turns(Sdk::Middle, "").is_quiet();
        two_turns(Sdk::New, "").is_quiet();
    }

    a2a_sdk_new_context_id(row: "a2a-sdk") {
        row.explains(two_turns(Sdk::Middle, "--streaming").has_only("context_id_changed", "confirmed", 1));
        two_turns(Sdk::New, "--streaming").is_quiet();
    }

    adk_cancel_not_forwarded(row: "google-adk") {
        row.explains(&teams::observe_adk_exporting());
        teams::observe_correct(Sdk::Adk, "cancel_two", WITH_SPANS).is_quiet();
    }

    strands_cancel_not_forwarded(row: "strands-agents") {
        row.explains(&teams::watch_strands());
        teams::observe_correct(Sdk::Strands, "cancel_two", WITH_CONTEXT).is_quiet();
    }
}

#[test]
#[ignore = "runs with the proofs: cargo xtask test"]
fn every_row_has_a_proof() {
    let mut ids: Vec<_> =
        TABLE.lines().filter_map(|line| line.strip_prefix("id = \"")?.split('"').next()).collect();
    assert_eq!(ids.len(), TABLE.lines().filter(|line| *line == "[[advisory]]").count(), "rows with an id");
    let mut proved: Vec<_> = PROOFS.iter().map(|name| name.replace('_', "-")).collect();
    ids.sort_unstable();
    proved.sort_unstable();
    assert_eq!(ids, proved);
}

/// The worker does by itself what `a2a-sdk` did until the very version that it runs on.
#[test]
#[ignore = "needs root: cargo xtask test"]
fn own_bug_on_a_fixed_version_gets_no_advisory() {
    let report = two_turns(Sdk::Middle, "--pinned");
    assert_not_advised(report.has_only("task_scoped_context", "confirmed", 1));
    report.check("the version", report.findings[0]["libraries"]["a2a-sdk"].as_str(), Some("1.2.3"));
}

/// It is started from a shell in which a Python environment with faulty libraries is active.
#[test]
#[ignore = "needs root: cargo xtask test"]
fn node_program_gets_no_python_advisory() {
    let environment = concat!(env!("CARGO_MANIFEST_DIR"), "/../target/python/old");
    let run = |command_line| observe(node(command_line).env("VIRTUAL_ENV", environment));
    let (bare, repeating) = (run("plain_client.mjs"), run("agent.mjs http startup-span"));
    assert_advised(&bare, "node-mcp-no-context", "@modelcontextprotocol/sdk");
    assert_not_advised(repeating.has_only("session_scoped_context", "suspected", 4));
    for report in [bare, repeating] {
        report.check("Python's mcp", &report.findings[0]["libraries"]["mcp"], &Value::Null);
    }
}
