//! gRPC on a channel that was open before the attach, whose paths are unknown.

use super::{
    framing::*,
    grpc::{COMPLETED, GRPC, WORKING, field, prefixed},
    samples::*,
    wire::{End, Judged, Wire},
};
use crate::wire::{
    Flow::{Read, Write},
    Observation, ProcessChange,
};

const GAP: &str = "gap Http2HeaderTable";
const MESSAGE: &str = "0f8fad5bd9cb469fa16570867728950e";
const TASK: &str = "7c9e6679-7425-40de-944b-e07fc1f90ae7";

/// A request whose fields, but for its method, are in the part of the table that was not seen.
fn late(stream: u32, body: impl AsRef<[u8]>) -> Vec<u8> {
    [frame(HEADERS, END_HEADERS, stream, [0x83, 0xbe, 0xbf]), last_data(stream, body)].concat()
}

fn message() -> Vec<u8> {
    [field(1, MESSAGE), field(3, TASK), vec![4 << 3, 1], field(5, field(1, "text"))].concat()
}

fn task(state: u8) -> Vec<u8> {
    [field(1, TASK), field(3, [8, state])].concat()
}

fn answer(stream: u32, message: Vec<u8>) -> Vec<u8> {
    [frame(HEADERS, END_HEADERS, stream, [0x88, 0xbe]), last_data(stream, prefixed(0, message))].concat()
}

fn export(item: &[Vec<u8>]) -> Vec<u8> {
    field(1, [field(1, ""), field(2, field(2, item.concat()))].concat())
}

fn fixed(tag: u8) -> Vec<u8> {
    [&[tag << 3 | 1][..], &1_700_000_000_000_000_000_u64.to_le_bytes()].concat()
}

#[test]
fn a_send_of_either_version_is_known_however_it_is_compressed_or_split() {
    for body in [
        prefixed(0, field(2, message())),
        prefixed(0, field(1, message())),
        prefixed(1, gzip(field(2, message()))),
    ] {
        for cut in 1..body.len() {
            let head = frame(HEADERS, END_HEADERS, 5, [0x83, 0xbe]);
            let mut wire = Wire::client();
            wire.write(head).write(data(5, &body[..cut])).write(last_data(5, &body[cut..]));
            assert_eq!(wire.seen(), [GAP, &format!("SendMessage message={MESSAGE} task={TASK}")]);
        }
    }
}

#[test]
fn its_replies_are_read_and_it_is_not_blamed_for_the_headers_that_are_unknown() {
    let events = [field(1, task(WORKING)), field(3, task(COMPLETED))].map(|it| data(5, prefixed(0, it)));
    let trailers = frame(HEADERS, END_HEADERS | END_STREAM, 5, [0xbf]);
    let response = [frame(HEADERS, END_HEADERS, 5, [0x88, 0xbe]), events.concat(), trailers].concat();
    let request = late(5, prefixed(0, field(2, message())));
    assert_eq!(
        Wire::client().write(&request).read(&response).messages()[2..],
        ["working", "completed"].map(|state| format!("Ok {TASK}={state}"))
    );
    assert!(Wire::client().write(&request).request().has_unknown_headers);

    let (mut judged, mut end) = (Judged::new(), End::client());
    judged.transfer(&mut end, Write, request);
    judged.transfer(&mut end, Read, response);
    assert_eq!(judged.records(), ["SendMessage Grpc Ok"]);
}

#[test]
fn an_export_of_spans_is_known_and_those_of_logs_and_metrics_are_not() {
    let spans = |item: &[Vec<u8>]| {
        let mut wire = Wire::client();
        let observations = wire.write(late(5, prefixed(0, export(item)))).decoder.observations();
        observations.filter(|it| matches!(it, Observation::Spans(..))).count()
    };
    assert_eq!(spans(&[field(1, [1; 16]), field(2, [2; 8]), fixed(7), fixed(8)]), 1);
    assert_eq!(spans(&[field(1, [1; 16]), field(2, [2; 8]), fixed(7), vec![8 << 3 | 1; 9]]), 0);
    assert_eq!(spans(&[fixed(1), field(9, [1; 16]), field(10, [2; 8])]), 0);
    assert_eq!(spans(&[field(1, "sixteen.letters."), field(2, "and then"), field(7, "")]), 0);
}

#[test]
fn other_messages_are_no_calls_and_leave_the_gap() {
    let with = |more: Vec<u8>| prefixed(0, field(2, [message(), more].concat()));
    for body in [
        prefixed(0, ""),
        prefixed(0, field(2, "task-1")),
        prefixed(0, field(2, [field(1, MESSAGE), field(5, field(1, "no role"))].concat())),
        prefixed(0, field(2, [field(1, MESSAGE), vec![4 << 3, 1]].concat())),
        prefixed(0, [field(2, message()), field(5, "")].concat()),
        with(vec![4 << 3, 3]),
        with(vec![2 << 3, 1]),
        with(field(1, "ord-1")),
        with(field(2, "alice")),
        with(field(3, "alice")),
        with(field(3, [0xff])),
        with(field(5, "")),
        with(field(5, [field(1, "text"), field(3, "and a URL")].concat())),
        with(field(6, "no struct")),
        with(field(9, "")),
        [prefixed(0, ""), with(vec![])].concat(),
        prefixed(1, "snappy"),
        vec![0, 0xff, 0xff, 0xff, 0xff, 1],
    ] {
        assert_eq!(Wire::client().write(late(5, &body)).seen(), [GAP], "{body:?}");
    }
    let known = Sender::new().request(5, "/shop.Chat/Post", GRPC, with(vec![]));
    assert_eq!(Wire::client().write(known).seen(), ["plain POST header=5"]);
    assert_eq!(Wire::client().write(late(5, call(1))).seen(), [GAP, &called(1)]);
}

#[test]
fn an_unknown_request_to_an_agent_may_have_been_a_cancel() {
    let is_missed = |wire: &mut Wire, stream| {
        let mut observations = wire.write(late(stream, prefixed(0, field(2, "t")))).decoder.observations();
        observations.any(|it| matches!(it, Observation::Process(_, _, ProcessChange::Unseen)))
    };
    let mut wire = Wire::client();
    assert!(!is_missed(&mut wire, 5));
    assert!(is_missed(wire.write(late(7, prefixed(0, field(2, message())))), 9));
}

#[test]
fn no_text_of_a_guessed_call_is_kept() {
    let entry = |key, value: &str| field(1, [field(1, key), field(2, field(3, value))].concat());
    for parent in [traceparent(1), "SECRET".into()] {
        let metadata = field(6, [entry("traceparent", &parent), entry("tracestate", "a=SECRET")].concat());
        let second = field(2, field(1, "SECRET"));
        let body = [prefixed(0, field(2, [message(), metadata].concat())), prefixed(0, second)].concat();
        let request = Wire::client().write(late(5, &body)).request();
        assert_eq!(request.message_id.as_deref().map(|id| id.as_str()), Some(MESSAGE));
        let kept = request.meta.map(|it| (it.parent.is_some(), it.tracestate.is_some()));
        assert_eq!(kept, (parent != "SECRET").then_some((true, false)));
        let seen =
            Wire::client().write(late(5, &body)).read(answer(5, field(1, field(1, "SECRET")))).messages();
        assert_eq!(seen[2..], ["Ok"]);
    }
}

#[test]
fn a_guessed_call_raises_no_finding() {
    let (mut judged, mut end) = (Judged::new(), End::client());
    for (stream, conversation) in [(5, "one"), (7, "another")] {
        judged.transfer(&mut end, Write, late(stream, prefixed(0, field(2, message()))));
        let task = [task(WORKING), field(2, conversation)].concat();
        judged.transfer(&mut end, Read, answer(stream, field(1, task)));
    }
    assert_eq!(judged.records(), ["SendMessage Grpc Ok"; 2]);
}
