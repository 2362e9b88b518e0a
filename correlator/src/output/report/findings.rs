//! The findings that the report holds, each at its latest revision, and the calls that they name.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use serde_json::{Value, json};

use super::calls::traceparent;
use crate::output::json::FindingLine;
use crate::output::wording;
use correlator_engine::{
    record::{Finding, Level},
    wire::{CallId, Time},
};

/// The gravest and earliest are kept. The summary counts them all.
pub const MAX_FINDINGS: usize = 1000;
/// A picture also draws on this many calls before and after each one that is named.
const NEIGHBOURS: u64 = 12;

type Rank = (Reverse<Level>, Time, String);

#[derive(Default)]
pub struct Findings {
    ranked: BTreeMap<Rank, Finding>,
    ranks: ahash::HashMap<String, Rank>,
    /// Each with the key of a finding that names it.
    named: BTreeSet<(CallId, String)>,
}

impl Findings {
    pub fn revise(&mut self, finding: &Finding) {
        self.remove(&finding.key);
        if finding.level == Level::Withdrawn {
            return;
        }
        let rank = (Reverse(finding.level), finding.time, finding.key.clone());
        self.named.extend(named_by(finding).map(|call| (call, finding.key.clone())));
        self.ranks.insert(finding.key.clone(), rank.clone());
        self.ranked.insert(rank, finding.clone());
        if self.ranked.len() > MAX_FINDINGS
            && let Some((.., least)) = self.ranked.keys().next_back()
        {
            self.remove(&least.clone());
        }
    }

    pub fn is_about(&self, CallId(call): CallId) -> bool {
        let mut from = self.named.range((CallId(call.saturating_sub(NEIGHBOURS)), String::new())..);
        from.next().is_some_and(|(named, _)| named.0 <= call + NEIGHBOURS)
    }

    pub fn entries(&self) -> Value {
        let entry = |finding: &Finding| {
            let parents =
                finding.intended_parents.iter().map(|&(call, parent)| (call.0, traceparent(parent)));
            json!({
                "parents": parents.collect::<Vec<_>>(),
                "chain": finding.chain.as_deref(),
                "line": FindingLine::from(finding),
                "lifecycle": finding.lifecycle.as_ref().map(wording::lifecycle),
                "traceparent": finding.context.as_ref().map(|context| context.traceparent()),
                "intended": finding.intended.map(traceparent),
                "cited": cited(finding).map(|(label, call)| (label, call.0)).collect::<Vec<_>>(),
            })
        };
        self.ranked.values().map(entry).collect()
    }

    /// What `explain` says of each rule that has a finding.
    pub fn rules(&self) -> Value {
        let rules: BTreeSet<_> = self.ranked.values().map(|finding| finding.rule).collect();
        let texts = rules
            .into_iter()
            .map(|rule| (rule.name(), json!({ "unit": rule.unit(), "sections": rule.text().sections() })));
        texts.collect()
    }

    fn remove(&mut self, key: &str) {
        let Some(finding) = self.ranks.remove(key).and_then(|rank| self.ranked.remove(&rank)) else { return };
        for call in named_by(&finding) {
            self.named.remove(&(call, finding.key.clone()));
        }
    }
}

fn named_by(finding: &Finding) -> impl Iterator<Item = CallId> {
    finding.calls.iter().copied().chain(cited(finding).map(|(_, call)| call))
}

/// The calls that the evidence names, each with its label.
fn cited(finding: &Finding) -> impl Iterator<Item = (&'static str, CallId)> {
    finding.evidence.iter().filter_map(|evidence| Some((wording::label(evidence.label), evidence.call()?)))
}
