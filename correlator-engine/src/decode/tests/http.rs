//! HTTP/1: bodies in every framing, sessions, and the ways that an exchange ends.

use super::{
    samples::*,
    wire::{End, Judged, Wire},
};
use crate::wire::{
    Digest, Event,
    Flow::{Read, Write},
    Route,
};

fn answered_by(response: impl AsRef<[u8]>) -> Vec<String> {
    let mut wire = Wire::client();
    wire.write(post(call(1))).seen();
    wire.read(response).close(Read).seen()
}

fn sessions(wire: &mut Wire) -> Vec<Option<Digest>> {
    let session = |(route, _)| if let Route::Http(exchange) = route { exchange.session } else { None };
    wire.routed().into_iter().map(session).collect()
}

#[test]
fn every_framing_of_a_reply_gives_the_same() {
    let (text, interim) = (reply(1), b"HTTP/1.1 100 Continue\r\n\r\n".to_vec());
    let framings = [
        ok(&text),
        [interim, ok(&text)].concat(),
        response("200 Très bien (HTTP/1.1).", "", &text),
        response("200", "", &text),
        response("200 OK", GZIP, gzip(&text)),
        response("200 OK", GZIP, [gzip(&text[..9]), gzip(&text[9..])].concat()),
        response("200 OK", "content-encoding: Deflate\r\n", deflate(&text)),
        format!("HTTP/1.0 200 OK\n\n{text}").into(),
        [streaming(JSON), chunk(&text[..9]), chunk(&text[9..]), chunk("")].concat(),
        [streaming(""), format!("{:04X};a=b\n{text}\n0\r\nTrailer: 1\r\n\r\n", text.len()).into()].concat(),
        [streaming(EVENTS), chunk(event(&text)), chunk("")].concat(),
        response("200 OK", &[EVENTS, GZIP].concat(), gzip(event(&text))),
        response("200 OK", EVENTS, format!("\u{feff}data:{text}\r\r")),
        response(
            "200 OK",
            EVENTS,
            format!("id: 1\ndata:\n\n: ping\ndata: {}\n\n", text.replace(',', ",\ndata: ")),
        ),
    ];
    for framing in framings {
        let expected = ["http 200 None", "Ok #1", "http end Whole"];
        assert_eq!(answered_by(&framing), expected, "{}", framing.escape_ascii());
    }
}

#[test]
fn events_are_read_as_they_come_and_may_hold_requests() {
    let mut wire = Wire::client();
    wire.write(post(call(1))).read(streaming(EVENTS)).seen();
    let asks = r#"{"jsonrpc":"2.0","id":1,"method":"roots/list"}"#;
    assert_eq!(wire.read(chunk(event(asks))).seen(), ["roots/list #1"]);
    assert_eq!(wire.read(chunk(event(format!("[{},{}]", reply(1), reply(2))))).seen(), ["Ok #1", "Ok #2"]);
}

#[test]
fn context_headers_are_read_in_any_case_and_number() {
    let with = |headers: String| Wire::client().write(request("POST /", &headers, call(1))).request().header;
    let parent = traceparent(2);
    let plain = with(format!("traceparent: {parent}\r\ntracestate: a=1,b=2\r\n")).unwrap();
    assert_eq!((&*plain.traceparent(), plain.members().count()), (&*parent, 2));
    let odd = with(format!("TRACESTATE:a=1\nTraceParent: \t{parent} \nTracestate: b=2\r\n"));
    assert_eq!(odd.unwrap(), plain);
    assert_eq!(with(format!("traceparent: {parent}\r\n").repeat(2)).unwrap().parent, None);
    assert_eq!(with(format!("x-traceparent: {parent}\r\ntracestate: a=1\r\n")), None);
}

#[test]
fn responses_with_no_body_do_not_swallow_the_next() {
    for (target, status) in [("HEAD /", "200 OK"), ("GET /", "304 Not Modified"), ("GET /", "204 No Content")]
    {
        let mut wire = Wire::client();
        wire.write(request(target, "", "")).write(post(call(1)));
        wire.read(format!("HTTP/1.1 {status}\r\nContent-Length: 500\r\n\r\n")).read(ok(reply(1)));
        assert_eq!(wire.messages(), [called(1), "Ok #1".into()]);
    }
}

#[test]
fn a_session_spans_connections_until_it_is_deleted_or_refused() {
    let (id, mut wire) = ("MCP-Session-ID: secret\r\n", Wire::client());
    wire.write(post(call(1))).read(response("200 OK", id, ""));
    let assigned = sessions(&mut wire)[1].unwrap();
    wire.end = End::connection(1).0;
    assert_eq!(sessions(wire.write(request("POST /mcp", &id.to_lowercase(), call(2)))), [Some(assigned)]);
    assert_eq!(wire.read(response("404 Not Found", "", "")).seen()[0], "http 404 Refused");
    for (target, status, expected) in
        [("DELETE /mcp", "200", "Deleted"), ("DELETE /mcp", "405", "None"), ("GET /mcp", "404", "None")]
    {
        wire.write(request(target, id, "")).read(response(status, "", ""));
        assert_eq!(wire.seen()[0], format!("http {status} {expected}"));
    }
}

fn legacy_stream(url: &str) -> Wire {
    let mut wire = Wire::client();
    wire.write(request("GET /sse", "Accept: text/event-stream\r\n", ""));
    wire.read(streaming(EVENTS)).read(chunk(format!("event: endpoint\ndata: {url}\n\n"))).seen();
    wire
}

#[test]
fn the_2024_transport_joins_posts_to_their_stream_by_any_url() {
    for url in ["/messages/?session_id=s1", "/m?sessionId=s1", "/inbox/s1"] {
        let mut wire = legacy_stream(url);
        let on_stream = sessions(wire.read(chunk(event(reply(1)))))[0].unwrap();
        wire.end = End::connection(1).0;
        assert_eq!(sessions(wire.write(request(&format!("POST {url}"), "", call(1)))), [Some(on_stream)]);
        let other = request(&format!("POST {url}2"), "", call(1));
        assert_ne!(sessions(wire.write(other)), [Some(on_stream)]);
    }
}

#[test]
fn a_2024_session_ends_with_its_stream_and_not_with_a_gap() {
    assert_eq!(legacy_stream("/m").close(Read).seen(), ["http end Broken with session"]);
    let seen = legacy_stream("/m").lose(Read, 50).read(chunk(event(reply(1)))).seen();
    assert_eq!(seen, ["gap Dropped of 50", "http end Lost", "Ok #1"]);
}

#[test]
fn closing_the_response_cancels_a_stateless_call_and_a_gap_does_not() {
    for (is_gap, expected) in [(false, "tools/call Http Cancelled"), (true, "tools/call Http Unanswered")] {
        let (mut judged, mut end) = (Judged::new(), End::client());
        judged.transfer(&mut end, Write, post(stateless_call(1)));
        judged.transfer(&mut end, Read, streaming(EVENTS));
        match is_gap {
            true => judged.0.event(Event::Dropped(&end.lose(Read, 100))),
            false => judged.close(&mut end),
        }
        assert_eq!(judged.records(), [expected]);
    }
}

#[test]
fn an_early_response_goes_to_the_next_request_unless_its_own_was_lost() {
    for (lost, replies) in [(0, 2), (100, 1)] {
        let mut wire = Wire::client();
        wire.write(post(call(1))).read(ok(reply(1))).lose(Write, lost).seen();
        wire.read(ok(reply(2))).end.at.thread += 1;
        let seen = wire.write(post(call(2))).seen();
        assert_eq!(seen.iter().filter(|text| *text == "Ok #2").count(), replies);
    }
}

#[test]
fn a_rest_send_is_a_call_only_with_its_body() {
    let header = format!("traceparent: {}\r\n", traceparent(3));
    let send = request("POST /v1/message:send", &header, r#"{"message":{"messageId":"m","taskId":"t"}}"#);
    let task = ok(r#"{"task":{"id":"t","status":{"state":"TASK_STATE_COMPLETED"}}}"#);
    let whole = Wire::client().write(&send).read(&task).messages();
    assert_eq!(whole, ["SendMessage message=m task=t header=3", "Ok t=completed"]);
    let spoilt = Wire::client().write(&send[..send.len() - 5]).lose(Write, 5).read(&task).messages();
    assert_eq!(spoilt, ["gap Dropped", "plain POST header=3"]);
}

#[test]
fn a_large_foreign_body_is_skipped_at_no_loss() {
    let mut wire = Wire::client();
    wire.write(request("GET /video", "", "")).read("HTTP/1.1 200 OK\r\nContent-Length: 1000000\r\n\r\n");
    assert!(wire.decoder.next_skip().is_some());
    wire.lose(Read, 999_999).read("x").write(post(call(1))).read(ok(reply(1)));
    assert_eq!(wire.messages(), [called(1), "Ok #1".into()]);
}

#[test]
fn what_cannot_be_read_is_named() {
    let unknown = response("200 OK", &format!("{JSON}Content-Encoding: compress\r\n"), "?");
    assert_eq!(answered_by(unknown)[0], "gap ContentEncoding of 1");
    let export = request(
        "POST /v1/traces",
        "Content-Type: application/x-protobuf\r\nContent-Encoding: snappy\r\n",
        "??",
    );
    assert!(Wire::client().write(export).seen().contains(&"gap ContentEncoding of 2".into()));
    let export = request("POST /v1/traces", "Content-Type: application/x-protobuf\r\n", [0x0a, 0x7f, 1]);
    assert!(Wire::client().write(export).seen().contains(&"gap Malformed of 3".into()));
    let upgraded = "HTTP/1.1 101 Switching Protocols\r\nUpgrade: SPDY/3.1\r\n\r\n";
    assert!(answered_by(upgraded).contains(&"gap Websocket".into()));

    let mut wire = Wire::client();
    wire.write(post(call(1))).read(streaming(&[EVENTS, GZIP].concat())).read("ff\r\n").seen();
    assert_eq!(wire.lose(Read, 5).read("more").seen(), ["gap Dropped of 5", "gap Malformed of 4"]);
}

#[test]
fn gzip_is_undone_as_a_transfer_coding_too() {
    let head = format!("HTTP/1.1 200 OK\r\n{JSON}Transfer-Encoding: gzip, chunked\r\n\r\n");
    let mut wire = Wire::client();
    wire.write(post(call(1))).read([head.into(), chunk(gzip(reply(1))), chunk("")].concat());
    assert_eq!(wire.messages(), [called(1), "Ok #1".into()]);
}

#[test]
fn a_late_attach_finds_the_next_head_after_the_rest_of_a_body() {
    let mut wire = Wire::client();
    wire.write(&call(1)[20..]).read(ok(reply(1))).write(post(call(2))).read(ok(reply(2)));
    assert_eq!(wire.messages(), ["Ok #1".into(), called(2), "Ok #2".into()]);
}
