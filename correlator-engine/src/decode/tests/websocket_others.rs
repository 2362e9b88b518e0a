//! WebSockets that carry something else than bare JSON-RPC, or that are hard to join late.

use fastrand::Rng;

use super::{
    samples::*,
    websocket::connected,
    websocket_frames::*,
    wire::{End, Judged, PIECE, Wire},
};
use crate::wire::{
    Event,
    Flow::{Read, Write},
    GapReason,
};

const GAP: &str = "gap Websocket";
const NOTHING: [&str; 0] = [];

fn unread(wire: &Wire) -> usize {
    wire.decoder.processes_with_unread_websockets().count()
}

#[test]
fn a_backend_that_gets_jobs_as_messages_is_not_judged_by_its_http_requests() {
    let is_blamed = |job: Option<&str>| {
        let (mut judged, [mut client, _]) = (Judged::new(), Sender::pair(""));
        let [mut chat, mut http, mut tools] =
            [End::connection(0).1, End::connection(1).1, End::connection(2).0];
        tools.at.pid = chat.at.pid;
        judged.0.event(Event::Forked { time: chat.at.time, pid: chat.at.pid, parent: 7 });
        judged.transfer(&mut chat, Read, upgrade());
        judged.transfer(&mut chat, Write, accept(""));
        job.into_iter().for_each(|job| judged.transfer(&mut chat, Read, client.text(job)));
        let context = traceparent(5).replace("0af7", "5555");
        http.at.time = chat.at.time;
        let post = format!("POST /x HTTP/1.1\r\ntraceparent: {context}\r\nContent-Length: 2\r\n\r\n{{}}");
        judged.transfer(&mut http, Read, post);
        tools.at.time = http.at.time;
        judged.transfer(&mut tools, Write, line(call(1)));
        judged.transfer(&mut tools, Read, line(reply(1)));
        judged.records().contains(&"ContextDropped".into())
    };
    let traced = format!(r#"{{"type":"chat","traceparent":"{}"}}"#, traceparent(9));
    assert_eq!([None, Some(&*traced), Some("hello")].map(is_blamed), [true, false, false]);
    assert!(!is_blamed(Some(r#"{"type":"response.create"}"#)));
}

#[test]
fn a_call_in_any_envelope_is_a_gap_at_any_attach() {
    let quoted = serde_json::to_string(&call(1)).unwrap();
    for text in [
        format!(r#"421["rpc",{}]"#, call(1)),
        format!("a[{quoted}]"),
        format!("SEND\ndestination:/mcp\n\n{}\0", call(1)),
        format!(r#"{{"type":"session.message","payload":{}}}"#, call(1)),
        format!(r#"{{"type":"response.message","payload":{quoted}}}"#),
        format!(r#"{{"type":"session.update","payload":{}}}"#, call(1)),
    ] {
        for terms in ["", DEFLATE] {
            let (mut wire, mut client, _) = connected(terms);
            let frame = client.text(&text);
            assert_eq!(wire.write(&frame).seen(), [GAP], "{text}");
            assert_eq!(Wire::client().write(&frame).seen(), [GAP], "{text}");
        }
    }
    let (mut wire, client, _) = connected("");
    let packed = [&b"\x83\xa7jsonrpc\xa32.0\xa6method"[..], &[0; 5000]].concat();
    assert_eq!(wire.write(client.frame(FINAL | BINARY, packed)).seen(), [GAP]);
}

#[test]
fn talk_of_calls_and_short_heartbeats_are_no_gap() {
    let (mut wire, mut client, mut server) = connected("");
    wire.write(client.text(r#"{"text":"In jsonrpc, which method do I call?","topic":"jsonrpc"}"#));
    let delta = serde_json::json!({"type": "response.output_text.delta", "delta": call(1)});
    assert_eq!(wire.read(server.text(delta.to_string())).seen(), NOTHING);

    let mut late = Wire::client();
    late.write(client.text(r#"{"op":1}"#))
        .read(server.text("3"))
        .read(server.frame(FINAL | BINARY, [0xff; 99]));
    assert_eq!(late.write(client.text(call(1))).seen(), [called(1)]);
}

#[test]
fn a_binary_message_is_skipped_and_is_no_loss() {
    let (mut wire, mut client, _) = connected("");
    let frame = client.frame(FINAL | BINARY, vec![0xff; 21 << 20]);
    assert_eq!(wire.write(&frame).write(client.text(call(1))).seen(), [called(1)]);

    let (mut wire, ..) = connected("");
    let skip = wire.write(&frame[..PIECE]).decoder.next_skip().unwrap();
    assert_eq!(skip.until_offset as usize, upgrade().len() + frame.len() - 1);
    wire.lose(Write, frame.len() - PIECE - 1).write(&frame[frame.len() - 1..]);
    assert_eq!(wire.write(client.text(call(1))).seen(), [called(1)]);

    let long = call_with(2, &format!(r#"{{"text":"{}"}}"#, "x".repeat(200_000)));
    assert_eq!(wire.write(client.frame(FINAL | BINARY, long)).seen(), [called(2)]);
    assert!(wire.decoder.next_skip().is_none());
}

#[test]
fn a_late_attach_reads_a_header_and_its_payload_apart() {
    let [mut client, mut server] = Sender::pair("");
    let frame = server.text(format!("{}{}", reply(1), " ".repeat(200)));
    for cuts in [&[2, 4][..], &[1, 2, 3, 4], &[4], &[2]] {
        let mut wire = Wire::client();
        wire.write(client.text(call(1)));
        let rest = cuts.iter().fold(0, |from, &cut| (wire.read(&frame[from..cut]), cut).1);
        assert_eq!(wire.read(&frame[rest..]).seen(), [&called(1), "Ok #1"], "{cuts:?}");
    }
    // What only looked like a header is counted, and hides nothing that follows.
    let seen = Wire::client().write(client.text(call(1))).read([FINAL | TEXT, 5]).read(&frame).seen();
    assert_eq!(seen, [&called(1), GAP, "Ok #1"]);
}

#[test]
fn a_late_attach_knows_a_compressed_message_by_its_start() {
    let mut rng = Rng::with_seed(1);
    let mut long =
        |id| call_with(id, &format!(r#"{{"text":"{}"}}"#, const_hex::encode(noise(&mut rng, 15_000))));
    let [mut client, _] = Sender::pair(DEFLATE);
    let [first, second] = [1, 2].map(|id| client.text(long(id)));
    assert!(second.len() > PIECE);
    assert_eq!(Wire::client().write(first).seen(), [called(1)]);
    assert_eq!(Wire::client().write(second).seen(), [GAP]);

    let mut wire = Wire::client();
    for _ in 0..2000 {
        wire.write(&client.frame(FINAL | COMPRESSED | TEXT, noise(&mut rng, 400))[..300]);
    }
    assert_eq!(wire.seen(), NOTHING);
}

#[test]
fn a_connection_counts_as_unread_until_it_recovers_or_closes() {
    let [mut client, mut server] = Sender::pair(DEFLATE);
    client.text(call(1));
    let mut wire = Wire::client();
    assert_eq!(unread(wire.write(client.text(call(2))).read(server.text(reply(2)))), 1);
    assert_eq!(unread(wire.write(client.frame(FINAL | TEXT, call(3)))), 0);
    assert_eq!(unread(wire.write(client.text(call(4)))), 1);
    assert_eq!(unread(wire.close(Read)), 0);

    let (mut wire, mut client, _) = connected("");
    assert_eq!(unread(&wire), 0);
    assert_eq!(unread(wire.write(client.text(format!("42[{}]", call(1)))).write(client.text("3"))), 1);

    let (mut wire, ..) = connected("Sec-WebSocket-Extensions: mux");
    assert_eq!(unread(&wire), 1);
    assert_eq!(unread(wire.close(Read)), 0);
}

#[test]
fn the_gaps_name_what_happened() {
    assert!(GapReason::Websocket.describe().contains("WebSocket"));
    let (mut wire, mut client, _) = connected(DEFLATE);
    let bomb = client.text(" ".repeat(18 << 20));
    assert_eq!(wire.write(bomb.repeat(3)).messages(), ["gap MessageTooLarge"]);
    assert!(GapReason::MessageTooLarge.describe().contains("inflate"));
}
