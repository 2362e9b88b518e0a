//! What the report keeps when there is too much. The page is tested in a browser, by the live tests.

use std::io;

use super::{
    findings::{MAX_DEFECTS, MAX_KEYS},
    *,
};
use crate::output::defects::Defects;
use correlator_engine::{
    record::{Fingerprint, Level, LevelCounts, Revision, Summary},
    scenario::{Ask, Scenario, Verdict, context},
};

/// Calls 1 and 102 share a context, and 200 sound calls surround the second.
fn fault_amid_sound_calls() -> Verdict {
    let scenario = Scenario::new();
    let tools = scenario.process("agent").stdio(&scenario.process("tools"));
    tools.call(Ask::initialize().meta(context(1, 1)));
    (2..=202)
        .for_each(|call| tools.call(Ask::tool("add").meta(context(if call == 102 { 1 } else { call }, 1))));
    scenario.finish()
}

#[test]
fn a_full_report_keeps_the_latest_calls_and_those_of_its_pictures() {
    let mut report = Report::start("test".into(), "host", io::sink(), 4096).unwrap();
    let mut defects = Defects::default();
    for record in &fault_amid_sound_calls().records {
        report.record(record);
        if let Record::Finding(finding) = record {
            report.finding(finding, defects.record(finding));
        }
    }
    let key = |row: &[u8]| serde_json::from_slice::<Value>(row).unwrap()[0][0].as_u64().unwrap();
    let keys: Vec<_> = report.calls.rows().map(|row| key(row)).collect();
    assert!([1, 101, 102, 103, 202].iter().all(|key| keys.contains(key)), "{keys:?}");
    assert!([50, 150].iter().all(|key| !keys.contains(key)), "{keys:?}");
}

#[test]
fn the_gravest_defects_are_kept_and_withdrawn_ones_are_not() {
    let sample = fault_amid_sound_calls().findings().next().unwrap().clone();
    let (mut findings, mut defects) = (Findings::default(), Defects::default());
    let mut give = |key: &str, level| {
        let mut finding = Finding { key: key.into(), level, ..sample.clone() };
        finding.identity.fingerprint = Fingerprint::of(finding.rule, Some(key), None);
        findings.revise(&finding, defects.record(&finding));
    };
    give("cleared", Level::Withdrawn);
    (0..2 * MAX_DEFECTS).for_each(|number| give(&format!("service{number}"), Level::Notice));
    give("late", Level::Confirmed);
    let Value::Array(entries) = json!(findings.entries(&defects.list())) else { panic!("no list") };
    assert_eq!((entries.len(), findings.fingerprints.get("cleared")), (MAX_DEFECTS, None));
    assert_eq!(
        (&entries[0]["sample"]["line"]["key"], &entries[1]["level"]),
        (&json!("late"), &json!("notice"))
    );
}

#[test]
fn the_keys_of_old_findings_make_room_for_those_of_new_ones() {
    let mut finding =
        Finding { revision: Revision::Last, ..fault_amid_sound_calls().findings().next().unwrap().clone() };
    let mut findings = Findings::default();
    for key in 0..=MAX_KEYS {
        finding.key = key.to_string();
        findings.revise(
            &finding,
            News { level: finding.level, is_first: key == 0, former: None, is_known: false },
        );
    }
    let is_known = |key: usize| findings.fingerprints.contains_key(&key.to_string());
    assert_eq!([0, 1, 2, MAX_KEYS].map(is_known), [true, false, true, true]);
    assert!(!findings.has_all_fingerprints());
}

#[test]
fn a_report_that_cannot_be_written_is_an_error() {
    let room_for_the_page_only = io::Cursor::new(vec![0; PAGE.len()].into_boxed_slice());
    let report = Report::start("r.html".into(), "host", room_for_the_page_only, 4096).unwrap();
    let error = report.finish(&Summary::default(), &[], LevelCounts::default()).unwrap_err();
    assert_eq!(error.to_string(), "the report r.html is incomplete");
}
