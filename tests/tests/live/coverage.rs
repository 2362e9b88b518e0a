//! A run that did not see everything never looks clean.

use std::fs;

use correlator_tests::{Certificates, Observer, Program, Sdk, correlator, plain, python, sequence, shell};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tempfile::{NamedTempFile, TempDir};

use crate::gate::url_of;

fn sound() -> Program {
    plain("client.py pipe initialize call")
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn unreadable_traffic_fails_unless_that_is_turned_off_or_its_program_excused() {
    let (certificates, config) = (Certificates::make(), NamedTempFile::new().unwrap());
    let server = certificates.given_to(python(Sdk::New, "tls/server.py")).start();
    let unreadable = shell(r#"gnutls-cli --x509cafile "$1" --port "$2" 127.0.0.1 < /dev/null"#);
    let unreadable = unreadable.arg(certificates.path().join("authority.pem")).arg(server.read_line());
    for (flags, settings, code) in [
        ("", "", 4),
        ("--require-coverage=false", "", 0),
        ("", "require_coverage = false", 0),
        ("", "[[suppress]]\nprogram = 'gnutls*'", 0),
        ("", "[[suppress]]\nprogram = 'other'\n[[suppress]]\nprogram = 'gnutls-cli'\nrule = 'no_context'", 4),
    ] {
        fs::write(&config, settings).unwrap();
        let command = correlator("run --fail-on confirmed --config").arg(config.path()).args(flags);
        let report = Observer::run(command, sequence([sound(), unreadable.clone()])).finish_with(code);
        report.check("unreadable streams", report.summary["unreadable_streams"] != 0, true);
        report.check("the reason", report.exit.stderr.contains("exit 4: a fault could be"), code == 4);
        report.check("the excuse", report.json.contains(r#""excused":true"#), settings.contains("gnutls*"));
    }
    let said = correlator("run").wrapping(unreadable).run().stderr;
    assert!(said.contains("encrypted connections") && !said.contains("docker"), "{said}");
    assert!(correlator("run -- true").run().stderr.contains("docker run"));
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn spans_that_were_forgotten_fail_the_run() {
    let receiver = python(Sdk::New, "otlp/key_receiver.py").start();
    let url = receiver.read_line();
    for (spans, code) in [("2 100", 0), ("1 16385", 4), ("3 11000", 4)] {
        let mut gate =
            correlator(&format!("gate --listen 0 --fail-on confirmed --otlp-endpoint {url}")).start();
        plain(&format!("many_spans.py {} {spans}", url_of(&mut gate))).run().has_code(0);
        gate.signal(Signal::SIGTERM);
        let exit = gate.finish();
        assert_eq!(exit.has_code(code).stderr.contains("what was forgotten"), code == 4, "{exit:?}");
    }
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn the_summary_names_what_outlived_the_command_and_so_does_a_replay() {
    let directory = TempDir::new().unwrap();
    let recording = directory.path().join("recording");
    let program = shell("sleep 60 >/dev/null & echo $!; exit 7");
    let report = Observer::run(correlator("run --record").arg(&recording), program).finish_with(7);
    let pid: i32 = report.exit.stdout[0].parse().unwrap();
    kill(Pid::from_raw(pid), Signal::SIGKILL).unwrap();
    assert_eq!(report.summary["left_running"], serde_json::json!([{"pid": pid, "program": "sleep"}]));
    let replayed = correlator("replay").arg(&recording).run();
    for said in [&report.exit.stderr, &replayed.has_code(0).stderr] {
        assert!(
            said.contains(&format!("sleep (pid {pid})")) && said.contains("failed with exit code 7"),
            "{said}"
        );
    }
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_request_on_a_muted_stream_is_seen() {
    for program in ["after_noise.py", "after_noise.py buffered"] {
        let report = Observer::run(correlator("run --fail-on confirmed"), plain(program)).finish_with(3);
        report.has_calls(&[("tools/call", 1)]).has_findings(&[("invalid_context", "confirmed", 1)]);
    }
}
