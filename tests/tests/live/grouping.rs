//! One defect is one finding to a reader, in the terminal and over OTLP.

use correlator_tests::{Collector, Observer, Sdk, correlator, plain};

use crate::loss::{obedient, order};
use crate::workloads::{BLEED_WITH_PAUSES, worker};

fn count(lines: &[String], expected: &str) -> usize {
    lines.iter().filter(|line| *line == expected).count()
}

/// More sessions than the engine keeps findings for, so some end before the run does.
#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_bug_in_5000_sessions_is_printed_once_and_buries_no_other() {
    let report = Observer::run(correlator("run --ring-size 256MiB"), plain("many_sessions.py 5000")).finish();
    let text = &report.exit.stderr;
    assert!(text.lines().count() < 70 && text.matches("= help").count() == 4, "{text}");
    let rows = text.split_once("correlator: 1 confirmed, 2 suspected, 1 notice\n").expect(text).1.lines();
    let rows: Vec<_> = rows.take(4).map(|row| row.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    let expected = [
        "confirmed invalid_context 1 call from many_sessions.py (python, pid",
        "suspected session_scoped_context 10000 calls in 5000 occurrences from many_sessions.py, server orders",
        "suspected session_scoped_context 1 call from",
        "notice no_context 30 calls from",
    ];
    assert!(rows.iter().zip(expected).all(|(row, start)| row.starts_with(start)), "{text}");

    let mut fingerprints: Vec<_> =
        report.findings.iter().map(|it| it["fingerprint"].as_str().unwrap()).collect();
    fingerprints.sort();
    fingerprints.dedup();
    assert_eq!((report.findings.len(), fingerprints.len()), (5003, 4));
    assert_eq!(report.summary["fingerprints"]["suspected"], 2);
}

#[test]
#[ignore = "needs root: cargo xtask test"]
fn watch_tells_growing_counts_and_marks_the_last_record() {
    let (collector, mut target) = (Collector::start("http/protobuf"), obedient());
    let watch = correlator(&format!(
        "watch --update-every 1 --otlp-endpoint {} --pid {}",
        collector.url,
        target.pid()
    ));
    let mut observer = Observer::watch(watch);
    ["initialize", "stale"].into_iter().for_each(|step| _ = order(&mut target, step));
    observer.process.wait_until_it_says("= more");
    order(&mut target, "stale");
    assert!(observer.process.wait_until_it_says("so far: ").contains("2 calls from obedient.py"));
    target.finish().has_code(0);
    let report = observer.finish();
    assert_eq!(report.json.matches(r#""type":"finding""#).count(), 2);

    let lines = collector.finish_after_all(3, 2);
    let fingerprint = report.findings[0]["fingerprint"].as_str().unwrap();
    for (line, expected) in [
        (format!("-> correlation.fingerprint: Str({fingerprint})").as_str(), 3),
        ("-> correlation.service: Str(obedient.py)", 3),
        ("-> correlation.client_service: Str(obedient.py)", 2),
        ("-> correlation.count: Int(1)", 1),
        ("-> correlation.count: Int(2)", 2),
        ("-> correlation.final: Bool(true)", 1),
    ] {
        assert_eq!(count(&lines, line), expected, "`{line}` in {lines:#?}");
    }
}

/// The first of the three stale calls has ended before the second request confirms their fault.
#[test]
#[ignore = "needs root: cargo xtask test"]
fn a_span_has_the_level_that_its_finding_reaches_soon_after() {
    let collector = Collector::start("http/protobuf");
    let run = correlator("run --otlp-endpoint").arg(&collector.url);
    let report = Observer::run(run, worker(Sdk::Old, 3, BLEED_WITH_PAUSES)).finish();
    assert!(report.exit.stderr.contains("suspected[session_scoped_context]"), "{}", report.exit.stderr);
    let lines = collector.finish_after_all(3, 3);
    // Only the finding's first log record is suspected.
    assert_eq!(count(&lines, "-> correlation.level: Str(suspected)"), 1, "{lines:#?}");
    assert_eq!(count(&lines, "Name : tools/call echo"), 3, "{lines:#?}");
}
