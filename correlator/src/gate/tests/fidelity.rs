//! What comes out of the gate is what went in, but for its own attributes.

use fastrand::Rng;
use opentelemetry_proto::tonic::{collector::trace::v1::ExportTraceServiceRequest, common::v1::KeyValue};
use prost::{
    Message,
    encoding::{WireType, decode_key, decode_varint, encode_key, encode_varint},
};
use serde_json::{Value, json};

use super::*;

const SEEDS: u64 = 150;
/// What a ghost gains. A span that has a `correlation.level` already keeps it.
const GHOST_KEYS: [&str; 6] =
    ["suspect", "reason", "level", "quarantined", "received_traceparent", "lifecycle"];

struct Sample {
    trace: [u8; 16],
    id: [u8; 8],
    parent: Option<[u8; 8]>,
    start: u64,
    attributes: Vec<(&'static str, String)>,
}

/// Spans of one trace, and how many attributes they must gain. The first is of a task that has completed.
fn samples(seed: u64, random: &mut Rng) -> (Vec<Sample>, usize) {
    let (trace, id) = (u128::from(seed + 1).to_be_bytes(), |id: u64| id.to_be_bytes());
    let task = vec![("a2a.task.id", format!("\"täsk\\{seed}")), ("a2a.task.state", "completed".into())];
    let mut spans = vec![Sample { trace, id: id(1), parent: None, start: 0, attributes: task }];
    let mut gained = 1;
    for serial in 2..random.u64(2..12) {
        let mut attributes: Vec<_> =
            ["one", "other"][..random.usize(..3)].iter().map(|&key| (key, text(random))).collect();
        let (is_ghost, has_level) = (random.bool(), random.u8(..4) == 0);
        attributes.extend(has_level.then(|| ("correlation.level", "own".into())));
        gained += if is_ghost { GHOST_KEYS.len() - usize::from(has_level) } else { 0 };
        spans.push(Sample {
            trace,
            id: id(serial),
            parent: is_ghost.then(|| id(1)),
            start: 1 << 40,
            attributes,
        });
    }
    random.shuffle(&mut spans);
    (spans, gained)
}

/// Of lengths around those at which a length prefix grows.
fn text(random: &mut Rng) -> String {
    let length = [0, 3, 60, 16_300][random.usize(..4)] + random.usize(..70);
    (0..length).map(|index| ['a', '"', ']', '}', '\\', ',', 'é'][(index * 3 + length) % 7]).collect()
}

fn is_gained(key: &str, value: Option<&str>) -> bool {
    key.strip_prefix("correlation.").is_some_and(|key| GHOST_KEYS.contains(&key)) && value != Some("own")
}

fn nested(tag: u32, content: &[u8]) -> Vec<u8> {
    let mut field = Vec::new();
    prost::encoding::bytes::encode(tag, &content.to_vec(), &mut field);
    field
}

/// The fields in any order, among some of every wire type that no schema has.
fn message(mut fields: Vec<Vec<u8>>, random: &mut Rng) -> Vec<u8> {
    for _ in 0..random.u8(..3) {
        let (tag, mut field) = (random.u32(100..1 << 28), Vec::new());
        match random.u8(..4) {
            0 => prost::encoding::uint64::encode(tag, &random.u64(..), &mut field),
            1 => prost::encoding::fixed32::encode(tag, &random.u32(..), &mut field),
            2 => prost::encoding::fixed64::encode(tag, &random.u64(..), &mut field),
            _ => field = nested(tag, &random.u128(..).to_be_bytes()),
        }
        fields.push(field);
    }
    random.shuffle(&mut fields);
    fields.concat()
}

fn as_protobuf(spans: &[Sample], random: &mut Rng) -> Vec<u8> {
    let mut fields = Vec::new();
    for span in spans {
        let mut own = vec![nested(1, &span.trace), nested(2, &span.id), Vec::new()];
        prost::encoding::fixed64::encode(7, &span.start, &mut own[2]);
        own.extend(span.parent.map(|parent| nested(4, &parent)));
        for (key, value) in &span.attributes {
            let pair = vec![nested(1, key.as_bytes()), nested(2, &nested(1, value.as_bytes()))];
            own.push(nested(9, &message(pair, random)));
        }
        fields.push(nested(2, &message(own, random)));
    }
    for tag in [2, 1] {
        let groups: Vec<_> = fields.chunks(random.usize(1..4)).map(<[_]>::to_vec).collect();
        fields = groups.into_iter().map(|group| nested(tag, &message(group, random))).collect();
    }
    message(fields, random)
}

/// Takes the gained attributes out, and counts them. `path` has the field numbers that lead to them.
fn strip_protobuf(mut rest: &[u8], path: &[u32], gained: &mut usize) -> Vec<u8> {
    let mut out = Vec::new();
    while !rest.is_empty() {
        let from = rest;
        let (tag, wire_type) = decode_key(&mut rest).unwrap();
        if tag != path[0] {
            prost::encoding::skip_field(wire_type, tag, &mut rest, Default::default()).unwrap();
            out.extend(&from[..from.len() - rest.len()]);
            continue;
        }
        let length = decode_varint(&mut rest).unwrap() as usize;
        let mut content = rest.split_off(..length).unwrap().to_vec();
        if path.len() > 1 {
            content = strip_protobuf(&content, &path[1..], gained);
        } else if is_gained_pair(&json!(KeyValue::decode(&*content).unwrap())) {
            *gained += 1;
            continue;
        }
        encode_key(tag, WireType::LengthDelimited, &mut out);
        encode_varint(content.len() as u64, &mut out);
        out.extend(content);
    }
    out
}

fn is_gained_pair(pair: &Value) -> bool {
    is_gained(pair["key"].as_str().unwrap(), pair["value"]["stringValue"].as_str())
}

#[test]
fn protobuf_is_unchanged_but_for_our_attributes() {
    let (http, grpc) =
        (Collector::start([]), Collector::start(Vec::from_iter((0..SEEDS).map(|_| grpc_success()))));
    let sides = [(Bench::before(&http, "http/protobuf"), &http, 0), (Bench::before(&grpc, "grpc"), &grpc, 5)];
    for seed in 0..SEEDS {
        let random = &mut Rng::with_seed(seed);
        let (spans, expected) = samples(seed, random);
        let (input, (bench, backend, prefix)) = (as_protobuf(&spans, random), &sides[random.usize(..2)]);
        let way = random.u8(..4);
        let reply = match way {
            0 => bench.export(PROTOBUF, &input),
            1 => bench.export(GRPC, &input),
            2 => {
                bench.post(TRACES, &[("content-type", PROTOBUF), ("content-encoding", "gzip")], gzip(&input))
            }
            _ => {
                let headers = [("content-type", GRPC), ("grpc-encoding", "gzip")];
                bench.post(GRPC_TRACES, &headers, grpc::frame(&gzip(&input), true))
            }
        };
        assert!(matches!(reply.code(), 0 | 200), "seed {seed}: {}", reply.code());
        let (mut output, mut gained) = (backend.next_request().into_body().slice(prefix..).to_vec(), 0);
        if way >= 2 {
            output = all_of(GzDecoder::new(&*output));
        }
        ExportTraceServiceRequest::decode(&*output).unwrap();
        assert!(strip_protobuf(&output, &[1, 2, 2, 9], &mut gained) == input, "seed {seed}");
        assert_eq!(gained, expected, "seed {seed}");
    }
}

/// The members in any order and with any spacing, among some that no schema has.
fn object(mut members: Vec<(&str, String)>, random: &mut Rng) -> String {
    let unknown =
        [r#"{"attributes":[],"spans":[{}]}"#, "1.50e+3", "18446744073709551615", r#""\u005d""#, "null"];
    members.extend(random.bool().then(|| ("future", unknown[random.usize(..unknown.len())].into())));
    random.shuffle(&mut members);
    let space = ["", " ", "\r\n\t"][random.usize(..3)];
    let members: Vec<_> =
        members.iter().map(|(key, value)| format!("{space}\"{key}\"{space}:{space}{value}{space}")).collect();
    format!("{{{}}}", members.join(","))
}

fn as_json(spans: &[Sample], random: &mut Rng) -> String {
    let (mut items, array) = (Vec::new(), |items: &[String]| format!("[{} ]", items.join(" , ")));
    for span in spans {
        let id = |bytes: &[u8]| format!("\"{}\"", const_hex::encode_upper(bytes));
        let start = if random.bool() { format!("\"{}\"", span.start) } else { span.start.to_string() };
        let mut own =
            vec![("traceId", id(&span.trace)), ("spanId", id(&span.id)), ("startTimeUnixNano", start)];
        own.extend(span.parent.map(|parent| ("parentSpanId", id(&parent))));
        let pair = |(key, value): &(_, _)| json!({"key": key, "value": {"stringValue": value}}).to_string();
        match (Vec::from_iter(span.attributes.iter().map(pair)), random.u8(..3)) {
            (pairs, 0) if pairs.is_empty() => {}
            (pairs, 1) if pairs.is_empty() => own.push(("attributes", "null".into())),
            (pairs, _) => own.push(("attributes", array(&pairs))),
        }
        items.push(object(own, random));
    }
    for key in ["spans", "scopeSpans"] {
        let groups: Vec<_> = items.chunks(random.usize(1..4)).map(array).collect();
        items = groups.into_iter().map(|group| object(vec![(key, group)], random)).collect();
    }
    format!("\n{} ", object(vec![("resourceSpans", array(&items))], random))
}

/// With the gained attributes taken out and counted. Absent, null and empty attributes mean the same.
fn strip_json(text: &[u8]) -> (Value, usize) {
    fn items<'a>(value: &'a mut Value, key: &str) -> &'a mut Vec<Value> {
        value[key].as_array_mut().unwrap()
    }
    let (mut export, mut gained): (Value, _) = (serde_json::from_slice(text).unwrap(), 0);
    let scopes = items(&mut export, "resourceSpans").iter_mut().flat_map(|group| items(group, "scopeSpans"));
    for span in scopes.flat_map(|scope| items(scope, "spans")) {
        let pairs = span["attributes"].as_array().cloned().unwrap_or_default();
        let (ours, own): (Vec<_>, Vec<_>) = pairs.into_iter().partition(is_gained_pair);
        (span["attributes"], gained) = (own.into(), gained + ours.len());
    }
    (export, gained)
}

#[test]
fn json_is_unchanged_but_for_our_attributes() {
    let backend = Collector::start([]);
    let bench = Bench::before(&backend, "http/protobuf");
    for seed in 0..SEEDS {
        let random = &mut Rng::with_seed(seed);
        let (spans, expected) = samples(seed, random);
        let input = as_json(&spans, random);
        assert_eq!(bench.export(JSON, input.as_bytes()).status, 200, "seed {seed}");
        let output = backend.next_request();
        assert_eq!(output.headers()["content-type"], JSON);
        assert!(strip_json(output.body()) == (strip_json(input.as_bytes()).0, expected), "seed {seed}");
        // Spelling and spacing stay too.
        let mut bytes = output.body().iter();
        assert!(input.replace("null", "").bytes().all(|byte| bytes.any(|&it| it == byte)), "seed {seed}");
    }
}

#[test]
fn logs_and_metrics_pass_as_they_are() {
    const BODY: &[u8] = b"\xff not even protobuf";
    for (signal, service) in [("logs", "Logs"), ("metrics", "Metrics")] {
        let http = (format!("/v1/{signal}"), PROTOBUF, BODY.to_vec());
        let path = format!("/opentelemetry.proto.collector.{signal}.v1.{service}Service/Export");
        let grpc = (path, GRPC, grpc::frame(BODY, false));
        for (protocol, far) in [("http/protobuf", &http), ("grpc", &grpc)] {
            for (path, content_type, body) in [&http, &grpc] {
                let backend = Collector::start(Vec::from_iter((protocol == "grpc").then(grpc_success)));
                let bench = Bench::before(&backend, protocol);
                assert!(matches!(
                    bench.post(path, &[("content-type", content_type)], body.clone()).code(),
                    0 | 200
                ));
                let request = backend.next_request();
                assert_eq!((request.uri().path(), &**request.body()), (&*far.0, &*far.2));
            }
        }
    }
}

#[test]
fn senders_headers_go_on_unless_the_gate_has_its_own() {
    let backend = Collector::start([]);
    let bench = Bench::start(listener(), &[("ENDPOINT", &backend.url), ("HEADERS", "x-api-key=gate")]);
    let headers =
        [("content-type", JSON), ("x-api-key", "sender"), ("x-tenant", "a"), ("proxy-authorization", "hop")];
    bench.post(TRACES, &headers, "{}".into());
    let request = backend.next_request();
    let values = |name| request.headers().get_all(name).iter().collect::<Vec<_>>();
    assert_eq!([values("x-api-key"), values("x-tenant")], [["gate"], ["a"]]);
    assert!(values("proxy-authorization").is_empty());
}
