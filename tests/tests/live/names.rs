//! Services and their libraries, as they are found for real programs.

use std::fs;

use correlator_tests::{
    Collector, Observer, Program, Report, Sdk, correlator, in_checkout, node, observe, plain, python, shell,
};
use serde_json::json;
use tempfile::TempDir;

fn stale() -> Program {
    plain("client.py pipe initialize stale")
}

fn attached_late(script: &str) -> Report {
    let mut agent = python(Sdk::Old, &format!("{script} pipe pause initialize stale pause")).start();
    assert_eq!(agent.read_line(), "paused");
    let observer = Observer::watch(correlator(&format!("watch --pid {}", agent.pid())));
    agent.write_line("");
    agent.finish().has_code(0);
    observer.finish()
}

fn service_of(report: &Report) -> &str {
    report.findings[0]["service"].as_str().unwrap()
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_service_is_named_by_its_spans_else_its_variables_else_its_script() {
    let report = observe(stale());
    report.every_call_has("client_service", "client.py").every_call_has("server_service", "plain");
    report.every_call_has("client_program", "python");
    assert_eq!((service_of(&report), &report.findings[0]["program"]), ("client.py", &json!("python")));

    let attributes = stale().env("OTEL_RESOURCE_ATTRIBUTES", "key=hunter2,service.name=by%20attribute");
    let report = observe(attributes.clone());
    assert_eq!((service_of(&report), report.json.contains("hunter2")), ("by attribute", false));
    assert_eq!(service_of(&observe(attributes.env("OTEL_SERVICE_NAME", "by-name"))), "by-name");

    let collector = Collector::start("http/protobuf");
    let report = observe(plain("renamed_service.py").arg(&collector.url).env("OTEL_SERVICE_NAME", "by-name"));
    assert_eq!(service_of(&report), "travel-desk");
    assert_eq!(report.exit.stderr.matches("= help").count(), 1, "{}", report.exit.stderr);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn no_other_argument_is_in_any_output_and_a_replay_has_the_same_names() {
    let directory = TempDir::new().unwrap();
    let kinds = ["record", "html", "junit", "sarif", "markdown", "write-baseline"];
    let run = kinds.iter().fold(correlator("run --calls"), |it, kind| {
        it.arg(format!("--{kind}")).arg(directory.path().join(kind))
    });
    let program = Program::new(in_checkout("target/python/old/bin/python")).args("-B -X hunter2 -m client");
    let path = std::env::join_paths(["tests/programs/plain", "demo"].map(in_checkout)).unwrap();
    let program = program.arg("SERVER # hunter2").args("initialize stale").env("PYTHONPATH", path);
    let report = Observer::run(run.env("CORRELATOR_LOG", "debug"), program).finish();
    let files = kinds.map(|kind| fs::read_to_string(directory.path().join(kind)).unwrap());
    for text in files.iter().chain([&report.json, &report.exit.stderr]) {
        assert!(
            text.contains("client") && !text.contains("hunter2") && !text.contains("site-packages"),
            "{text}"
        );
    }
    let replayed = Observer::watch(correlator("replay").arg(directory.path().join("record"))).finish();
    let names = |report: &Report| {
        ["fingerprint", "service", "server_service", "libraries"].map(|it| report.findings[0][it].clone())
    };
    assert_eq!(names(&replayed), names(&report));
    assert_eq!((service_of(&report), &report.findings[0]["libraries"]["mcp"]), ("client", &json!("1.30.0")));
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn libraries_are_those_of_the_process_also_after_a_late_attach() {
    let finding = &attached_late("plain/client.py").findings[0];
    let seen = json!([finding["service"], finding["language"], finding["libraries"]["a2a-sdk"]]);
    assert_eq!(seen, json!(["client.py", "python", "1.1.5"]));

    let finding = &observe(node("agent.mjs stdio startup-span")).findings[0];
    let seen = json!([
        finding["service"],
        finding["server_service"],
        finding["libraries"]["@modelcontextprotocol/sdk"]
    ]);
    assert_eq!(seen, json!(["agent.mjs", "mcp-servers/everything", "1.32.3"]));
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn libraries_are_found_for_a_process_that_has_given_itself_a_title() {
    let finding = &attached_late("plain/retitled.py").findings[0];
    let seen = json!([finding["service"], finding["language"], finding["libraries"]["mcp"]]);
    assert_eq!(seen, json!(["pool: worker", "python", "1.30.0"]));
}

/// The environment's path leads to an empty directory on the host.
#[test]
#[ignore = "needs root: cargo xtask test"]
fn libraries_are_found_in_a_containers_own_files() {
    let mount_point = TempDir::new().unwrap();
    let script = r#"mount --bind "$2" "$1" && PATH="$1/bin:$PATH" exec python -B "$3" pipe initialize stale"#;
    let inside = shell(script).arg(mount_point.path()).arg(in_checkout("target/python/old"));
    let inside =
        inside.arg(in_checkout("tests/programs/plain/client.py")).env("PYTHONPATH", in_checkout("demo"));
    let report = observe(Program::new("unshare").args("--pid --fork --mount-proc --mount").wrapping(inside));
    report.check("mcp", &report.findings[0]["libraries"]["mcp"], &json!("1.30.0"));
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn an_agent_is_named_by_its_card() {
    let report = observe(python(Sdk::New, "sdk/card_reader.py"));
    report.every_call_has("client_service", "card_reader.py").every_call_has("server_service", "worker");
}
