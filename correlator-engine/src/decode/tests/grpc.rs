//! A2A and OTLP over gRPC.

use prost::encoding::{WireType, encode_key, encode_varint};

use super::{
    framing::*,
    http2::connected,
    properties::{assert_any_split_decodes_the_same, assert_corruption_stays_in_its_stream},
    samples::*,
    wire::{End, Judged, Script, Wire},
};
use crate::wire::{
    Flow::{Read, Write},
    Observation, Role, TaskState,
};

pub const GRPC: &str = "application/grpc";
const NEW: &str = "/lf.a2a.v1.A2AService/";
const OLD: &str = "/a2a.v1.A2AService/";
pub const WORKING: u8 = 2;
pub const COMPLETED: u8 = 3;

pub fn field(tag: u32, content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut bytes = Vec::new();
    encode_key(tag, WireType::LengthDelimited, &mut bytes);
    encode_varint(content.as_ref().len() as u64, &mut bytes);
    [&bytes, content.as_ref()].concat()
}

pub fn prefixed(flag: u8, message: impl AsRef<[u8]>) -> Vec<u8> {
    [&[flag][..], &(message.as_ref().len() as u32).to_be_bytes(), message.as_ref()].concat()
}

fn message() -> Vec<u8> {
    [field(1, "m"), field(3, "t"), field(5, field(1, "text"))].concat()
}

/// A task, or an update to its status.
pub fn task(state: u8) -> Vec<u8> {
    [field(1, "t"), field(3, [8, state])].concat()
}

fn send(client: &mut Sender, method: &str) -> Vec<u8> {
    client.request(1, &format!("{NEW}{method}"), GRPC, prefixed(0, field(2, message())))
}

fn respond(server: &mut Sender, messages: &[Vec<u8>], status: &str) -> Vec<u8> {
    let body = messages.iter().flat_map(|message| data(1, prefixed(0, message))).collect();
    [server.begin(1, GRPC), body, server.trailers(1, &[("grpc-status", status)])].concat()
}

fn streamed() -> Script {
    let (mut client, mut server) = (Sender::new(), Sender::new());
    let events = [
        prefixed(0, field(1, task(WORKING))),
        prefixed(0, ""),
        prefixed(1, deflate(field(4, field(1, "t")))),
        prefixed(1, gzip(field(3, task(COMPLETED)))),
    ];
    let head = server.begin(1, GRPC);
    let response = [head, data(1, events.concat()), server.trailers(1, &[("grpc-status", "0")])].concat();
    vec![(Write, preface()), (Write, send(&mut client, "SendStreamingMessage")), (Read, response)]
}

fn requested(path: &str, body: Vec<u8>) -> Wire {
    let (mut wire, mut client, _) = connected();
    wire.write(client.request(1, path, GRPC, body));
    wire
}

#[test]
fn both_versions_give_the_names_and_ids_of_1_0() {
    let config = "tasks/t/pushNotificationConfigs/c";
    for (expected, new, old, old_name) in [
        ("SendMessage message=m task=t", field(2, message()), field(1, message()), "SendMessage"),
        ("GetTask task=t", [field(1, "tenant"), field(2, "t")].concat(), field(1, "tasks/t"), "GetTask"),
        ("SubscribeToTask task=t", field(2, "t"), field(1, "tasks/t"), "TaskSubscription"),
        (
            "GetTaskPushNotificationConfig task=t",
            field(2, "t"),
            field(1, config),
            "GetTaskPushNotificationConfig",
        ),
        ("GetExtendedAgentCard", vec![], vec![], "GetAgentCard"),
    ] {
        let new_name = expected.split(' ').next().unwrap();
        for (path, body) in [(format!("{NEW}{new_name}"), new), (format!("{OLD}{old_name}"), old)] {
            assert_eq!(requested(&path, prefixed(0, body)).seen(), [format!("{expected} header=1")]);
        }
    }
}

#[test]
fn metadata_holds_the_same_conventions_as_in_json() {
    let entry = |key, value| field(1, [field(1, key), field(2, field(3, value))].concat());
    let message = [message(), field(6, entry("task_status", "working"))].concat();
    let body = [field(2, message), field(4, entry("resume_nonce", "n"))].concat();
    let request = requested(&format!("{NEW}SendMessage"), prefixed(0, body)).request();
    assert_eq!((request.has_resume_nonce, request.task_status), (true, Some(TaskState::Active)));
}

#[test]
fn metadata_may_hold_the_context_by_itself_or_in_a_struct() {
    let traceparent = format!("00-{:032x}-{:016x}-01", 7, 8);
    let flat = field(1, [field(1, "traceparent"), field(2, field(3, &traceparent))].concat());
    let nested = field(1, [field(1, "observe"), field(2, field(5, &flat))].concat());
    for metadata in [flat, nested] {
        let body = field(2, [message(), field(6, metadata)].concat());
        let request = requested(&format!("{NEW}SendMessage"), prefixed(0, body)).request();
        assert_eq!(request.meta.as_ref().unwrap().traceparent(), traceparent);
    }
}

#[test]
fn a_stream_gives_each_event_however_it_is_compressed_or_split() {
    let seen = Wire::client().play(&streamed()).messages();
    assert_eq!(seen[1..], ["Ok t=working", "Ok", "Ok t=unknown", "Ok t=completed"]);
    assert_any_split_decodes_the_same(End::client(), &streamed());
    assert_corruption_stays_in_its_stream(End::client(), &streamed());
}

#[test]
fn the_outcome_is_that_of_the_trailers() {
    let outcome = |response: &dyn Fn(&mut Sender) -> Vec<u8>| {
        let (mut judged, mut end) = (Judged::new(), End::client());
        judged.transfer(
            &mut end,
            Write,
            [preface(), send(&mut Sender::new(), "SendStreamingMessage")].concat(),
        );
        judged.transfer(&mut end, Read, response(&mut Sender::new()));
        judged.records().concat().replace("SendStreamingMessage ", "")
    };
    let events = [field(1, task(WORKING))];
    assert_eq!(outcome(&|server| respond(server, &events, "0")), "Grpc Ok");
    assert_eq!(outcome(&|server| respond(server, &events, "13")), "Grpc Error");
    assert_eq!(
        outcome(&|server| server.trailers(1, &[(":status", "200"), ("grpc-status", "5")])),
        "Grpc Error"
    );
    let from_unknown_entries = |server: &mut Sender| {
        respond(server, &[], "5");
        respond(server, &[], "5")
    };
    assert_eq!(outcome(&from_unknown_entries), "Grpc Unanswered");
}

#[test]
fn a_response_that_is_seen_before_its_request_is_read_after_it() {
    let (mut wire, mut client, mut server) = connected();
    wire.read(respond(&mut server, &[field(1, task(COMPLETED))], "0")).seen();
    let seen = wire.write(send(&mut client, "SendMessage")).seen();
    assert_eq!(seen[1..], ["http 200 None", "Ok t=completed", "http end Whole"]);
}

#[test]
fn a_stream_resumes_at_the_next_whole_message_after_a_gap() {
    let (mut wire, mut client, mut server) = connected();
    wire.write(send(&mut client, "SubscribeToTask")).read(server.begin(1, GRPC)).seen();
    let [working, completed] = [WORKING, COMPLETED].map(|state| data(1, prefixed(0, field(3, task(state)))));
    wire.read(&working[..11]).lose(Read, 2).read(&working[13..]).read(completed);
    assert_eq!(wire.messages(), ["gap Dropped", "Ok t=completed"]);
}

#[test]
fn a_message_that_cannot_be_read_is_named_and_is_no_call() {
    for (body, reason) in [
        (prefixed(1, gzip(" ".repeat(1 << 20)).repeat(1000)), "MessageTooLarge"),
        (vec![0, 0xff, 0xff, 0xff, 0xff, 1], "MessageTooLarge"),
        (prefixed(1, "snappy"), "ContentEncoding"),
        (prefixed(1, &gzip(message())[..15]), "Malformed"),
        (prefixed(7, ""), "Malformed"),
        (prefixed(0, [0x12, 0x7f]), "Malformed"),
    ] {
        let seen = requested(&format!("{NEW}SendMessage"), body).messages();
        assert_eq!(seen, [&format!("gap {reason}"), "plain POST header=1"]);
    }
}

#[test]
fn other_services_are_plain_requests_and_health_checks_are_no_work() {
    let role = |path| requested(path, prefixed(0, message())).request().role;
    assert_eq!(
        ["/shop.Cart/SendMessage", "/grpc.health.v1.Health/Check"].map(role),
        [Role::Work, Role::Fetch]
    );
}

#[test]
fn exports_of_spans_are_read_from_grpc_and_from_plain_http_2() {
    let span = [field(1, [1; 16]), field(2, [2; 8])].concat();
    let export = field(1, field(2, field(2, span)));
    let path = "/opentelemetry.proto.collector.trace.v1.TraceService/Export";
    for (path, kind, body) in [
        (path, GRPC, prefixed(0, &export)),
        (path, GRPC, prefixed(1, gzip(&export))),
        ("/v1/traces", "application/x-protobuf", export.clone()),
    ] {
        let (mut wire, mut client, _) = connected();
        let observations = wire.write(client.request(1, path, kind, body)).decoder.observations();
        let spans = observations.filter_map(|observation| match observation {
            Observation::Spans(_, export) => Some(export.spans.iter().map(|span| span.id.span.0).collect()),
            _ => None,
        });
        assert_eq!(spans.collect::<Vec<Vec<_>>>(), [[[2; 8]]]);
    }
}
