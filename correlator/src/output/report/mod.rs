//! The HTML report: one file that holds its data, and the script that draws it.
//!
//! The page is written at the start and its data at the end, so the file of a run that was killed
//! says so when it is opened.

mod calls;
mod findings;
mod script_json;
#[cfg(test)]
mod tests;

use std::io::{self, BufWriter, Write};

use anyhow::{Context, Result};
use calls::Calls;
use findings::Findings;
use script_json::write_json;
use serde_json::{Value, json};

use super::{defects::News, documents::Outcome};
use correlator_engine::{
    record::{Finding, Record},
    wire::Gap,
};

/// The first ones are listed. The summary counts them all.
const MAX_GAPS: usize = 200;

const PAGE: &str = concat!(
    include_str!("page/head.html"),
    "<style>\n",
    include_str!("page/style.css"),
    "</style>\n<script type=\"module\">\n",
    include_str!("page/elements.js"),
    include_str!("page/run.js"),
    include_str!("page/story.js"),
    include_str!("page/timeline.js"),
    include_str!("page/chain.js"),
    include_str!("page/trees.js"),
    include_str!("page/view.js"),
    include_str!("page/advice.js"),
    include_str!("page/findings.js"),
    include_str!("page/filter.js"),
    include_str!("page/calls.js"),
    include_str!("page/main.js"),
    "</script>\n<noscript>This report needs JavaScript. It uses no network.</noscript>\n",
);

pub struct Report {
    name: String,
    sink: Box<dyn Write>,
    calls: Calls,
    findings: Findings,
    gaps: Vec<Gap>,
}

impl Report {
    pub fn start(name: String, mut sink: impl Write + 'static, call_bytes: usize) -> Result<Self> {
        sink.write_all(PAGE.as_bytes()).with_context(|| format!("cannot write to {name}"))?;
        let (calls, findings) = (Calls::new(call_bytes), Findings::default());
        Ok(Self { name, sink: Box::new(sink), calls, findings, gaps: Vec::new() })
    }

    pub fn record(&mut self, record: &Record) {
        match record {
            Record::Call(call) => self.calls.add(call, |key| self.findings.is_about(key)),
            Record::Gap(gap) if self.gaps.len() < MAX_GAPS => self.gaps.push(gap.to_owned()),
            Record::Cause(revised) => self.calls.revise(&revised.call),
            Record::Gap(_) | Record::Finding(_) => {}
        }
    }

    pub fn finding(&mut self, finding: &Finding, news: News) {
        self.findings.revise(finding, news);
    }

    /// Gives the file's name.
    pub fn finish(mut self, host: &str, outcome: &Outcome) -> Result<String> {
        self.write_data(host, outcome).with_context(|| format!("the report {} is incomplete", self.name))?;
        Ok(self.name)
    }

    fn write_data(
        &mut self,
        host: &str,
        &Outcome { summary, defects, counts, .. }: &Outcome,
    ) -> io::Result<()> {
        let mut totals = json!(summary);
        totals["fingerprints"] = json!(counts);
        let reasons = summary.gaps.iter().map(
            |(reason, count)| json!({ "reason": reason, "description": reason.describe(), "count": count }),
        );
        let run = json!({
            "version": env!("CARGO_PKG_VERSION"),
            "host": host,
            "summary": totals,
            "has_wire": !summary.has_no_wire,
            "is_silent": summary.is_silent(),
            "defects": self.findings.entries(defects),
            "fingerprints": self.findings.fingerprints,
            "has_all_fingerprints": self.findings.has_all_fingerprints(),
            "rules": findings::rules(defects),
            "gap_reasons": reasons.collect::<Value>(),
            "gaps": self.gaps,
        });
        let mut out = BufWriter::new(&mut self.sink);
        out.write_all(b"<script type=\"application/json\" id=\"data\">{\"run\":")?;
        write_json(&mut out, &run)?;
        out.write_all(b",\n\"calls\":[")?;
        for (index, row) in self.calls.rows().enumerate() {
            out.write_all(if index == 0 { b"\n" } else { b",\n" })?;
            out.write_all(row)?;
        }
        out.write_all(b"]}</script>\n")?;
        out.flush()
    }
}
