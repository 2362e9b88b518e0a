//! HTTP/2: frames, streams, and a header table that may be unknown.

use fastrand::Rng;

use super::{
    framing::*,
    properties::{assert_any_split_decodes_the_same, assert_corruption_stays_in_its_stream, with_a_gap},
    samples::*,
    wire::{End, Judged, Script, Wire},
};
use crate::wire::Flow::{Read, Write};

const UNKNOWN_TABLE: &str = "gap Http2HeaderTable";
const STREAM: &str = "text/event-stream";

/// A client's end after the prefaces, and the two senders.
pub fn connected() -> (Wire, Sender, Sender) {
    let mut wire = Wire::client();
    wire.write(preface()).read(settings());
    (wire, Sender::new(), Sender::new())
}

fn called_with_header(id: u8) -> String {
    format!("{} header={id}", called(id))
}

/// After the prefaces, each step is one request or one response.
pub fn conversation() -> Script {
    let (mut client, mut server) = (Sender::new(), Sender::new());
    let mut script = vec![(Read, settings()), (Write, preface())];
    for id in [1, 3, 5, 7] {
        let stream = id.into();
        let response = match id {
            1 | 5 => server.ok(stream, reply(id)),
            _ => {
                [server.begin(stream, STREAM), data(stream, event(reply(id))), last_data(stream, "")].concat()
            }
        };
        script.extend([(Write, client.post(stream, call(id))), (Read, response)]);
    }
    script
}

/// One call, in every kind of frame that can carry or interrupt it.
fn ornate() -> Script {
    let (mut client, mut server) = (Sender::new(), Sender::new());
    let block = client.block(&[(":method", "POST"), (":path", "/"), ("traceparent", &traceparent(1))]);
    let padded = |content: &[u8]| [&[3], content, &[0; 3]].concat();
    let request = [
        frame(HEADERS, PADDED | PRIORITY, 1, padded(&[&[0, 0, 0, 0, 15], &block[..7]].concat())),
        frame(CONTINUATION, 0, 1, ""),
        frame(CONTINUATION, END_HEADERS, 1, &block[7..]),
        frame(DATA, PADDED, 1, padded(&call(1).as_bytes()[..20])),
        frame(0xb, 0xff, 1, "an extension"),
        data(1, &call(1)[20..]),
        client.trailers(1, &[("checksum", "1")]),
    ];
    let hints = server.head(1, &[(":status", "103")]);
    let promised = server.block(&[(":method", "GET"), ("content-encoding", "gzip")]);
    let response = [
        hints,
        frame(PUSH_PROMISE, END_HEADERS, 1, [&[0, 0, 0, 2], &promised[..]].concat()),
        server.ok(2, reply(9)),
        server.head(1, &[(":status", "200"), ("content-encoding", "gzip")]),
        data(1, gzip(reply(1))),
        server.trailers(1, &[("checksum", "1")]),
    ];
    vec![(Write, preface()), (Read, settings()), (Write, request.concat()), (Read, response.concat())]
}

#[test]
fn continuations_padding_promises_and_trailers_make_no_difference() {
    let seen = Wire::client().play(&ornate()).seen();
    assert_eq!(seen, [&called_with_header(1), "http 200 None", "Ok #1", "http end Whole"]);
}

#[test]
fn interleaved_streams_are_kept_apart() {
    let (mut wire, mut client, mut server) = connected();
    let [one, three] =
        [1, 3].map(|id| client.head(id, &[(":method", "POST"), ("traceparent", &traceparent(id as u8))]));
    wire.write(
        [one, three, data(1, &call(1)[..50]), last_data(3, call(3)), last_data(1, &call(1)[50..])].concat(),
    );
    wire.read([server.begin(1, STREAM), data(1, &event(reply(1))[..30]), server.ok(3, reply(3))].concat());
    wire.read(last_data(1, &event(reply(1))[30..]));
    assert_eq!(wire.messages(), [&called_with_header(3), &called_with_header(1), "Ok #3", "Ok #1"]);
}

#[test]
fn a_reset_ends_its_own_stream_alone() {
    for (flow, ending) in [(Write, "http end Cut"), (Read, "http end Broken")] {
        let (mut wire, mut client, mut server) = connected();
        wire.write(client.post(1, call(1))).write(client.post(3, call(3))).seen();
        assert_eq!(wire.transfer(flow, reset(1)).seen(), [ending]);
        assert_eq!(wire.read(server.ok(1, reply(1))).read(server.ok(3, reply(3))).messages(), ["Ok #3"]);
    }
}

#[test]
fn a_reset_or_a_close_cancels_a_stateless_call() {
    let (mut judged, mut end, mut client) = (Judged::new(), End::client(), Sender::new());
    let calls = [client.post(1, stateless_call(1)), client.post(3, stateless_call(3))].concat();
    judged.transfer(&mut end, Write, [preface(), calls, reset(1)].concat());
    judged.close(&mut end);
    assert_eq!(judged.records(), ["tools/call Http Cancelled"; 2]);
}

#[test]
fn a_client_may_close_on_a_whole_reply_before_its_stream_ends() {
    let whole = reply(1);
    for (body, outcome) in [(&whole[..], "Ok"), (&whole[..whole.len() - 1], "Unanswered")] {
        let (mut judged, mut end, mut server) = (Judged::new(), End::client(), Sender::new());
        judged.transfer(&mut end, Write, [preface(), Sender::new().post(1, call(1))].concat());
        judged.transfer(
            &mut end,
            Read,
            [settings(), server.begin(1, "application/json"), data(1, body)].concat(),
        );
        judged.close(&mut end);
        assert_eq!(judged.records(), [format!("tools/call Http {outcome}")]);
    }
}

#[test]
fn thousands_of_connections_are_read_at_both_ends() {
    let mut judged = Judged::new();
    let cookie = "c".repeat(3000);
    for number in 0..3000 {
        let (mut client, mut server) = End::connection(number);
        let head = Sender::new().head(1, &[(":method", "POST"), (":path", "/mcp"), ("cookie", &cookie)]);
        let request = [preface(), head, last_data(1, call(1))].concat();
        let response = [settings(), Sender::new().ok(1, reply(1))].concat();
        judged.transfer(&mut client, Write, &request);
        judged.transfer(&mut server, Read, &request);
        judged.transfer(&mut server, Write, &response);
        judged.transfer(&mut client, Read, &response);
    }
    assert_eq!(judged.records(), ["tools/call Http Ok"; 3000]);
    assert_eq!(judged.0.summary().gaps.len(), 0);
}

#[test]
fn an_upgraded_request_is_answered_on_the_first_stream() {
    let (mut wire, mut client, mut server) = (Wire::client(), Sender::new(), Sender::new());
    wire.write(request("POST /mcp", "Upgrade: h2c\r\n", call(1)));
    let switching = b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: h2c\r\n\r\n".to_vec();
    wire.read([switching, settings(), server.ok(1, reply(1))].concat());
    wire.write(preface()).write(client.post(3, call(3))).read(server.ok(3, reply(3)));
    assert_eq!(wire.messages(), [&called(1), "Ok #1", &called_with_header(3), "Ok #3"]);
}

#[test]
fn a_late_attach_reads_bodies_and_says_that_the_table_is_unknown() {
    let mut wire = Wire::client();
    let seen = wire.play(&conversation()[6..]).messages();
    assert_eq!(seen, [UNKNOWN_TABLE, &called(5), "Ok #5", &called(7), "Ok #7"]);
    let in_a_stream = Wire::client().read(data(9, event(reply(9)))).messages();
    assert_eq!(in_a_stream, [UNKNOWN_TABLE, "Ok #9"]);
}

#[test]
fn entries_added_after_a_loss_are_known() {
    let (mut wire, mut client, _) = connected();
    wire.lose(Write, client.head(1, &[(":method", "POST"), ("user-agent", "lost")]).len()).seen();
    wire.write(client.post(3, call(3))).write(client.post(5, call(5)));
    assert_eq!(wire.messages(), [3, 5].map(called_with_header));
}

#[test]
fn a_header_is_never_taken_from_the_table_as_it_was_before_a_loss() {
    let (mut wire, mut client, _) = connected();
    let mut send = |id: u8, span| {
        let head = client.head(id.into(), &[(":method", "POST"), ("traceparent", &traceparent(span))]);
        [head, last_data(id.into(), call(id))].concat()
    };
    // The third refers to the newest entry, which the second has added.
    wire.write(send(1, 1)).lose(Write, send(3, 3).len()).seen();
    assert_eq!(wire.write(send(5, 3)).messages(), [UNKNOWN_TABLE, &called(5)]);
}

#[test]
fn a_call_whose_headers_one_end_missed_is_one_call_and_lacks_nothing() {
    let bare = r#"{"jsonrpc":"2.0","id":1,"method":"tools/call"}"#;
    let (mut judged, (mut client, mut server), mut sender) =
        (Judged::new(), End::connection(0), Sender::new());
    judged.transfer(&mut server, Read, [preface(), sender.post(1, "")].concat());
    let request = sender.post(3, bare);
    judged.transfer(&mut client, Write, &request);
    judged.transfer(&mut server, Read, &request);
    assert_eq!(judged.records(), ["tools/call Http Unanswered"]);

    let (mut judged, mut client) = (Judged::new(), End::client());
    let head = Sender::new().head(1, &[(":method", "POST")]);
    judged.transfer(&mut client, Write, [head, last_data(1, bare)].concat());
    assert!(judged.records().contains(&"NoContext".into()));
}

#[test]
fn a_gap_inside_a_frame_spoils_one_message_and_not_the_table() {
    let (mut wire, mut client, mut server) = connected();
    let spoilt = client.post(1, call(1));
    wire.write(&spoilt[..spoilt.len() - 9]).lose(Write, 9).read(server.ok(1, ""));
    let seen = wire.write(client.post(3, call(3))).messages();
    assert_eq!(seen, ["gap Dropped", "plain POST header=1", &called_with_header(3)]);
}

#[test]
fn any_split_decodes_the_same() {
    for script in [conversation(), ornate()] {
        assert_any_split_decodes_the_same(End::client(), &script);
        assert_corruption_stays_in_its_stream(End::client(), &script);
    }
}

#[test]
fn any_gap_loses_only_the_bodies_that_it_touches_and_invents_no_header() {
    let (script, mut whole) = (conversation(), Wire::client());
    let by_step: Vec<_> =
        script.iter().map(|(flow, bytes)| whole.transfer(*flow, bytes).messages()).collect();
    let without_header = |text: &String| text.split(" header=").next().unwrap().to_owned();
    for seed in 0..2000 {
        let (mut wire, step, lost) = with_a_gap(End::client(), &script, &mut Rng::with_seed(seed));
        let mut seen = wire.seen();
        assert!(seen.contains(&format!("gap Dropped of {lost}")), "seed {seed}: {seen:?}");
        let says_so = seen.contains(&UNKNOWN_TABLE.into());
        seen.retain(|text| !["gap ", "http ", "plain "].iter().any(|it| text.starts_with(it)));
        for text in &seen {
            let is_right = by_step.concat().contains(text) || (says_so && !text.contains("header="));
            assert!(is_right, "seed {seed}: {seen:?}");
        }
        let touched: Vec<_> = by_step[step].iter().map(without_header).collect();
        let [seen, expected] = [seen, by_step.concat()]
            .map(|all| all.iter().map(without_header).filter(|it| !touched.contains(it)).collect::<Vec<_>>());
        assert_eq!(seen, expected, "seed {seed}");
    }
}

/// What `bad` gives, before a good request that needs nothing from the table.
fn before_a_call(bad: Vec<u8>) -> Vec<String> {
    let (mut wire, mut client, _) = connected();
    let mut seen = wire.write(bad).messages();
    assert_eq!(wire.write(client.post(3, call(3))).messages(), [called_with_header(3)]);
    seen.retain(|text| text != UNKNOWN_TABLE);
    seen
}

#[test]
fn hpack_bombs_are_named() {
    let entry = Sender::new().block(&[("a", &"x".repeat(4000))]);
    let repeated = frame(HEADERS, END_HEADERS, 1, [entry, vec![0xbe; 16_000]].concat());
    assert_eq!(before_a_call(repeated), ["gap MessageTooLarge"]);
    let more = frame(CONTINUATION, 0, 1, [0x82; 16_000]).repeat(100);
    let endless = [frame(HEADERS, 0, 1, ""), more, frame(CONTINUATION, END_HEADERS, 1, "")].concat();
    assert_eq!(before_a_call(endless), ["gap MessageTooLarge"]);
    let huge_table = frame(HEADERS, END_HEADERS, 1, [0x3f, 0xff, 0xff, 0xff, 0x7f]);
    assert_eq!(before_a_call(huge_table), ["gap Malformed"]);
}

#[test]
fn illegal_frames_are_named() {
    for bad in [
        data(0, "on no stream"),
        frame(DATA, PADDED, 1, [200, 1, 2]),
        frame(HEADERS, END_HEADERS | PRIORITY, 1, "abc"),
        [frame(HEADERS, 0, 1, ""), data(1, "inside a block")].concat(),
        frame(HEADERS, END_HEADERS, 1, [0x40, 0x7f]),
    ] {
        assert_eq!(before_a_call(bad), ["gap Malformed"]);
    }
}

#[test]
fn streams_that_are_never_answered_are_given_up_and_counted() {
    let (mut wire, mut client, _) = connected();
    for stream in 0..4096 {
        wire.write(client.trailers(2 * stream + 1, &[(":method", "GET")]));
    }
    assert_eq!(wire.messages(), [""; 0]);
    assert_eq!(
        wire.write(client.post(8193, call(1))).messages(),
        ["gap TooManyExchanges", &called_with_header(1)]
    );
}

#[test]
fn other_binary_protocols_are_not_taken_for_http_2() {
    let (mut wire, mut rng) = (Wire::client(), Rng::with_seed(1));
    for length in 0..600 {
        let noise = noise(&mut rng, length);
        wire.write([&(length as u32).to_be_bytes(), &noise[..]].concat())
            .read(1_u64.to_be_bytes().repeat(length));
    }
    assert_eq!(wire.write("\n").write(line(call(1))).seen(), [called(1)]);
}
