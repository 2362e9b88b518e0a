//! JSON Lines. The names are the contract with users: see `docs/interface.md`.

use std::io::{self, Write};

use serde::Serialize;
use serde_with::skip_serializing_none;

use super::spool::{Priority, Spool};
use correlator_engine::{
    record::{Call, Evidence, Finding, Level, Record, Rule, Summary},
    wire::{CallId, Direction, Gap, Outcome, Pid, Protocol, RpcId, SessionId, Time, TraceId, Transport},
};

const SCHEMA: u32 = 1;

pub struct JsonLines {
    name: String,
    spool: Spool,
}

impl JsonLines {
    pub fn start(name: String, sink: impl Write + Send + 'static, host: &str) -> io::Result<Self> {
        let mut spool = Spool::start("json", sink)?;
        let start = Line::Start { schema: SCHEMA, version: env!("CARGO_PKG_VERSION"), host };
        spool.push(Priority::Finding, |out| start.write(out));
        spool.flush();
        Ok(Self { name, spool })
    }

    pub fn record(&mut self, record: &Record) {
        let priority = if let Record::Finding(_) = record { Priority::Finding } else { Priority::Bulk };
        self.spool.push(priority, |out| Line::from(record).write(out));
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
pub enum Line<'a> {
    Start { schema: u32, version: &'a str, host: &'a str },
    Call(CallLine<'a>),
    Finding(FindingLine<'a>),
    Gap(&'a Gap),
    Summary(&'a Summary),
}

impl Line<'_> {
    fn write(&self, out: &mut Vec<u8>) {
        let mut serializer = serde_json::Serializer::with_formatter(&mut *out, TerminalSafe);
        self.serialize(&mut serializer).expect("records are plain data, and memory takes every write");
        out.push(b'\n');
    }
}

impl<'a> From<&'a Record> for Line<'a> {
    fn from(record: &'a Record) -> Self {
        match record {
            Record::Call(call) => Self::Call(call.into()),
            Record::Finding(finding) => Self::Finding(finding.into()),
            Record::Gap(gap) => Self::Gap(gap),
        }
    }
}

#[skip_serializing_none]
#[derive(Serialize)]
pub struct CallLine<'a> {
    key: CallId,
    direction: Direction,
    protocol: Protocol,
    method: &'a str,
    tool: Option<&'a str>,
    id: Option<&'a RpcId>,
    message_id: Option<&'a str>,
    task_id: Option<&'a str>,
    session: Option<SessionId>,
    transport: Transport,
    tls: bool,
    client_pid: Option<Pid>,
    server_pid: Option<Pid>,
    client_program: Option<&'a str>,
    server_program: Option<&'a str>,
    traceparent: Option<&'a str>,
    tracestate: Option<&'a str>,
    carrier: Option<&'static str>,
    header_traceparent: Option<&'a str>,
    start: Time,
    duration_ms: f64,
    outcome: Outcome,
    suspect: Option<&'a [Rule]>,
}

impl<'a> From<&'a Call> for CallLine<'a> {
    fn from(call: &'a Call) -> Self {
        let request = &call.request;
        let context = request.context();
        Self {
            key: call.key,
            direction: call.direction,
            protocol: call.protocol,
            method: &request.method,
            tool: request.tool.as_deref(),
            id: request.id.as_ref(),
            message_id: request.message_id.as_deref(),
            task_id: call.task_id.as_deref(),
            session: call.session,
            transport: call.transport,
            tls: call.tls,
            client_pid: call.client_pid,
            server_pid: call.server_pid,
            client_program: call.client_program.as_deref(),
            server_program: call.server_program.as_deref(),
            traceparent: context.map(|context| &*context.traceparent),
            tracestate: context.and_then(|context| context.tracestate.as_deref()),
            carrier: context.map(|_| if request.meta.is_some() { "meta" } else { "header" }),
            header_traceparent: request.meta.as_ref().and(request.header.as_ref()).map(|it| &*it.traceparent),
            start: call.start,
            duration_ms: call.duration.as_micros() as f64 / 1000.0,
            outcome: call.outcome,
            suspect: call.suspicion.as_ref().map(|suspicion| &*suspicion.rules),
        }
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

/// JSON leaves the C1 controls unescaped, and terminals obey them.
struct TerminalSafe;

impl serde_json::ser::Formatter for TerminalSafe {
    fn write_string_fragment<W: Write + ?Sized>(&mut self, out: &mut W, fragment: &str) -> io::Result<()> {
        if fragment.is_ascii() {
            return out.write_all(fragment.as_bytes());
        }
        fragment.chars().try_for_each(|c| match c.is_control() {
            true => write!(out, "\\u{:04x}", u32::from(c)),
            false => write!(out, "{c}"),
        })
    }
}
