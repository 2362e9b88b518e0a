//! Hostile and oversized input: each limit gives a named gap, and the next good message is read.

use fastrand::Rng;

use super::{
    samples::*,
    wire::{End, Wire},
};
use crate::{
    decode::buffer::MAX_MESSAGE,
    wire::Flow::{Read, Write},
};

/// What `bad` gives between two good lines.
fn between_lines(bad: impl AsRef<[u8]>) -> Vec<String> {
    let mut wire = Wire::pipe();
    wire.write(line(call(1))).seen();
    let seen = wire.write(bad).write("\n").messages();
    assert_eq!(wire.write(line(call(2))).seen(), [called(2)]);
    seen
}

/// What `bad` gives in answer to a call, before a good exchange on the same connection.
fn as_response(bad: impl AsRef<[u8]>) -> Vec<String> {
    let mut wire = Wire::client();
    wire.write(post(call(1))).seen();
    let seen = wire.read(bad).messages();
    assert_eq!(wire.write(post(call(2))).read(ok(reply(2))).messages(), [called(2), "Ok #2".into()]);
    seen
}

fn text(length: usize) -> String {
    format!("\"{}\"", "x".repeat(length))
}

#[test]
fn random_bytes_give_nothing() {
    for seed in 0..20 {
        let noise = noise(&mut Rng::with_seed(seed), 50_000);
        assert_eq!(between_lines(&noise), [""; 0]);
        assert_eq!(as_response(ok(&noise)), [""; 0]);
        assert_eq!(as_response(response("200 OK", EVENTS, &noise)), [""; 0]);
        assert_eq!(as_response(response("200 OK", GZIP, &noise)), ["gap Malformed"]);
        assert_eq!(as_response(&noise), [""; 0]);
    }
}

#[test]
fn a_message_of_16_mib_is_read_from_small_pieces() {
    let mut wire = Wire::pipe();
    for piece in line(call_with(1, &text(16 << 20))).as_bytes().chunks(512) {
        wire.write(piece);
    }
    assert_eq!(wire.seen(), [called(1)]);
}

#[test]
fn a_message_above_the_limit_is_one_gap() {
    let huge = call_with(1, &text(MAX_MESSAGE + 100_000));
    assert_eq!(between_lines(&huge), ["gap MessageTooLarge"]);
    assert_eq!(as_response(ok(&huge)), ["gap MessageTooLarge"]);
    let events = response("200 OK", EVENTS, event(&huge) + &event(reply(1)));
    assert_eq!(as_response(events), ["gap MessageTooLarge", "Ok #1"]);
}

#[test]
fn an_endless_line_of_other_text_is_no_loss() {
    assert_eq!(between_lines("x".repeat(MAX_MESSAGE + 100_000)), [""; 0]);
}

#[test]
fn deep_nesting_uses_no_stack() {
    for (open, close) in [("[", "]"), (r#"{"content":"#, "}")] {
        let nested = format!("{}1{}", open.repeat(200_000), close.repeat(200_000));
        assert_eq!(between_lines(open.repeat(200_000)), [""; 0]);
        assert_eq!(between_lines(&nested), [""; 0]);
        let memory = call_with(1, &nested).replace("echo", "add_memory");
        assert_eq!(between_lines(memory), ["tools/call #1 add_memory meta=1"]);
    }
}

#[test]
fn broken_text_spoils_only_its_own_string() {
    let mut bytes = call_with(1, r#"["~","\ud800","\x"]"#).replace("echo", "e~").into_bytes();
    bytes.iter_mut().filter(|byte| **byte == b'~').for_each(|byte| *byte = 0xff);
    assert_eq!(between_lines(bytes), ["tools/call #1 e\u{fffd} meta=1"]);
}

#[test]
fn false_lengths_are_named_or_harmless() {
    for length in ["-1", "x", "", "99999999999999999999999"] {
        let bad = format!("HTTP/1.1 200 OK\r\nContent-Length: {length}\r\n\r\n{}", reply(1));
        assert_eq!(as_response(bad), ["gap Malformed"]);
    }
    for chunks in ["zz\r\n", "fffffffffffffffff\r\n", "2\r\nlonger\r\n"] {
        assert_eq!(as_response([streaming(JSON), chunks.into()].concat()), ["gap Malformed"]);
    }
    assert_eq!(as_response(format!("HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n{}", reply(1))), [""; 0]);

    let mut wire = Wire::client();
    wire.write(post(call(1))).read(format!("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{{", u64::MAX));
    assert_eq!(wire.close(Read).seen()[1..], ["http 200 None", "http end Broken"]);
}

#[test]
fn a_start_line_among_messages_hides_none_of_them() {
    let printed = format!("GET /health HTTP/1.1\r\n{}\r\n", line(call(2)));
    assert_eq!(Wire::client().write(line(call(1))).write(printed).seen(), [called(1), called(2)]);
}

#[test]
fn an_oversized_head_is_named_even_as_the_first_of_its_connection() {
    for headers in ["a: b\r\n".repeat(300), format!("a: {}\r\n", text(300_000))] {
        let seen = Wire::client().write(request("POST /", &headers, call(1))).write(post(call(2))).messages();
        assert_eq!(seen, ["gap MessageTooLarge".into(), called(2)]);
    }
}

#[test]
fn a_gzip_bomb_is_given_up() {
    let bomb = gzip(" ".repeat(1 << 20)).repeat(1000);
    assert_eq!(as_response(response("200 OK", GZIP, &bomb)), ["gap MessageTooLarge"]);
    let comment = [gzip(":"), bomb].concat();
    assert_eq!(as_response(response("200 OK", &[EVENTS, GZIP].concat(), comment)), ["gap MessageTooLarge"]);
}

#[test]
fn an_enormous_batch_is_cut_short() {
    let batch = |length| format!("[{}]", vec![reply(1); length].join(","));
    assert_eq!(between_lines(batch(16_384)), ["Ok #1"; 16_384]);
    assert_eq!(between_lines(batch(20_000))[16_383..], ["Ok #1", "gap MessageTooLarge"]);
}

#[test]
fn large_messages_that_spend_the_budget_leave_room_for_small_ones() {
    let (mut wire, unfinished) = (Wire::client(), format!("{{{}", text(MAX_MESSAGE * 5 / 6)));
    for connection in 0..3 {
        wire.end = End::connection(connection).0;
        wire.write(&unfinished);
    }
    wire.end = End::pipe();
    assert_eq!(wire.write(call(1)).write("\n").messages(), ["gap BufferBudget".into(), called(1)]);
}

#[test]
fn decompressors_draw_on_the_budget_too() {
    let mut wire = Wire::client();
    for connection in 0..1000 {
        wire.end = End::connection(connection).0;
        wire.read(streaming(&[EVENTS, GZIP].concat()));
    }
    assert_eq!(wire.messages().first().unwrap(), "gap BufferBudget");
}

#[test]
fn requests_that_are_never_answered_are_given_up_and_counted() {
    let mut wire = Wire::client();
    assert_eq!(wire.write(request("GET /", "", "").repeat(1024)).seen(), [""; 0]);
    assert_eq!(wire.write(post(call(1))).messages(), ["gap TooManyExchanges".into(), called(1)]);

    for id in 0..17_000 {
        let read = format!(
            r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{{"name":"read_graph"}}}}"#
        );
        wire.end = if id == 0 { End::pipe() } else { wire.end };
        wire.transfer(Write, line(read)).seen();
    }
    assert_eq!(wire.decoder.ledger.overflowed(), [("memory calls", 17_000 - 16_384)].into());
}
