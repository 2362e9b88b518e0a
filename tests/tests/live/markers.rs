//! A finding names the test that was running, with the very code that the manual gives.

use std::fs;

use correlator_tests::{code_in_manual, in_checkout, observe, plain, pytest, shell};
use serde_json::Value;
use tempfile::TempDir;

/// With two workers, each test waits until the other has begun.
const TESTS: &str = r#"
import os, pathlib, subprocess, sys, time

def client(*steps):
    here = pathlib.Path(__file__).parent
    (here / f"{steps[-1]}.begun").touch()
    while "PYTEST_XDIST_WORKER" in os.environ and len(list(here.glob("*.begun"))) < 2:
        time.sleep(0.01)
    subprocess.run([sys.executable, "-B", os.environ["CLIENT"], "pipe", *steps], check=True)

def test_refund():
    client("initialize", "stale")

def test_login():
    # Every client opens with the same context, so a second session could make the stale call a ghost of this one.
    client("token")
"#;

fn tests_by_rule(findings: &[Value]) -> Vec<String> {
    findings
        .iter()
        .map(|it| format!("{} {}", it["rule"].as_str().unwrap(), it["test"].as_str().unwrap_or("-")))
        .collect()
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn pytest_names_its_tests_in_turn_and_in_parallel() {
    for options in ["", "-n 2"] {
        let project = TempDir::new().unwrap();
        fs::write(
            project.path().join("conftest.py"),
            code_in_manual("docs/ci.md", "python", "correlator/test"),
        )
        .unwrap();
        fs::write(project.path().join("test_shop.py"), TESTS).unwrap();
        let runner = pytest(options).arg("--rootdir").arg(project.path()).arg(project.path());
        let runner = runner.env("CLIENT", in_checkout("tests/programs/plain/client.py"));
        let report = observe(runner.env("PYTHONPATH", in_checkout("demo")));
        let expected =
            ["invalid_context test_shop.py::test_login", "session_scoped_context test_shop.py::test_refund"];
        report.check("the tests", tests_by_rule(&report.findings), expected.map(String::from).into());
        assert!(report.exit.stderr.contains("= test: test_shop.py::test_login"), "{}", report.exit.stderr);
    }
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_shell_names_its_tests() {
    let marker = code_in_manual("docs/ci.md", "sh", "correlator/test");
    let script = format!(r#""$@" stale; {marker}"$@" token"#);
    let report = observe(shell(&script).followed_by(plain("client.py pipe initialize")));
    let expected = ["invalid_context refunds", "session_scoped_context -"];
    report.check("the tests", tests_by_rule(&report.findings), expected.map(String::from).into());
}
