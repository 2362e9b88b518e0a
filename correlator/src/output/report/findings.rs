//! The defects that the report holds, and the calls that they name.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use compact_str::CompactString;
use serde::Serialize;
use serde_json::{Value, json};

use super::calls::traceparent;
use crate::output::{
    advice::examples,
    defects::{Defect, News},
    json::FindingLine,
    wording,
};
use correlator_engine::{
    record::{Finding, Fingerprint, Level, Revision},
    wire::{CallId, Language},
};

/// The gravest and largest are kept. The summary counts them all.
pub const MAX_DEFECTS: usize = 1000;
/// A defect has one such finding for each level that it reaches.
const MAX_PICTURED: usize = 4 * MAX_DEFECTS;
/// More than a report of the default size has calls. The earliest give way.
const MAX_LISTED: usize = 1 << 19;
pub const MAX_KEYS: usize = 100_000;
/// A picture also draws on this many calls before and after each one that is named.
const NEIGHBOURS: u64 = 12;

#[derive(Default)]
pub struct Findings {
    /// The keys of those that may come to speak for their defects, and the calls that they name.
    pictured: ahash::HashSet<String>,
    named: BTreeSet<CallId>,
    listed: BTreeSet<(CallId, Fingerprint)>,
    /// By key, of the findings that stand.
    pub fingerprints: BTreeMap<String, Fingerprint>,
    /// The keys that give way first, as their calls do: those of closed findings, the oldest in front.
    closed: VecDeque<Box<str>>,
    lacks_fingerprints: bool,
}

/// `Defect` in `page/types.d.ts`.
#[derive(Serialize)]
pub struct Entry<'a> {
    fingerprint: Fingerprint,
    level: Level,
    count: u64,
    occurrences: u64,
    is_known: bool,
    tests: &'a [CompactString],
    calls: Vec<u64>,
    sample: Value,
}

impl Findings {
    pub fn revise(&mut self, finding: &Finding, news: News) {
        if news.is_first && self.pictured.len() < MAX_PICTURED {
            self.pictured.insert(finding.key.clone());
        }
        if self.pictured.contains(&finding.key) && self.named.len() < MAX_LISTED {
            self.named.extend(finding.calls.iter().copied().chain(cited(finding).map(|(_, call)| call)));
        }
        let fingerprint = finding.identity.fingerprint;
        self.fingerprints.remove(&finding.key);
        if finding.level == Level::Withdrawn {
            return;
        }
        if self.fingerprints.len() >= MAX_KEYS {
            self.lacks_fingerprints = true;
            let Some(oldest) = self.closed.pop_front() else { return };
            self.fingerprints.remove(&*oldest);
        }
        self.fingerprints.insert(finding.key.clone(), fingerprint);
        if finding.revision != Revision::Last {
            return;
        }
        if !self.pictured.contains(&finding.key) {
            self.closed.push_back(finding.key.as_str().into());
        }
        self.listed.extend(finding.calls.iter().chain(&finding.all_calls).map(|&call| (call, fingerprint)));
        while self.listed.len() > MAX_LISTED {
            self.listed.pop_first();
        }
    }

    pub fn has_all_fingerprints(&self) -> bool {
        !self.lacks_fingerprints
    }

    /// The report no longer holds the calls before this one, unless a picture needs them.
    pub fn forget_before(&mut self, oldest: CallId) {
        let mut listed = std::mem::take(&mut self.listed);
        listed.retain(|&(call, _)| call >= oldest || self.is_about(call));
        self.listed = listed;
    }

    pub fn is_about(&self, CallId(call): CallId) -> bool {
        self.named.range(CallId(call.saturating_sub(NEIGHBOURS))..=CallId(call + NEIGHBOURS)).next().is_some()
    }

    pub fn entries<'a>(&self, defects: &'a [Defect]) -> Vec<Entry<'a>> {
        let mut calls = BTreeMap::<_, Vec<_>>::new();
        self.listed.iter().for_each(|(call, fingerprint)| calls.entry(fingerprint).or_default().push(call.0));
        let entry = |defect: &'a Defect| {
            let &Defect { ref sample, count, occurrences, ref tests, is_known, .. } = defect;
            let (fingerprint, level) = (sample.identity.fingerprint, sample.level);
            let mut calls = calls.remove(&fingerprint).unwrap_or_default();
            // One that is still open has not listed its calls.
            let unlisted = |&&call: &&CallId| !self.listed.contains(&(call, fingerprint));
            calls.extend(sample.calls.iter().filter(unlisted).map(|call| call.0));
            Entry {
                fingerprint,
                level,
                count,
                occurrences,
                is_known,
                tests,
                calls,
                sample: sample_entry(sample),
            }
        };
        defects.iter().take(MAX_DEFECTS).map(entry).collect()
    }
}

/// What `explain` says of each rule that has a finding.
pub fn rules(defects: &[Defect]) -> Value {
    let rules: BTreeSet<_> = defects.iter().map(|defect| defect.sample.rule).collect();
    let texts = rules.into_iter().map(|rule| {
        let examples =
            BTreeMap::from([Language::Python, Language::Node].map(|it| (it.name(), examples::of(rule, it))));
        (
            rule.name(),
            json!({ "unit": rule.unit(), "sections": rule.text().sections(), "examples": examples }),
        )
    });
    texts.collect()
}

fn sample_entry(finding: &Finding) -> Value {
    let parents = finding.intended_parents.iter().map(|&(call, parent)| (call.0, traceparent(parent)));
    json!({
        "parents": parents.collect::<Vec<_>>(),
        "chain": finding.chain.as_deref(),
        "line": FindingLine::from(finding),
        "lifecycle": finding.lifecycle.as_ref().map(wording::lifecycle),
        "traceparent": finding.context.as_ref().map(|context| context.traceparent()),
        "intended": finding.intended.map(traceparent),
        "cited": cited(finding).map(|(label, call)| (label, call.0)).collect::<Vec<_>>(),
    })
}

/// The calls that the evidence names, each with its label.
fn cited(finding: &Finding) -> impl Iterator<Item = (&'static str, CallId)> {
    finding.evidence.iter().filter_map(|evidence| Some((wording::label(evidence.label), evidence.call()?)))
}
