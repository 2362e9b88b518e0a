//! Join records in an export, and the gate's bounds.

use std::{rc::Rc, time::Duration};

use super::*;
use crate::{
    decode::spans::join::{self, Remainder},
    wire::{Actor, Arrival, Doubt, HopId, JoinFact, Parent, Place, PlaceNames, SpanId, TraceId},
};

fn record(number: u128, fact: JoinFact) -> JoinRecord {
    let names = serde_json::json!({"namespace": "n", "pod": "p", "workload_kind": "Job", "workload": "w", "container": "c"});
    let names: PlaceNames = serde_json::from_value(names).unwrap();
    let actor = Actor {
        host: "node".into(),
        pid: Some(7),
        program: Some("python".into()),
        service: Some("planner".into()),
        qualifier: Some("n/w".into()),
        place: Some(Rc::new(Place { names: names.into(), ..Place::new("/kubepods/x".into()) })),
        method: "tools/call".into(),
        tool: Some("add".into()),
    };
    let filed_under = TraceId(number.to_be_bytes());
    let context = Some(Parent { trace: TraceId([2; 16]), span: SpanId([3; 8]) });
    JoinRecord {
        filed_under,
        hop: HopId(TraceId([4; 16])),
        context,
        time: Time(5),
        actor: actor.into(),
        fact,
    }
}

fn encodings(export: &ExportTraceServiceRequest) -> [(Vec<u8>, Encoding); 2] {
    [(export.encode_to_vec(), Encoding::Protobuf), (serde_json::to_vec(export).unwrap(), Encoding::Json)]
}

#[test]
fn every_kind_is_read_as_it_was_written_in_both_encodings() {
    let (after, task, doubt) = (Duration::from_micros(1234), Some("t".into()), Some(Doubt::Gap));
    let facts = [
        JoinFact::Sent { also: Some(TraceId([6; 16])), relays: None },
        JoinFact::Sent { also: None, relays: Some(Arrival::Traced) },
        JoinFact::Sent { also: None, relays: Some(Arrival::Bare) },
        JoinFact::Received { also: None },
        JoinFact::Delegated {
            parent: HopId(TraceId([7; 16])),
            parent_span: Some(SpanId([8; 8])),
            after,
            doubt,
        },
        JoinFact::Abandoned { after, task: task.clone(), doubt },
        JoinFact::Cancelled { after, task: task.clone() },
        JoinFact::Excused,
        JoinFact::Wrote { after, task, doubt: None },
    ];
    let records = facts.map(|fact| record(1, fact));
    let mut spans: Vec<_> = records.iter().map(|record| span(record, "node")).collect();
    spans.push(Span { name: "of a later version".into(), ..spans[0].clone() });
    for (body, encoding) in encodings(&export(vec![scope(JOIN_SCOPE, &spans), scope("app", &spans)])) {
        let mut read = Vec::new();
        join::read(&body, encoding, |_, record| read.push(record)).unwrap();
        assert_eq!(read, records);
    }
}

#[test]
fn only_the_join_records_are_taken_out() {
    let spans = [span(&record(1, JoinFact::Excused), JOIN_SCOPE)];
    let [joins, own] = [JOIN_SCOPE, "app"].map(|name| scope(name, &spans));
    for (body, encoding) in encodings(&export(vec![joins.clone()])) {
        assert!(matches!(join::strip(&body, encoding), Some(Remainder::Nothing)));
    }
    for (body, encoding) in encodings(&export(vec![joins.clone(), own.clone(), joins])) {
        let Some(Remainder::Some(rest)) = join::strip(&body, encoding) else { panic!("nothing is left") };
        let expected = match encoding {
            Encoding::Protobuf => export(vec![own.clone()]).encode_to_vec(),
            Encoding::Json => {
                let all = serde_json::json!({"scopeSpans": [{}, own, {}]});
                let rest: serde_json::Value = serde_json::from_slice(&rest).unwrap();
                assert_eq!(rest["resourceSpans"][0]["scopeSpans"], all["scopeSpans"]);
                continue;
            }
        };
        assert_eq!(rest, expected);
    }
}

#[test]
fn a_trace_that_never_ends_gives_up_its_own_oldest_records() {
    let spans: Vec<_> = (0..1100).map(|_| span(&record(1, JoinFact::Excused), "node")).collect();
    let summary = gate(&spans, 0).summary;
    assert_eq!((summary.join_records.unwrap().get(), summary.aged["join records"]), (1100, 512));
}

#[test]
fn the_fuzz_seed_is_a_fault_in_two_exports() {
    let seed = include_bytes!("../../../../../fuzz/seeds/join");
    crate::fuzz::join(seed);
    let mut engine = Engine::new(Options::default());
    seed.split(|&byte| byte == b'~')
        .for_each(|body| _ = engine.screen(body, Encoding::Json, Time(1)).unwrap());
    engine.finish(Time(2));
    let verdict =
        Verdict { records: engine.records().collect(), summary: engine.summary(), recording: String::new() };
    verdict.expect(&["confirmed context_dropped 1", "confirmed write_after_cancel 1"]);
}
