//! JSON Lines. The names are the contract with users: see `docs/interface.md`.

use std::{
    collections::BTreeMap,
    fs::File,
    io,
    time::{Duration, Instant},
};

use compact_str::CompactString;
use serde::Serialize;
use serde_with::skip_serializing_none;

use super::{
    advice::Advice,
    file_sink::{Reopening, Succession, file_sink, is_regular},
    json_call::{CallWriter, write_cause},
    json_value::write_value,
    spool::{Priority, Spool},
    wording,
};
use correlator_engine::{
    record::{Finding, Fingerprint, Level, LevelCounts, Record, Revision, Rule, Summary},
    wire::{CallId, Gap, Language, Pid, Time, TraceId},
};

const SCHEMA: u32 = 1;
/// Most of the cost of a small write is fixed, so the calls for a regular file are gathered for this long, or up to
/// this size. A pipe has a reader that waits for them.
const FILE_DELAY: Duration = Duration::from_millis(200);
const FILE_BATCH_BYTES: usize = 1 << 20;

pub struct JsonLines {
    name: String,
    spool: Spool,
    reopening: Reopening,
    calls: CallWriter,
    delay: Duration,
    /// `None` if the next `flush` writes, whenever it comes.
    next_write: Option<Instant>,
}

impl JsonLines {
    pub fn start(name: String, file: File, succession: Option<Succession>, host: &str) -> io::Result<Self> {
        let is_regular = is_regular(&file);
        let (sink, reopening) = file_sink(file, succession, None);
        let mut spool = Spool::start("json", sink)?;
        let mut delay = Duration::ZERO;
        if is_regular {
            (delay, spool.batch_bytes) = (FILE_DELAY, FILE_BATCH_BYTES);
        }
        let start = Line::Start { schema: SCHEMA, version: env!("CARGO_PKG_VERSION"), host };
        spool.push(Priority::Finding, |out| start.write(out));
        spool.flush();
        Ok(Self { name, spool, reopening, calls: CallWriter::default(), delay, next_write: None })
    }

    pub fn record(&mut self, record: &Record) {
        if !matches!(record, Record::Call(_) | Record::Cause(_)) {
            self.next_write = None;
        }
        match record {
            Record::Call(call) => self.spool.push(Priority::Bulk, |out| self.calls.write(out, call)),
            Record::Cause(revised) if revised.is_only_level => {}
            Record::Cause(revised) => self.spool.push(Priority::Bulk, |out| write_cause(out, &revised.call)),
            Record::Gap(gap) => self.spool.push(Priority::Bulk, |out| Line::Gap(gap).write(out)),
            Record::Finding(finding) if finding.revision == Revision::Update => {}
            Record::Finding(finding) => {
                self.spool.push(Priority::Finding, |out| Line::Finding(&finding.as_ref().into()).write(out));
            }
        }
    }

    /// Calls alone may wait for a later flush. Returns a warning when writing begins to fail.
    pub fn flush(&mut self, now: Instant) -> Option<String> {
        if self.next_write.is_none_or(|time| time <= now) {
            self.next_write = Some(now + self.delay);
            self.spool.flush();
        }
        self.spool.new_error().map(|error| format!("cannot write to {}: {error}", self.name))
    }

    pub fn reopen(&mut self) {
        self.reopening.ask();
        self.spool.nudge();
    }

    pub fn await_room(&self) {
        self.spool.await_room();
    }

    pub fn dropped(&self) -> u64 {
        self.spool.dropped()
    }

    /// Returns what was lost, if anything.
    pub fn finish(mut self, summary: &Summary, fingerprints: LevelCounts) -> Option<String> {
        self.spool.push(Priority::Closing, |out| Line::Summary { summary, fingerprints }.write(out));
        let loss = self.spool.finish()?;
        Some(format!("{} lacks up to {} records: {}", self.name, loss.records, loss.cause))
    }
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Line<'a> {
    Start {
        schema: u32,
        version: &'a str,
        host: &'a str,
    },
    Finding(&'a FindingLine<'a>),
    Gap(&'a Gap),
    Summary {
        #[serde(flatten)]
        summary: &'a Summary,
        fingerprints: LevelCounts,
    },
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
    fingerprint: Fingerprint,
    rule: Rule,
    level: Level,
    count: u64,
    message: String,
    #[serde(flatten)]
    advice: Advice,
    time: Time,
    trace_id: Option<TraceId>,
    intended_trace_id: Option<TraceId>,
    host: Option<&'a str>,
    pid: Option<Pid>,
    program: Option<&'a str>,
    service: Option<&'a str>,
    server_service: Option<&'a str>,
    language: Option<Language>,
    libraries: Option<&'a BTreeMap<CompactString, CompactString>>,
    test: Option<&'a str>,
    #[serde(flatten)]
    place: Option<&'a correlator_engine::wire::Place>,
    calls: &'a [CallId],
    evidence: Vec<EvidenceLine>,
}

#[derive(Serialize)]
struct EvidenceLine {
    label: &'static str,
    text: String,
}

impl<'a> From<&'a Finding> for FindingLine<'a> {
    fn from(finding: &'a Finding) -> Self {
        let identity = &finding.identity;
        Self {
            key: &finding.key,
            fingerprint: identity.fingerprint,
            rule: finding.rule,
            level: finding.level,
            count: finding.count,
            message: wording::text(&finding.message),
            advice: Advice::on(finding),
            time: finding.time,
            trace_id: finding.context.as_ref().and_then(|context| context.trace()),
            intended_trace_id: finding.intended.map(|parent| parent.trace),
            host: finding.host.as_deref(),
            pid: finding.pid,
            program: finding.program.as_deref(),
            service: identity.service.as_deref(),
            server_service: identity.server().map(|it| it.as_str()),
            language: identity.software.language,
            libraries: Some(&identity.software.libraries).filter(|libraries| !libraries.is_empty()),
            test: finding.tests.first().map(CompactString::as_str),
            place: finding.place.as_deref(),
            calls: &finding.calls,
            evidence: wording::evidence(finding).map(|(label, text)| EvidenceLine { label, text }).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::fd::OwnedFd;

    use nix::sys::memfd::{MFdFlags, memfd_create};

    use super::*;
    use correlator_engine::scenario::{Ask, Scenario, context};

    #[test]
    fn only_the_calls_for_a_regular_file_wait_and_only_for_the_delay() {
        let scenario = Scenario::new();
        let tools = scenario.process("agent").stdio(&scenario.process("tools"));
        [Ask::initialize(), Ask::tool("add")].into_iter().for_each(|ask| tools.call(ask.meta(context(1, 1))));
        let records = scenario.finish().records;
        let call = records.iter().find(|record| matches!(record, Record::Call(_))).unwrap();
        let finding = records.iter().find(|record| matches!(record, Record::Finding(_))).unwrap();

        let (_reader, pipe) = io::pipe().unwrap();
        let regular = memfd_create("json", MFdFlags::MFD_CLOEXEC).unwrap();
        for (file, expected) in [(regular, [0, 1, 2, 0, 1, 0]), (OwnedFd::from(pipe), [0; 6])] {
            let (mut json, start) =
                (JsonLines::start("test".into(), file.into(), None, "host").unwrap(), Instant::now());
            let steps = [(call, 0), (call, 25), (call, 199), (call, 200), (call, 225), (finding, 250)];
            let waiting = steps.map(|(record, milliseconds)| {
                json.record(record);
                json.flush(start + Duration::from_millis(milliseconds));
                json.spool.unflushed_records()
            });
            assert_eq!(waiting, expected);
            assert_eq!(json.finish(&Summary::default(), LevelCounts::default()), None);
        }
    }
}
