//! JSON-RPC over WebSocket.

use fastrand::Rng;

use super::{
    framing,
    properties::{assert_any_split_decodes_the_same, assert_corruption_stays_in_its_stream, with_a_gap},
    samples::*,
    websocket_frames::*,
    wire::{End, Judged, Script, Wire},
};
use crate::wire::Flow::{Read, Write};

const ALONE: &str =
    "Sec-WebSocket-Extensions: permessage-deflate; client_no_context_takeover; server_no_context_takeover";
const TERMS: [&str; 5] = [
    "",
    DEFLATE,
    ALONE,
    "Sec-WebSocket-Extensions: permessage-deflate; client_no_context_takeover",
    "Sec-WebSocket-Extensions: permessage-deflate;server_no_context_takeover; client_max_window_bits=\"10\"",
];

/// After the two steps of the upgrade, each is one message.
pub fn session(terms: &str) -> Script {
    let [mut client, mut server] = Sender::pair(terms);
    vec![
        (Write, upgrade()),
        (Read, accept(terms)),
        (Write, client.text(call(1))),
        (Read, server.text(reply(1))),
        (Write, client.fragments(call(2))),
        (Read, server.fragments(line(reply(2)))),
        // A sender may leave any message uncompressed.
        (Write, client.frame(FINAL | TEXT, call(3))),
        (Read, server.text(reply(3))),
        (Write, client.text(call(4))),
        (Read, server.text(reply(4))),
    ]
}

fn all_messages() -> Vec<String> {
    (1..=4).flat_map(|id| [called(id), format!("Ok #{id}")]).collect()
}

pub fn connected(terms: &str) -> (Wire, Sender, Sender) {
    let (mut wire, [client, server]) = (Wire::client(), Sender::pair(terms));
    wire.write(upgrade()).read(accept(terms)).seen();
    (wire, client, server)
}

#[test]
fn every_compression_and_framing_gives_the_same_at_either_end() {
    for terms in TERMS {
        let script = session(terms);
        let at_server: Script = script.iter().map(|(flow, bytes)| (flow.opposite(), bytes.clone())).collect();
        for (end, script) in [(End::client(), script), (End::connection(0).1, at_server)] {
            assert_eq!(Wire::new(end).play(&script).messages()[1..], all_messages(), "{terms}");
            assert_any_split_decodes_the_same(end, &script);
        }
    }
}

#[test]
fn a_cut_at_any_byte_makes_no_difference() {
    for terms in ["", DEFLATE] {
        let script = session(terms);
        for (step, (flow, bytes)) in script.iter().enumerate() {
            for cut in 1..bytes.len() {
                let mut wire = Wire::client();
                wire.play(&script[..step]).transfer(*flow, &bytes[..cut]).transfer(*flow, &bytes[cut..]);
                assert_eq!(wire.play(&script[step + 1..]).messages()[1..], all_messages());
            }
        }
    }
}

#[test]
fn the_examples_of_rfc_7692_stay_in_step() {
    // They are "Hello": compressed, by reference to that, stored, and in a last block.
    let examples: [&[u8]; 4] = [
        b"\xc1\x07\xf2\x48\xcd\xc9\xc9\x07\x00",
        b"\xc1\x05\xf2\x00\x11\x00\x00",
        b"\xc1\x0b\x00\x05\x00\xfa\xffHello\x00",
        b"\xc1\x08\xf3\x48\xcd\xc9\xc9\x07\x00\x00",
    ];
    let (mut wire, _, mut server) = connected(DEFLATE);
    assert_eq!(wire.read(examples.concat()).read(server.text(reply(1))).seen(), ["Ok #1"]);
}

#[test]
fn a_frame_may_come_with_the_upgrade_and_be_longer_than_the_window() {
    let long = const_hex::encode(noise(&mut Rng::with_seed(1), 50_000));
    for terms in ["", DEFLATE] {
        let (mut wire, [mut client, mut server]) = (Wire::client(), Sender::pair(terms));
        wire.write(upgrade()).read([accept(terms), server.text(reply(9))].concat());
        for (id, text) in [(1, &long[..]), (2, &long[70_000..]), (3, "")] {
            wire.write(client.text(call_with(id, &format!(r#"{{"text":"{text}"}}"#))));
        }
        assert_eq!(wire.messages()[1..], ["Ok #9".into(), called(1), called(2), called(3)]);
    }
}

#[test]
fn any_gap_is_counted_and_only_a_compressed_context_loses_more_than_it_touches() {
    for terms in ["", ALONE, DEFLATE] {
        for seed in 0..400 {
            let (mut wire, step, lost) =
                with_a_gap(End::client(), &session(terms), &mut Rng::with_seed(seed));
            if step < 2 {
                continue;
            }
            let mut seen = wire.seen();
            assert!(seen.contains(&format!("gap Dropped of {lost}")), "seed {seed}: {seen:?}");
            let is_spoilt = terms == DEFLATE && seen.contains(&"gap Websocket".into());
            seen.retain(|text| !["gap ", "http ", "plain "].iter().any(|it| text.starts_with(it)));
            assert!(seen.iter().all(|text| all_messages().contains(text)), "seed {seed}: {seen:?}");
            for (index, message) in all_messages().iter().enumerate() {
                let is_later_in_flow = index + 2 > step && index % 2 == step % 2;
                let may_be_lost = index + 2 == step || (is_spoilt && is_later_in_flow);
                assert!(may_be_lost || seen.contains(message), "{terms}, seed {seed}: {seen:?}");
            }
        }
    }
}

#[test]
fn a_message_that_repeats_a_lost_one_is_a_gap_and_never_a_guess() {
    let (mut wire, mut client, _) = connected(DEFLATE);
    wire.write(client.text(call(1))).lose(Write, client.text(call(2)).len());
    wire.write(client.text(call(3))).write(client.text(call(4)));
    assert_eq!(wire.messages(), [&called(1), "gap Dropped", "gap Websocket"]);
}

#[test]
fn a_late_attach_knows_the_frames_at_either_end() {
    for terms in ["", ALONE] {
        let script = &session(terms)[2..];
        assert_eq!(Wire::client().read([PING, 0]).play(script).seen(), all_messages());
        assert_eq!(Wire::client().play(&script[1..]).seen(), all_messages()[1..]);
        let request = Wire::new(End::connection(0).1).read(&script[0].1).request();
        assert_eq!(request.websocket().and_then(|server| server.address).map(|it| it.port()), Some(80));
    }
    let long = call_with(1, &format!(r#"{{"text":"{}"}}"#, "x".repeat(100_000)));
    assert_eq!(Wire::client().write(Sender::pair("")[0].text(long)).seen(), [called(1)]);
}

#[test]
fn a_late_attach_counts_what_it_cannot_read() {
    assert_eq!(Wire::client().play(&session(DEFLATE)[7..]).seen(), ["gap Websocket"]);
    let script = session("");
    let seen = Wire::client().write(&script[2].1[9..]).play(&script[3..]).seen();
    assert_eq!((&*seen[0], &seen[1..]), ("gap Websocket", &all_messages()[1..]));
}

#[test]
fn other_binary_protocols_are_not_taken_for_frames() {
    let (mut wire, mut rng) = (Wire::client(), Rng::with_seed(1));
    for _ in 0..20_000 {
        // Each has a header that fits its length, which is more than chance would give.
        let (flags, length) =
            (FINAL | rng.choice([TEXT, BINARY, TEXT | COMPRESSED]).unwrap(), rng.usize(..60));
        wire.write(Sender::pair("")[rng.usize(..2)].frame(flags, noise(&mut rng, length)));
    }
    // MessagePack begins a map of one entry as a text frame begins.
    wire.write(b"\x81\xa4type\xd9\x22{\"some\":\"json in a string of it\"}");
    assert_eq!(wire.write(format!("\n{}", line(call(1)))).seen(), [called(1)]);
}

#[test]
fn the_upgrades_context_speaks_only_for_a_clients_call_that_has_none() {
    let bare = r#"{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"echo"}}"#;
    let (mut wire, mut client, mut server) = connected("");
    let seen = wire.write(client.text(call(1))).write(client.text(bare)).read(server.text(bare)).seen();
    assert_eq!(seen, [&called(1), "tools/call #2 echo header=99", "tools/call #2 echo"]);
    let is_in_doubt =
        |text: &str| Wire::client().write(client.frame(FINAL | TEXT, text)).request().has_unknown_headers;
    assert_eq!([&call(1), bare].map(is_in_doubt), [false, true]);
}

#[test]
fn a_call_that_both_ends_see_counts_once_and_a_close_ends_the_session() {
    let (mut judged, (mut client, mut server)) = (Judged::new(), End::connection(0));
    for (flow, bytes) in &session(DEFLATE)[..9] {
        let (writer, reader) =
            if *flow == Write { (&mut client, &mut server) } else { (&mut server, &mut client) };
        writer.at.time = writer.at.time.max(reader.at.time);
        judged.transfer(writer, Write, bytes);
        reader.at.time = writer.at.time;
        judged.transfer(reader, Read, bytes);
    }
    let records = judged.records();
    let outcomes: Vec<_> = records.iter().filter_map(|record| record.rsplit(' ').next()).collect();
    assert_eq!(outcomes, ["Ok", "Ok", "Ok", "Unanswered"]);
    assert_eq!(Wire::client().play(&session("")).close(Read).seen().last().unwrap(), "hangup");
}

#[test]
fn what_cannot_be_read_is_named() {
    for extensions in ["x-webkit-deflate-frame", "permessage-deflate, mux", "permessage-deflate; level=9"] {
        let terms = format!("Sec-WebSocket-Extensions: {extensions}");
        assert_eq!(Wire::client().play(&session(&terms)).messages()[1..], ["gap Websocket"]);
    }
    let [_, mut server] = Sender::pair(ALONE);
    for (bytes, reason) in [
        (server.frame(FINAL | 0x20 | TEXT, ""), "Malformed"),
        (server.frame(FINAL | 3, ""), "Malformed"),
        (server.frame(PING & !FINAL, ""), "Malformed"),
        ([server.frame(TEXT, "{"), server.frame(TEXT, "")].concat(), "Malformed"),
        (server.frame(FINAL | COMPRESSED | TEXT, [0xff; 9]), "Malformed"),
        ([&[FINAL | TEXT, 127][..], &[0xff; 8]].concat(), "Malformed"),
        (server.text(" ".repeat(21 << 20)), "MessageTooLarge"),
        (server.frame(FINAL | TEXT, " ".repeat(21 << 20)), "MessageTooLarge"),
        (server.frame(FINAL, "the rest"), "Websocket"),
        (server.text(format!(r#"42["message",{}]"#, call(1))), "Websocket"),
        (server.text(r#"{"toolCall":{"functionCalls":[]}}"#), "Websocket"),
    ] {
        let seen = connected(ALONE).0.read(bytes).read(server.text(reply(1))).messages();
        assert_eq!(seen, [&format!("gap {reason}"), "Ok #1"]);
    }
    let extended = framing::Sender::new().head(1, &[(":method", "CONNECT"), (":protocol", "websocket")]);
    assert_eq!(Wire::client().write(framing::preface()).write(extended).seen(), ["gap Websocket"]);
}

#[test]
fn other_messages_are_no_loss_unless_the_subprotocol_is_mcp() {
    let others = |terms| {
        let (mut wire, mut client, server) = connected(terms);
        wire.write(client.text(r#"{"type":"chat"}"#))
            .read(server.frame(FINAL | BINARY, [0xff; 99]))
            .close(Read)
            .seen()
    };
    assert_eq!(["", "Sec-WebSocket-Protocol: mcp"].map(others), [vec![], vec!["gap Websocket".to_owned()]]);
}

#[test]
fn a_thousand_compressed_connections_leave_the_budget_to_others() {
    let (mut wire, script) = (Wire::client(), &session(DEFLATE)[..4]);
    for number in 0..1000 {
        wire.end = End::connection(number).0;
        assert_eq!(wire.play(script).messages()[1..], all_messages()[..2]);
    }
    assert!(wire.decoder.shared.budget.is_ample());
}

#[test]
fn any_corruption_stays_in_its_stream() {
    for script in [session(""), session(DEFLATE), session(ALONE).split_off(2)] {
        assert_corruption_stays_in_its_stream(End::client(), &script);
    }
}
