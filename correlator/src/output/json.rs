//! JSON Lines. The names are the contract with users: see `docs/interface.md`.

use std::io::{self, Write};

use serde::Serialize;
use serde_with::skip_serializing_none;

use super::{
    json_call::CallWriter,
    json_value::write_value,
    spool::{Priority, Spool},
};
use correlator_engine::{
    record::{Evidence, Finding, Level, Record, Rule, Summary},
    wire::{CallId, Gap, Pid, Time, TraceId},
};

const SCHEMA: u32 = 1;

pub struct JsonLines {
    name: String,
    spool: Spool,
    calls: CallWriter,
}

impl JsonLines {
    pub fn start(name: String, sink: impl Write + Send + 'static, host: &str) -> io::Result<Self> {
        let mut spool = Spool::start("json", sink)?;
        let start = Line::Start { schema: SCHEMA, version: env!("CARGO_PKG_VERSION"), host };
        spool.push(Priority::Finding, |out| start.write(out));
        spool.flush();
        Ok(Self { name, spool, calls: CallWriter::default() })
    }

    pub fn record(&mut self, record: &Record) {
        match record {
            Record::Call(call) => self.spool.push(Priority::Bulk, |out| self.calls.write(out, call)),
            Record::Gap(gap) => self.spool.push(Priority::Bulk, |out| Line::Gap(gap).write(out)),
            Record::Finding(finding) => {
                self.spool.push(Priority::Finding, |out| Line::Finding(finding.into()).write(out));
            }
        }
    }

    /// Returns a warning when writing first fails.
    pub fn flush(&mut self) -> Option<String> {
        self.spool.flush();
        self.spool.new_error().map(|error| format!("cannot write to {}: {error}", self.name))
    }

    pub fn await_room(&self) {
        self.spool.await_room();
    }

    pub fn dropped(&self) -> u64 {
        self.spool.dropped()
    }

    /// Returns what was lost, if anything.
    pub fn finish(mut self, summary: &Summary) -> Option<String> {
        self.spool.push(Priority::Closing, |out| Line::Summary(summary).write(out));
        let loss = self.spool.finish()?;
        Some(format!("{} lacks up to {} records: {}", self.name, loss.records, loss.cause))
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Line<'a> {
    Start { schema: u32, version: &'a str, host: &'a str },
    Finding(FindingLine<'a>),
    Gap(&'a Gap),
    Summary(&'a Summary),
}

impl Line<'_> {
    fn write(&self, out: &mut Vec<u8>) {
        write_value(out, self);
        out.push(b'\n');
    }
}

#[skip_serializing_none]
#[derive(Serialize)]
pub struct FindingLine<'a> {
    key: &'a str,
    rule: Rule,
    level: Level,
    count: u64,
    message: &'a str,
    fix: &'a str,
    time: Time,
    trace_id: Option<TraceId>,
    intended_trace_id: Option<TraceId>,
    pid: Option<Pid>,
    program: Option<&'a str>,
    #[serde(flatten)]
    place: Option<&'a correlator_engine::wire::Place>,
    calls: &'a [CallId],
    evidence: &'a [Evidence],
}

impl<'a> From<&'a Finding> for FindingLine<'a> {
    fn from(finding: &'a Finding) -> Self {
        Self {
            key: &finding.key,
            rule: finding.rule,
            level: finding.level,
            count: finding.count,
            message: &finding.message,
            fix: finding.rule.text().help,
            time: finding.time,
            trace_id: finding.context.as_ref().and_then(|context| context.trace()),
            intended_trace_id: finding.intended.map(|parent| parent.trace),
            pid: finding.pid,
            program: finding.program.as_deref(),
            place: finding.place.as_deref(),
            calls: &finding.calls,
            evidence: &finding.evidence,
        }
    }
}
