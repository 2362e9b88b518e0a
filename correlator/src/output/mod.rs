//! Where records go. No output can hold up capture: each has a bounded queue and a thread.

pub mod export;
mod json;
pub mod listener;
pub mod otlp;
mod report;
mod spool;
pub mod terminal;

use std::io::Write;

use anyhow::Result;
use json::JsonLines;
use otlp::Otlp;
pub use otlp::Spans;
use report::Report;
use terminal::{Notices, Terminal};

use crate::record::{Record, Summary};

pub struct Outputs {
    terminal: Terminal,
    json: Option<JsonLines>,
    otlp: Option<Otlp>,
    report: Option<Report>,
    host: String,
}

impl Outputs {
    pub fn new(notices: Notices) -> Result<Self> {
        let host = nix::unistd::gethostname()?.to_string_lossy().into_owned();
        Ok(Self { terminal: Terminal::new(notices)?, json: None, otlp: None, report: None, host })
    }

    /// Writes the `start` record at once, so call it when the probes are live.
    pub fn add_json(&mut self, name: String, sink: impl Write + Send + 'static) -> Result<()> {
        self.json = Some(JsonLines::start(name, sink, &self.host)?);
        Ok(())
    }

    pub fn add_otlp(&mut self, config: export::Config, spans: Spans) -> Result<()> {
        self.otlp = Some(Otlp::start(config, spans, &self.host)?);
        Ok(())
    }

    /// The report holds `call_bytes` of the latest calls.
    pub fn add_report(&mut self, name: String, sink: impl Write + 'static, call_bytes: usize) -> Result<()> {
        self.report = Some(Report::start(name, sink, call_bytes)?);
        Ok(())
    }

    pub fn say(&mut self, text: &str) {
        self.terminal.say(text);
    }

    pub fn record(&mut self, record: &Record) {
        self.terminal.record(record);
        if let Some(json) = &mut self.json {
            json.record(record);
        }
        if let Some(otlp) = &self.otlp {
            otlp.record(record);
        }
        if let Some(report) = &mut self.report {
            report.record(record);
        }
    }

    pub fn flush(&mut self) {
        if let Some(trouble) = self.json.as_mut().and_then(JsonLines::flush) {
            self.terminal.warn(&trouble);
        }
        self.terminal.flush();
    }

    /// Returns whether the files that were asked for are whole. A collector's outage is only reported.
    pub fn finish(mut self, summary: &Summary) -> bool {
        self.terminal.summary(summary);
        self.terminal.flush();
        let json_loss = self.json.and_then(|json| json.finish(summary));
        let report = self.report.map(|report| report.finish(&self.host, summary));
        if let Some(Ok(name)) = &report {
            self.terminal.say(&format!("the report is in {name}"));
        }
        let report_loss = report.and_then(Result::err).map(|error| format!("{error:#}"));
        for loss in json_loss.iter().chain(&report_loss).chain(&self.otlp.and_then(Otlp::finish)) {
            self.terminal.warn(loss);
        }
        self.terminal.finish();
        json_loss.is_none() && report_loss.is_none()
    }
}
