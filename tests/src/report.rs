//! The JSON Lines of one run, and exact assertions on them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;

use serde_json::Value;

use crate::Exit;

pub struct Report {
    pub json: String,
    pub exit: Exit,
    /// Each with the cause and the verdict of its last `cause` record, if it has one.
    pub calls: Vec<Value>,
    /// The last record under each key, without the withdrawn ones.
    pub findings: Vec<Value>,
    pub summary: Value,
}

impl Report {
    /// Also checks what holds for every run: the framing records, unique keys and a true summary.
    #[track_caller]
    pub fn parse(json: String, exit: Exit) -> Self {
        let records: Vec<Value> = json.lines().map(|line| serde_json::from_str(line).expect(line)).collect();
        let [start, .., summary] = records.as_slice() else { panic!("too few records:\n{json}") };
        let of_type = |name: &'static str| records.iter().filter(move |record| record["type"] == name);
        let last: BTreeMap<_, _> =
            of_type("finding").map(|found| (found["key"].to_string(), found)).collect();
        let causes: BTreeMap<_, _> = of_type("cause").map(|cause| (text(cause, "call"), cause)).collect();
        let revised = |call: &Value| {
            let mut call = call.clone();
            if let Some(cause) = causes.get(text(&call, "key")) {
                for field in ["cause_trace_id", "cause_link", "verdict"] {
                    call[field] = cause[field].clone();
                }
            }
            call
        };
        let report = Self {
            calls: of_type("call").map(revised).collect(),
            findings: last.into_values().filter(|found| found["level"] != "withdrawn").cloned().collect(),
            summary: summary.clone(),
            json,
            exit,
        };

        report.check(
            "the first and last record",
            [text(start, "type"), text(summary, "type")],
            ["start", "summary"],
        );
        let keys: BTreeSet<_> = report.calls.iter().map(|call| call["key"].to_string()).collect();
        report.check("distinct call keys", keys.len(), report.calls.len());
        report.check("calls in the summary", &summary["calls"], &report.calls.len().into());
        for level in ["confirmed", "suspected", "notice"] {
            let count = report.findings.iter().filter(|found| found["level"] == level).count();
            report.check(&format!("{level} in the summary"), &summary["findings"][level], &count.into());
        }
        for verdict in ["right", "wrong", "not_judged"] {
            let count = report.calls.iter().filter(|call| call["verdict"] == verdict).count();
            report.check(&format!("{verdict} in the summary"), &summary[verdict], &count.into());
        }
        report
    }

    #[track_caller]
    pub fn has_full_coverage(&self) -> &Self {
        for counter in ["lost_bytes", "unreadable_streams"] {
            self.check(counter, &self.summary[counter], &0.into());
        }
        self.check("skipped probes", self.summary["gaps"].get("probe_skipped"), None);
        self
    }

    /// The number of calls of each method is exactly this.
    #[track_caller]
    pub fn has_calls(&self, expected: &[(&str, usize)]) -> &Self {
        self.has_calls_by("method", expected)
    }

    /// The calls that have this text field are spread over its values exactly so.
    #[track_caller]
    pub fn has_calls_by(&self, field: &str, expected: &[(&str, usize)]) -> &Self {
        let mut counts = BTreeMap::new();
        for value in self.calls.iter().filter_map(|call| call[field].as_str()) {
            *counts.entry(value).or_default() += 1;
        }
        self.check(&format!("calls by {field}"), counts, expected.iter().copied().collect());
        self
    }

    /// Every call has this value in the field, where `Value::Null` stands for its absence.
    #[track_caller]
    pub fn every_call_has(&self, field: &str, expected: impl Into<Value>) -> &Self {
        let values: BTreeSet<_> = self.calls.iter().map(|call| call[field].to_string()).collect();
        self.check(&format!("every call's {field}"), values, [expected.into().to_string()].into());
        self
    }

    /// The confirmed and suspected findings are exactly these: rule, level and count.
    #[track_caller]
    pub fn has_findings(&self, expected: &[(&str, &str, u64)]) -> &Self {
        let found = self.verdicts().filter(|(_, level, _)| *level != "notice");
        self.check("findings", sorted(found), sorted(expected.iter().copied()));
        self
    }

    /// The notices are exactly these: rule and count.
    #[track_caller]
    pub fn has_notices(&self, expected: &[(&str, u64)]) -> &Self {
        let found = self.verdicts().filter(|(_, level, _)| *level == "notice");
        self.check(
            "notices",
            sorted(found.map(|(rule, _, count)| (rule, count))),
            sorted(expected.iter().copied()),
        );
        self
    }

    /// There is this one finding, and no notice.
    #[track_caller]
    pub fn has_only(&self, rule: &str, level: &str, count: u64) -> &Self {
        self.has_findings(&[(rule, level, count)]).has_notices(&[])
    }

    /// There is no finding and no notice.
    #[track_caller]
    pub fn is_quiet(&self) -> &Self {
        self.has_findings(&[]).has_notices(&[])
    }

    fn verdicts(&self) -> impl Iterator<Item = (&str, &str, u64)> {
        let count = |found: &Value| found["count"].as_u64().expect("a finding has a count");
        self.findings.iter().map(move |found| (text(found, "rule"), text(found, "level"), count(found)))
    }

    /// `assert_eq!` that shows the whole run when it fails.
    #[track_caller]
    pub fn check<T: PartialEq + Debug>(&self, what: &str, seen: T, expected: T) {
        let (json, stderr) = (&self.json, &self.exit.stderr);
        assert!(seen == expected, "{what}\n    seen: {seen:?}\nexpected: {expected:?}\n\n{json}\n{stderr}");
    }
}

fn text<'a>(record: &'a Value, field: &str) -> &'a str {
    record[field].as_str().unwrap_or_else(|| panic!("no text `{field}` in {record}"))
}

fn sorted<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut items: Vec<_> = items.collect();
    items.sort();
    items
}
