//! Each story is played once for each node, with only that node's processes observed.

mod cancels;
mod contexts;
mod exports;

use opentelemetry_proto::tonic::{
    collector::trace::v1::ExportTraceServiceRequest,
    common::v1::{AnyValue, InstrumentationScope, KeyValue, any_value::Value},
    trace::v1::{ResourceSpans, ScopeSpans, Span},
};
use prost::Message;

use crate::{
    engine::Engine,
    record::Level,
    rules::{Options, tests::*},
    wire::{Encoding, JOIN_SCOPE, JoinRecord, Time},
};

const MESSAGE: &str = "6f1c2a9e-0d4b-4c57-9a31-7e5d8b2f4c60";
const NEXT_MESSAGE: &str = "b83e51d7-42a6-4f09-8c1d-5a7f3e9b2d14";
const HOUR: u64 = 3_600_000;
const SECOND: u64 = 1_000_000_000;

/// One node's view of a story.
struct View<'a> {
    scenario: Scenario,
    observed: &'a [&'a str],
}

impl View<'_> {
    fn process(&self, name: &str) -> Process {
        if self.observed.contains(&name) {
            self.scenario.process(name)
        } else {
            self.scenario.unobserved(name)
        }
    }

    fn wait(&self, milliseconds: u64) {
        // In steps, as a node's loop advances.
        for step in (0..milliseconds).step_by(100) {
            self.scenario.wait((milliseconds - step).min(100).saturating_sub(51));
            self.scenario.update_findings();
        }
    }
}

struct Fleet {
    /// What the nodes found by themselves, but for notices.
    local: Vec<String>,
    spans: Vec<Span>,
}

impl Fleet {
    /// Each node's clock is an hour further off than the last one's, ahead or behind.
    fn play(nodes: &[&[&str]], is_ahead: bool, story: &impl Fn(&View)) -> Self {
        let mut fleet = Self { local: Vec::new(), spans: Vec::new() };
        for (number, observed) in (0..).zip(nodes) {
            let view = View { scenario: Scenario::new(), observed };
            view.scenario.start_telling();
            view.scenario.wait(HOUR * if is_ahead { number } else { 9 - number });
            story(&view);
            view.wait(2000);
            fleet.local.extend(view.scenario.finish().faults());
            let records = view.scenario.join_records();
            fleet.spans.extend(records.iter().map(|record| span(record, &format!("node-{number}"))));
        }
        fleet
    }

    fn of(nodes: &[&[&str]], story: impl Fn(&View)) -> Self {
        Self::play(nodes, true, &story)
    }

    fn kinds(&self) -> Vec<&str> {
        self.spans.iter().map(|span| span.name.as_str()).collect()
    }
}

fn span(record: &JoinRecord, host: &str) -> Span {
    let (name, pairs) = record.spell(host);
    let pair = |(key, text): (&str, String)| KeyValue {
        key: key.into(),
        value: Some(AnyValue { value: Some(Value::StringValue(text)) }),
        ..Default::default()
    };
    Span {
        trace_id: record.filed_under.0.into(),
        span_id: fastrand::u64(1..).to_be_bytes().into(),
        name: name.into(),
        start_time_unix_nano: record.time.0,
        attributes: pairs.into_iter().map(pair).collect(),
        ..Default::default()
    }
}

fn scope(name: &str, spans: &[Span]) -> ScopeSpans {
    let scope = Some(InstrumentationScope { name: name.into(), ..Default::default() });
    ScopeSpans { scope, spans: spans.into(), ..Default::default() }
}

fn export(scope_spans: Vec<ScopeSpans>) -> ExportTraceServiceRequest {
    ExportTraceServiceRequest { resource_spans: vec![ResourceSpans { scope_spans, ..Default::default() }] }
}

/// Gives one gate each span in an export of its own, so many seconds apart.
fn gate_with<'a>(options: Options, spans: impl IntoIterator<Item = &'a Span>, apart: u64) -> Verdict {
    let (mut engine, mut now) = (Engine::new(options), Time(SECOND));
    for span in spans {
        let body = export(vec![scope(JOIN_SCOPE, std::slice::from_ref(span))]).encode_to_vec();
        engine.screen(&body, Encoding::Protobuf, now).unwrap();
        now.0 += apart * SECOND;
        engine.advance(now);
    }
    engine.finish(now);
    Verdict { records: engine.records().collect(), summary: engine.summary(), recording: String::new() }
}

fn gate<'a>(spans: impl IntoIterator<Item = &'a Span>, apart: u64) -> Verdict {
    gate_with(Options::default(), spans, apart)
}

/// What the gates find, as `LEVEL RULE COUNT by SERVICE on HOST`. It must be the same in any order, with each record
/// twice, and with a gate for each trace id. A quiet story stays so whichever record is lost. With the other clock ahead it
/// is the same too, except that a context is not confirmed as lost by a call that seems to arrive before it is sent.
#[track_caller]
fn joined(nodes: &[&[&str]], story: impl Fn(&View)) -> Vec<String> {
    let tell = |verdict: Verdict| -> Vec<String> {
        let blame =
            verdict.findings().map(|it| (it.identity.service.as_ref().unwrap(), it.host.as_ref().unwrap()));
        let lines = verdict.lines().into_iter().zip(blame);
        lines.map(|(line, (service, host))| format!("{line} by {service} on {host}")).collect()
    };
    let Fleet { mut spans, .. } = Fleet::play(nodes, true, &story);
    assert!(!spans.is_empty(), "no node has told anything");
    let found = tell(gate(&spans, 0));
    let behind: Vec<_> =
        found.iter().map(|it| it.replace("confirmed context_dropped", "suspected context_dropped")).collect();
    assert_eq!(tell(gate(&Fleet::play(nodes, false, &story).spans, 0)), behind, "with the other clock ahead");
    for seed in 0..8 {
        fastrand::Rng::with_seed(seed).shuffle(&mut spans);
        assert_eq!(tell(gate(spans.iter().chain(&spans), 60)), found, "late, and twice");
    }
    spans.sort_by(|one, other| one.trace_id.cmp(&other.trace_id));
    let routed = spans.chunk_by(|one, other| one.trace_id == other.trace_id).flat_map(|it| tell(gate(it, 0)));
    assert_eq!(routed.collect::<Vec<_>>(), found, "with a gate for each id");
    for lost in (0..spans.len()).filter(|_| found.is_empty()) {
        let verdict = gate(spans[..lost].iter().chain(&spans[lost + 1..]), 0);
        assert!(verdict.revisions().all(|it| it.level < Level::Confirmed), "without {:?}", spans[lost]);
    }
    found
}
