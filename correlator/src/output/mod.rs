//! Where records go. No output can hold up capture: each has a bounded queue and a thread.

mod address;
pub mod advice;
mod baseline;
mod blocking;
pub mod custody;
mod defects;
#[cfg(test)]
mod defects_tests;
pub mod documents;
pub mod export;
mod file_sink;
mod json;
mod json_call;
mod json_value;
pub mod listener;
#[cfg(test)]
mod marks_tests;
mod metrics;
pub mod otlp;
#[cfg(test)]
mod otlp_tests;
pub mod pem;
mod recorder;
mod report;
mod spool;
pub mod terminal;
mod unread;
pub mod wording;

use std::{
    fs::File,
    net::TcpListener,
    sync::Arc,
    time::{Duration, Instant},
};

pub use address::{Listen, PortInUse};
use anyhow::Result;
pub use baseline::Baseline;
use custody::Custody;
use defects::{Defect, Defects};
use documents::{Document, Outcome};
pub use file_sink::Succession;
use file_sink::file_sink;
use json::JsonLines;
use metrics::{Counter, Metrics, Snapshot, Status};
use otlp::Otlp;
pub use otlp::Spans;
use recorder::Recorder;
use report::Report;
use terminal::{Notices, Terminal};
use unread::Unread;

use correlator_engine::{
    record::{Finding, LevelCounts, Record, Summary},
    recording::Line,
};

/// Of the status line and the metrics.
const REFRESH: Duration = Duration::from_millis(200);

pub struct Outputs {
    pub unread: Unread,
    /// Of the gate, if that serves TLS.
    pub tls: Arc<listener::TlsCounts>,
    pub custody: Custody,
    pub status: Status,
    terminal: Terminal,
    defects: Defects,
    documents: Vec<Document>,
    json: Option<JsonLines>,
    otlp: Option<Otlp>,
    report: Option<Report>,
    recorder: Option<Recorder>,
    metrics: Option<Metrics>,
    /// Present if the metrics or the status line need it.
    counter: Option<Counter>,
    next_refresh: Instant,
    host: String,
}

impl Outputs {
    pub fn new(notices: Notices) -> Result<Self> {
        Self::of_host(nix::unistd::gethostname()?.to_string_lossy().into_owned(), notices)
    }

    pub fn of_host(host: String, notices: Notices) -> Result<Self> {
        Ok(Self {
            unread: Unread::default(),
            tls: Arc::default(),
            custody: Custody::default(),
            status: Status::default(),
            terminal: Terminal::new(notices)?,
            defects: Defects::default(),
            documents: Vec::new(),
            json: None,
            otlp: None,
            report: None,
            recorder: None,
            metrics: None,
            counter: None,
            next_refresh: Instant::now(),
            host,
        })
    }

    /// Writes the `start` record at once, so call it when the probes are live.
    pub fn add_json(&mut self, name: String, file: File, succession: Option<Succession>) -> Result<()> {
        self.json = Some(JsonLines::start(name, file, succession, &self.host)?);
        Ok(())
    }

    pub fn add_otlp(&mut self, config: export::Config, spans: Spans) -> Result<()> {
        self.otlp = Some(Otlp::start(config, spans, &self.host)?);
        Ok(())
    }

    /// The report holds `call_bytes` of the latest calls.
    pub fn add_report(&mut self, name: String, file: File, call_bytes: usize) -> Result<()> {
        self.report = Some(Report::start(name, &self.host, file_sink(file, None, None).0, call_bytes)?);
        Ok(())
    }

    pub fn keep_report_current(&mut self) -> Result<()> {
        self.report.iter_mut().try_for_each(|report| report.keep_current(self.custody.clone()))
    }

    pub fn add_recorder(&mut self, name: String, file: File, succession: Option<Succession>) -> Result<()> {
        self.recorder = Some(Recorder::start(name, file, succession, &self.host)?);
        Ok(())
    }

    pub fn add_metrics(&mut self, socket: TcpListener) -> Result<()> {
        let address = socket.local_addr()?;
        self.metrics = Some(Metrics::start(socket)?);
        self.counter.get_or_insert_with(Counter::new);
        self.say(&format!("metrics are at http://{address}/metrics"));
        Ok(())
    }

    pub fn add_document(&mut self, document: Document) {
        self.documents.push(document);
    }

    pub fn set_baseline(&mut self, baseline: Option<Baseline>) {
        if baseline.is_some() {
            self.terminal.await_names();
        }
        self.defects.baseline = baseline;
    }

    /// For a run that may last for months.
    pub fn prefer_new_defects(&mut self) {
        self.defects.prefers_new = true;
    }

    pub fn add_call_lines(&mut self) {
        self.terminal.show_calls();
    }

    /// Does nothing unless standard error is a terminal.
    pub fn add_status_line(&mut self) {
        if self.terminal.show_status() {
            self.counter.get_or_insert_with(Counter::new);
        }
    }

    /// Call it at least once a second: it is also the sign of life behind `/healthz`.
    pub fn refresh(&mut self, summary: impl FnOnce() -> Summary) {
        let Some(counter) = &mut self.counter else { return };
        if Instant::now() < self.next_refresh {
            return;
        }
        self.next_refresh = Instant::now() + REFRESH;
        counter.counts.pairs.sweep(Instant::now());
        let summary = summary();
        self.terminal.status(&summary, counter.counts.sessions, self.defects.counts());
        if let Some(metrics) = &self.metrics {
            metrics.publish(Snapshot {
                summary,
                counts: counter.counts.clone(),
                exports: self.otlp.as_ref().map(Otlp::progress).unwrap_or_default(),
                unread: self.unread.counts(),
                tls: Arc::clone(&self.tls),
                json_dropped: self.json.as_ref().map_or(0, JsonLines::dropped),
                recording_dropped: self.recorder.as_ref().map_or(0, Recorder::dropped),
                status: self.status.clone(),
            });
        }
    }

    /// `/readyz` fails from now on.
    pub fn note_stopping(&mut self) {
        self.status.note_stopping();
        self.metrics.iter().for_each(|metrics| metrics.publish_status(&self.status));
    }

    /// Says which defects have grown, and renews the report. Call it once the engine's updates have been recorded.
    pub fn update(&mut self, summary: &Summary) {
        let defects = self.defects.list();
        self.terminal.update(&defects);
        if let Some(report) = &mut self.report {
            report.update(summary, &defects, self.defects.counts());
        }
    }

    /// For files that have been renamed or removed.
    pub fn reopen_files(&mut self) {
        self.json.iter_mut().for_each(JsonLines::reopen);
        self.recorder.iter_mut().for_each(Recorder::reopen);
    }

    pub fn say(&mut self, text: &str) {
        self.terminal.say(text);
    }

    pub fn warn(&mut self, text: &str) {
        self.terminal.warn(text);
    }

    /// Does nothing unless standard error is a terminal.
    pub fn show_progress(&mut self, line: String) {
        self.terminal.progress(line);
    }

    /// Lets the outputs catch up. Only a replay can afford to.
    pub fn await_room(&self) {
        self.terminal.await_room();
        self.json.iter().for_each(JsonLines::await_room);
        self.otlp.iter().for_each(Otlp::await_room);
    }

    pub fn recorded(&mut self, line: &Line) {
        if let Some(recorder) = &mut self.recorder {
            recorder.record(line);
        }
    }

    pub fn join_record(&self, record: &correlator_engine::wire::JoinRecord) {
        self.otlp.iter().for_each(|otlp| otlp.join_record(record));
    }

    pub fn record(&mut self, record: &Record) {
        self.terminal.record(record);
        if let Record::Finding(finding) = record {
            self.finding(finding);
        }
        if let Some(json) = &mut self.json {
            json.record(record);
        }
        if let Some(otlp) = &mut self.otlp {
            otlp.record(record);
        }
        if let Some(report) = &mut self.report {
            report.record(record);
        }
        if let Some(counter) = &mut self.counter {
            counter.record(record);
        }
    }

    pub fn flush(&mut self) {
        self.otlp.iter_mut().for_each(|otlp| otlp.flush(Instant::now()));
        let errors = [
            self.json.as_mut().and_then(|json| json.flush(Instant::now())),
            self.recorder.as_mut().and_then(Recorder::flush),
            self.report.as_mut().and_then(Report::flush),
        ];
        for error in errors.into_iter().flatten() {
            self.terminal.warn(&error);
        }
        self.terminal.flush();
    }

    /// The defects that stand, and how many findings at each level the baseline does not accept.
    pub fn defects(&self) -> (Vec<Defect>, LevelCounts) {
        let (defects, mut new) = (self.defects.list(), self.defects.unlisted);
        defects.iter().filter(|defect| !defect.is_known).for_each(|defect| new.add(defect.sample.level));
        (defects, new)
    }

    pub fn counts(&self) -> LevelCounts {
        self.defects.counts()
    }

    /// Returns whether the files that were asked for are whole. A collector's outage is only reported.
    pub fn finish(mut self, outcome: &Outcome, verdict: Option<&str>) -> bool {
        let &Outcome { summary, defects, counts, .. } = outcome;
        self.terminal.summary(summary, defects, counts);
        let baseline = self.defects.baseline.as_ref().map(|baseline| compare(baseline, defects));
        baseline.as_deref().into_iter().chain(verdict).for_each(|line| self.terminal.say(line));
        self.terminal.flush();
        let mut losses = Vec::from_iter(self.json.and_then(|json| json.finish(summary, counts)));
        losses.extend(self.recorder.and_then(Recorder::finish));
        let report = self.report.map(|report| report.finish(summary, defects, counts));
        let report = report.map(|written| written.map(|name| Some(format!("the report is in {name}"))));
        for written in report.into_iter().chain(self.documents.into_iter().map(|it| it.write(outcome))) {
            match written {
                Ok(remark) => remark.iter().for_each(|remark| self.terminal.say(remark)),
                Err(error) => losses.push(format!("{error:#}")),
            }
        }
        for loss in losses.iter().chain(&self.otlp.and_then(Otlp::finish)) {
            self.terminal.warn(loss);
        }
        self.terminal.finish();
        losses.is_empty()
    }

    fn finding(&mut self, finding: &Finding) {
        let news = self.defects.record(finding);
        self.terminal.finding(finding, news);
        if let Some(otlp) = &mut self.otlp {
            otlp.finding(finding, news);
        }
        if let Some(report) = &mut self.report {
            report.finding(finding, news);
        }
    }
}

fn compare(baseline: &Baseline, defects: &[Defect]) -> String {
    let known = defects.iter().filter(|defect| defect.is_known).count();
    let gone = match baseline.count_unused(defects.iter().map(|defect| &defect.entries)) {
        0 => String::new(),
        gone => format!(", {gone} no longer found; --write-baseline drops those"),
    };
    format!("against the baseline: {} new, {known} known{gone}", defects.len() - known)
}
