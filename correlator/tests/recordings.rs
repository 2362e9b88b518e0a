//! Recordings that the release 5637f43 made must replay to the records that it gave for them.
//!
//! `docs/recordings.md` says when a fixture may change.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::Value;

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/recordings/5637f43");

/// Every rule of that release, with the levels at which the fixtures raise it.
const RULES: [(&str, &[&str]); 24] = [
    ("call_identity_mismatch", &["confirmed", "suspected"]),
    ("call_identity_missing", &["confirmed", "notice"]),
    ("carrier_conflict", &["notice", "withdrawn"]),
    ("context_dropped", &["confirmed", "suspected"]),
    ("context_mutated", &["confirmed", "suspected"]),
    ("fanout_mismatch", &["suspected"]),
    ("ghost_call", &["confirmed", "suspected"]),
    ("ghost_span", &["confirmed", "suspected"]),
    ("invalid_context", &["confirmed"]),
    ("misparented_span", &["confirmed", "suspected", "withdrawn"]),
    ("multiple_roots", &["confirmed"]),
    ("no_context", &["notice", "withdrawn"]),
    ("process_scoped_context", &["confirmed", "suspected"]),
    ("reordered_fanout", &["notice"]),
    ("request_id_reused", &["confirmed"]),
    ("resume_without_child_id", &["confirmed", "suspected"]),
    ("session_scoped_context", &["confirmed", "suspected", "withdrawn"]),
    ("tainted_read", &["confirmed"]),
    ("task_scoped_context", &["confirmed", "suspected"]),
    ("task_status_missing", &["confirmed"]),
    ("tracestate_dropped", &["confirmed", "suspected"]),
    ("tracestate_lost_on_respawn", &["confirmed", "suspected"]),
    ("work_after_cancel", &["confirmed", "suspected"]),
    ("write_after_cancel", &["confirmed"]),
];

/// What the release wrote for `NAME.recording.jsonl`: `NAME.default.jsonl` or `NAME.strict.jsonl`.
struct Fixture {
    name: String,
    recording: PathBuf,
    is_strict: bool,
    released: Vec<Value>,
}

fn fixtures() -> Vec<Fixture> {
    let mut fixtures = Vec::new();
    for entry in fs::read_dir(FIXTURES).unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_name().unwrap().to_str().unwrap().to_owned();
        let (stem, is_strict) = match name.split_once('.') {
            Some((stem, "default.jsonl")) => (stem, false),
            Some((stem, "strict.jsonl")) => (stem, true),
            Some((stem, "recording.jsonl")) => {
                assert!(path.with_file_name(format!("{stem}.default.jsonl")).exists(), "{name} is unused");
                continue;
            }
            _ => panic!("{name} is no fixture"),
        };
        let recording = path.with_file_name(format!("{stem}.recording.jsonl"));
        fixtures.push(Fixture { recording, is_strict, released: parse(&fs::read(&path).unwrap()), name });
    }
    fixtures.sort_by(|one, other| one.name.cmp(&other.name));
    fixtures
}

fn parse(json: &[u8]) -> Vec<Value> {
    serde_json::Deserializer::from_slice(json).into_iter().map(Result::unwrap).collect()
}

fn replay(recording: &Path, is_strict: bool) -> Vec<Value> {
    let output = Command::new(env!("CARGO_BIN_EXE_correlator"))
        .args(["replay", &format!("--strict={is_strict}"), "--json", "-"])
        .arg(recording)
        .env_clear()
        .output()
        .unwrap();
    assert!(output.status.success(), "{}: {}", recording.display(), String::from_utf8_lossy(&output.stderr));
    parse(&output.stdout)
}

/// Text of the release, and what stands in its place now. A malformed context may be a secret, and so may
/// the fields that a later version adds.
const REWORDED: &[(&str, &str)] =
    &[("no equals sign", "<string of 14 bytes>"), ("Upper=1", "<string of 7 bytes>"), ("-01-more", "-01-…")];

/// Fields that the release did not write, by the type of their record. A gap's `program` is new too, but it
/// comes from the recording, so these gaps have none.
const NEW_FIELDS: &[(&str, &str)] = &[
    ("call", "cause_link"),
    ("call", "cause_trace_id"),
    ("call", "client_service"),
    ("call", "format"),
    ("call", "parent_id"),
    ("call", "quarantined"),
    ("call", "server_address"),
    ("call", "server_service"),
    ("call", "trace_id"),
    ("call", "verdict"),
    ("finding", "fingerprint"),
    ("finding", "harm"),
    ("finding", "language"),
    ("finding", "server_service"),
    ("finding", "service"),
    ("summary", "excused_gaps"),
    ("summary", "fingerprints"),
    ("summary", "not_judged"),
    ("summary", "operations"),
    ("summary", "right"),
    ("summary", "rules_off"),
    ("summary", "wrong"),
];

/// Lines of evidence that the release did not write, by their rule and label.
const NEW_EVIDENCE: &[(&str, &str)] = &[
    ("tainted_read", "cancel"),
    ("tracestate_lost_on_respawn", "started"),
    ("work_after_cancel", "cancel"),
    ("work_after_cancel", "task"),
    ("write_after_cancel", "cancel"),
    ("write_after_cancel", "read"),
];

fn reword(value: &mut Value) {
    match value {
        Value::String(text) => {
            for (released, current) in REWORDED {
                *text = text.replace(released, current);
            }
        }
        Value::Array(items) => items.iter_mut().for_each(reword),
        Value::Object(fields) => fields.values_mut().for_each(reword),
        _ => {}
    }
}

/// The records of one type in their order, without the new fields. A finding's `fix` is now for its process's language,
/// so only its presence is compared.
fn of_type(records: &[Value], kind: &str) -> Vec<Value> {
    let mut records: Vec<_> = records.iter().filter(|record| record["type"] == kind).cloned().collect();
    for record in records.iter_mut().filter(|record| record["evidence"].is_array()) {
        let rule = record["rule"].clone();
        let is_new =
            |line: &Value| NEW_EVIDENCE.iter().any(|&(of, label)| rule == of && line["label"] == label);
        record["evidence"].as_array_mut().unwrap().retain(|line| !is_new(line));
    }
    for fields in records.iter_mut().filter_map(Value::as_object_mut) {
        fields.retain(|name, _| !NEW_FIELDS.contains(&(kind, name)));
        fields.entry("fix").and_modify(|fix| *fix = fix.as_str().is_some_and(|text| !text.is_empty()).into());
    }
    records
}

/// The first record that differs, field by field.
fn difference(released: &[Value], replayed: &[Value]) -> Option<String> {
    let index = (0..released.len().max(replayed.len())).find(|&it| released.get(it) != replayed.get(it))?;
    let [old, new] = [released, replayed].map(|records| records.get(index).unwrap_or(&Value::Null));
    let names: BTreeSet<_> =
        [old, new].into_iter().filter_map(Value::as_object).flat_map(|it| it.keys()).collect();
    let mut text = format!("number {} ({} released, {} now)", index + 1, released.len(), replayed.len());
    for name in names.into_iter().filter(|&name| old[name] != new[name]) {
        text += &format!("\n  {name}\n    released: {}\n         now: {}", old[name], new[name]);
    }
    Some(text)
}

#[test]
fn released_recordings_replay_to_the_same_records() {
    let mut differences = Vec::new();
    for Fixture { name, recording, is_strict, mut released } in fixtures() {
        released.iter_mut().for_each(reword);
        let replayed = replay(&recording, is_strict);
        for kind in ["call", "finding", "gap", "summary"] {
            if let Some(text) = difference(&of_type(&released, kind), &of_type(&replayed, kind)) {
                differences.push(format!("{name}: {kind} {text}"));
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

#[test]
fn released_recordings_raise_every_rule() {
    let findings: Vec<_> = fixtures().iter().flat_map(|it| of_type(&it.released, "finding")).collect();
    let raised: BTreeSet<_> =
        findings.iter().map(|it| (it["rule"].as_str().unwrap(), it["level"].as_str().unwrap())).collect();
    let listed = RULES.iter().flat_map(|&(rule, levels)| levels.iter().map(move |&level| (rule, level)));
    assert_eq!(raised, listed.collect());
}

/// That release found nothing in it.
#[test]
fn released_recording_shows_the_cancels_that_strands_did_not_pass_on() {
    let records = replay(Path::new(&format!("{FIXTURES}-strands-team.jsonl")), false);
    let last: BTreeMap<_, _> =
        of_type(&records, "finding").into_iter().map(|it| (it["key"].to_string(), it)).collect();
    let found: Vec<_> =
        last.values().map(|it| format!("{} {} {}", it["level"], it["rule"], it["count"])).collect();
    let (read, write) = (r#""confirmed" "tainted_read" 1"#, r#""confirmed" "write_after_cancel" 1"#);
    assert_eq!(found, [read, read, write, write]);
}
