//! `--baseline` fails a run only on what is new.

use std::fs;

use correlator_tests::{Exit, Program, correlator, plain, sequence, shell};
use tempfile::TempDir;

fn stale() -> Program {
    plain("client.py pipe initialize stale")
}

#[track_caller]
fn assert_says(exit: &Exit, words: &str) {
    assert!(exit.stderr.contains(words), "`{words}` in:\n{}", exit.stderr);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn only_a_new_or_a_graver_finding_fails_the_run() {
    let directory = TempDir::new().unwrap();
    let path = directory.path().join("baseline.json");
    correlator("run --write-baseline").arg(&path).wrapping(stale()).run().has_code(0);
    let against =
        |options, program| correlator("run --baseline").arg(&path).args(options).wrapping(program).run();

    // Other pids, another transport and more sessions.
    let again = sequence([plain("client.py http initialize stale stale"), stale()]);
    let exit = against("--fail-on notice", again);
    assert_says(exit.has_code(0), "against the baseline: 0 new, 1 known\n");
    assert!(!exit.stderr.contains("= help"), "{}", exit.stderr);

    let exit = against("", sequence([stale(), plain("client.py pipe initialize token")]));
    assert_says(exit.has_code(3), "against the baseline: 1 new, 1 known\n");
    assert_says(&exit, "confirmed[invalid_context]");
    against("--strict", stale()).has_code(3);
    against("--fail-on suspected", stale().env("OTEL_SERVICE_NAME", "another")).has_code(3);
    assert_says(against("", plain("client.py pipe initialize call")).has_code(0), "1 no longer found");
    against("", shell("true")).has_code(4);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_baseline_is_replaced_only_at_the_end_and_the_old_one_is_kept() {
    let directory = TempDir::new().unwrap();
    let path = directory.path().join("baseline.json");
    let writing = || correlator("run --write-baseline").arg(&path);
    writing().wrapping(stale()).run().has_code(0);
    let old = fs::read_to_string(&path).unwrap();

    let killed = writing().wrapping(shell("echo ready; cat")).start();
    assert_eq!(killed.read_line(), "ready");
    drop(killed);
    assert_eq!(fs::read_to_string(&path).unwrap(), old);

    assert_says(writing().wrapping(shell("true")).run().has_code(0), "was not written, since no call");
    assert_eq!(fs::read_to_string(&path).unwrap(), old);

    let failing = sequence([plain("client.py pipe initialize call"), shell("exit 1")]);
    let exit = writing().arg("--baseline").arg(&path).wrapping(failing).run();
    assert_says(exit.has_code(1), "the baseline may lack findings: the command failed");
    let mut files: Vec<_> =
        fs::read_dir(&directory).unwrap().map(|it| fs::read_to_string(it.unwrap().path()).unwrap()).collect();
    files.retain(|text| *text != old);
    assert_eq!(files.len(), 1);
    assert!(!files[0].contains("fingerprint") && fs::read_dir(&directory).unwrap().count() == 2);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_bad_baseline_or_an_unwritable_file_keeps_the_command_from_starting() {
    let directory = TempDir::new().unwrap();
    let (bad, nowhere) = (directory.path().join("bad.json"), directory.path().join("no/such/file"));
    fs::write(&bad, "{\n<<<<<<< HEAD\n").unwrap();
    let outputs = ["--junit", "--sarif", "--markdown", "--write-baseline"]
        .map(|flag| (flag, &nowhere, 125, "cannot write"));
    let inputs = [("--baseline", &bad, 2, "at line 2"), ("--baseline", &nowhere, 2, "No such file")];
    for (flag, path, code, cause) in outputs.into_iter().chain(inputs) {
        let exit = correlator("run").arg(flag).arg(path).args("-- echo started").run();
        assert_says(exit.has_code(code), cause);
        assert!(exit.stdout.is_empty() && exit.stderr.contains(path.to_str().unwrap()), "{exit:?}");
    }
    let same = correlator("run --junit").arg(&bad).arg("--sarif").arg(&bad).args("-- true").run();
    assert_says(same.has_code(2), "--junit and --sarif name the same file");
}
