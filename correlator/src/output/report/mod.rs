//! The HTML report: one file that holds its data, and the script that draws it.
//!
//! The page is written at the start and its data at the end, so the file of a run that was killed says so when it is
//! opened. A service's report is replaced by a whole new one from time to time.

mod calls;
mod edition;
mod findings;
mod script_json;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, VecDeque},
    io::Write,
};

use anyhow::{Context, Result};
use calls::Calls;
use edition::{Edition, PAGE, Publisher};
use findings::{Entry, Findings};
use script_json::write_json;
use serde::Serialize;
use serde_json::{Value, json};

use super::{
    custody::Custody,
    defects::{Defect, News},
};
use correlator_engine::{
    record::{Finding, Fingerprint, LevelCounts, Record, Summary},
    wire::Gap,
};

/// The latest are listed. The summary counts them all.
const MAX_GAPS: usize = 200;

pub struct Report {
    name: String,
    host: String,
    sink: Box<dyn Write>,
    calls: Calls,
    findings: Findings,
    gaps: VecDeque<Gap>,
    publisher: Option<Publisher>,
    /// The summary in the last edition, unless a record has come since.
    published: Option<Value>,
    is_failing: bool,
}

/// `PageData` in `page/types.d.ts`.
#[derive(Serialize)]
struct Run<'a> {
    version: &'a str,
    host: &'a str,
    as_of: Option<String>,
    summary: Value,
    has_wire: bool,
    is_silent: bool,
    defects: Vec<Entry<'a>>,
    fingerprints: &'a BTreeMap<String, Fingerprint>,
    has_all_fingerprints: bool,
    rules: Value,
    gap_reasons: Value,
    gaps: &'a VecDeque<Gap>,
}

impl Report {
    pub fn start(
        name: String,
        host: &str,
        mut sink: impl Write + 'static,
        call_bytes: usize,
    ) -> Result<Self> {
        sink.write_all(PAGE.as_bytes()).with_context(|| format!("cannot write to {name}"))?;
        Ok(Self {
            name,
            host: host.into(),
            sink: Box::new(sink),
            calls: Calls::new(call_bytes),
            findings: Findings::default(),
            gaps: VecDeque::new(),
            publisher: None,
            published: None,
            is_failing: false,
        })
    }

    /// Without this, [`Self::update`] does nothing.
    pub fn keep_current(&mut self, custody: Custody) -> Result<()> {
        self.publisher = Some(Publisher::start(custody)?);
        Ok(())
    }

    pub fn record(&mut self, record: &Record) {
        self.published = None;
        match record {
            Record::Call(call) => self.calls.add(call, |key| self.findings.is_about(key)),
            Record::Gap(gap) => {
                self.gaps.drain(..usize::from(self.gaps.len() >= MAX_GAPS));
                self.gaps.push_back(gap.to_owned());
            }
            Record::Cause(revised) => self.calls.revise(&revised.call),
            Record::Finding(_) => {}
        }
    }

    pub fn finding(&mut self, finding: &Finding, news: News) {
        self.findings.revise(finding, news);
    }

    /// Has a new edition written, if it would differ from the last and that one is done.
    pub fn update(&mut self, summary: &Summary, defects: &[Defect], counts: LevelCounts) {
        if self.publisher.as_ref().is_none_or(Publisher::is_busy) {
            return;
        }
        let totals = Some(json!(summary));
        if self.published != totals {
            self.published = totals;
            self.findings.forget_before(self.calls.oldest());
            let edition = self.edition(summary, defects, counts, Some(jiff::Timestamp::now()));
            if let Some(publisher) = &mut self.publisher {
                publisher.begin(edition);
            }
        }
    }

    /// Returns a warning when editions begin to fail.
    pub fn flush(&mut self) -> Option<String> {
        let result = self.publisher.as_mut()?.result()?;
        let was_failing = std::mem::replace(&mut self.is_failing, result.is_err());
        let error = result.err()?;
        self.published = None;
        (!was_failing).then(|| format!("the report {} is not current: {error}", self.name))
    }

    /// Gives the file's name.
    pub fn finish(mut self, summary: &Summary, defects: &[Defect], counts: LevelCounts) -> Result<String> {
        let last = self.edition(summary, defects, counts, None);
        let written = match self.publisher {
            Some(publisher) => publisher.finish(&last, &mut self.sink),
            None => last.write_data(&mut self.sink),
        };
        written.with_context(|| format!("the report {} is incomplete", self.name))?;
        Ok(self.name)
    }

    /// That of a run which goes on has its time.
    fn edition(
        &self,
        summary: &Summary,
        defects: &[Defect],
        counts: LevelCounts,
        as_of: Option<jiff::Timestamp>,
    ) -> Edition {
        let mut totals = json!(summary);
        totals["fingerprints"] = json!(counts);
        let reasons = summary.gaps.iter().map(
            |(reason, count)| json!({ "reason": reason, "description": reason.describe(), "count": count }),
        );
        let run = Run {
            version: env!("CARGO_PKG_VERSION"),
            host: &self.host,
            as_of: as_of.map(|time| time.strftime("%F %T").to_string()),
            summary: totals,
            has_wire: !summary.has_no_wire,
            is_silent: Summary { findings: counts, ..summary.clone() }.is_silent(),
            defects: self.findings.entries(defects),
            fingerprints: &self.findings.fingerprints,
            has_all_fingerprints: self.findings.has_all_fingerprints(),
            rules: findings::rules(defects),
            gap_reasons: reasons.collect(),
            gaps: &self.gaps,
        };
        let mut text = Vec::new();
        write_json(&mut text, &run).expect("it is plain data, and memory takes every write");
        Edition { run: text, calls: self.calls.rows().cloned().collect() }
    }
}
