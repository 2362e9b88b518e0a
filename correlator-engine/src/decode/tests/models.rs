//! The odd corners of the providers' replies. The live tests have the usual ones, with each vendor's own client.

use std::io::Write;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};

use super::wire::Wire;
use crate::{
    decode::{digest::Digester, framing::json},
    wire::{ModelEvent, Observation},
};

const PROMPT: &str = r#"{"model":"m","messages":[{"role":"user","content":"Hello"}],"tools":[]}"#;
const EVENTS: &str = "content-type: text/event-stream\r\n";
const JSON: &str = "content-type: application/json\r\n";

fn post(path: &str, body: &str) -> String {
    format!("POST {path} HTTP/1.1\r\ncontent-length: {}\r\n\r\n{body}", body.len())
}

/// Each event, and each ask as its tool and whether its arguments are `{"a": "é}"}`, none or others.
fn told(wire: &mut Wire) -> Vec<String> {
    let digest = |digester: &Digester| digester.arguments(json::Value(r#"{"a":"é}"}"#.as_bytes()));
    let known = digest(&wire.decoder.shared.interpreter.digester);
    let tell = |observation| match observation {
        Observation::Model(.., ModelEvent::Asked(ask)) if Some(ask.arguments) == known => {
            Some(format!("{} a", ask.tool))
        }
        Observation::Model(.., ModelEvent::Asked(ask)) if ask.arguments.0 == 0 => {
            Some(format!("{} none", ask.tool))
        }
        Observation::Model(.., ModelEvent::Asked(ask)) => Some(format!("{} other", ask.tool)),
        Observation::Model(.., ModelEvent::Unread) => Some("unread".into()),
        Observation::Gap(gap) => Some(format!("{:?}", gap.reason)),
        _ => None,
    };
    wire.decoder.observations().filter_map(tell).collect()
}

/// The asks that are known while the response is still open. They are the same however its bytes are cut.
#[track_caller]
fn asks(headers: &str, body: &[u8]) -> Vec<String> {
    let [whole, bytewise] = [body.len(), 1].map(|size| {
        let mut wire = Wire::client();
        wire.write(post("/v1/any", PROMPT)).read(format!("HTTP/1.1 200 OK\r\n{headers}\r\n"));
        body.chunks(size).for_each(|piece| _ = wire.read(piece));
        told(&mut wire)
    });
    assert_eq!(whole, bytewise);
    whole
}

fn sse(events: &[Value]) -> Vec<u8> {
    events.iter().flat_map(|event| format!("data: {event}\n\n").into_bytes()).collect()
}

fn chat(calls: &[Value]) -> Vec<u8> {
    sse(&calls.iter().map(|call| json!({"choices": [{"delta": {"tool_calls": [call]}}]})).collect::<Vec<_>>())
}

#[test]
fn an_ask_is_known_as_soon_as_its_arguments_are_whole() {
    let opens = |index: Value, id, text| json!({"index": index, "id": id, "function": {"name": id, "arguments": text}});
    let more = |index: Value, text| json!({"index": index, "function": {"arguments": text}});
    let interleaved = [
        opens(0.into(), "f", r#"{"a":"\u0"#),
        opens(1.into(), "g", "{"),
        more(1.into(), "}"),
        more(0.into(), r#"0e9}"}"#),
    ];
    assert_eq!(asks(EVENTS, &chat(&interleaved)), ["g none", "f a"]);
    for index in [json!(0), Value::Null] {
        let clone = [
            opens(index.clone(), "f", ""),
            opens(index.clone(), "g", r#"{"a":"#),
            opens(index, "g", r#""é}"}"#),
        ];
        assert_eq!(asks(EVENTS, &chat(&clone)), ["f none", "g a"]);
    }
    let cut = [
        chat(&[opens(0.into(), "f", r#"{"a":"#)]),
        sse(&[json!({"choices": [{"finish_reason": "length"}]})]),
    ];
    assert_eq!(asks(EVENTS, &cut.concat()), [""; 0]);
}

#[test]
fn a_block_may_come_with_the_message_or_be_closed_before_its_last_fragment() {
    let block = |kind, name, input| json!({"type": kind, "id": name, "name": name, "input": input});
    let start = |index, block| json!({"type": "content_block_start", "index": index, "content_block": block});
    let delta =
        |index, text| json!({"type": "content_block_delta", "index": index, "delta": {"partial_json": text}});
    let events = [
        json!({"type": "message_start", "message": {"content": [block("tool_use", "e", json!({"a": "é}", "b": null}))]}}),
        start(1, block("server_tool_use", "search", json!({}))),
        delta(1, "{}"),
        start(2, block("tool_use", "f", json!({}))),
        delta(2, r#"{"a":"#),
        json!({"type": "content_block_stop", "index": 2}),
        delta(2, r#""é}"}"#),
    ];
    assert_eq!(asks(EVENTS, &sse(&events)), ["e a", "f a"]);

    let wrapped = events.iter().flat_map(|event| {
        let payload = json!({"bytes": BASE64_STANDARD.encode(event.to_string())}).to_string();
        [&(payload.len() as u32 + 16).to_be_bytes(), &[0; 8][..], payload.as_bytes(), &[0; 4]].concat()
    });
    let frames = "content-type: application/vnd.amazon.eventstream\r\n";
    assert_eq!(asks(frames, &wrapped.collect::<Vec<_>>()), ["e a", "f a"]);
    assert_eq!(asks(frames, &[0; 12]), ["Malformed"]);
}

#[test]
fn only_the_asks_that_the_client_is_to_run_count_and_each_once() {
    let item =
        |kind, name| json!({"type": kind, "call_id": name, "name": name, "arguments": r#"{"a":"é}"}"#});
    let wrapper =
        json!({"type": "function_call", "name": "call_tool", "arguments": {"name": "g", "arguments": {}}});
    let output = [item("mcp_call", "hosted"), item("function_call", "f"), wrapper];
    let events = [
        json!({"type": "response.output_item.done", "item": output[1]}),
        json!({"type": "response.completed", "response": {"output": output}}),
    ];
    assert_eq!(asks(EVENTS, &sse(&events)), ["f a", "call_tool other", "g none"]);
}

#[test]
fn gemini_may_send_an_array_piecemeal_or_steps() {
    let chunk = json!({"candidates": [{"content": {"parts": [{"functionCall": {"name": "f", "args": {"a": "é}"}}}]}}]});
    assert_eq!(asks(JSON, format!("[{chunk:#}\n,\r\n{chunk}").as_bytes()), ["f a", "f a"]);
    let steps = [
        json!({"event_type": "step.start", "index": 1, "step": {"type": "function_call", "id": "1", "name": "f"}}),
        json!({"event_type": "step.delta", "index": 1, "delta": {"type": "arguments_delta", "arguments": r#"{"a":"é}"}"#}}),
    ];
    assert_eq!(asks(EVENTS, &sse(&steps)), ["f a"]);
}

#[test]
fn a_compressed_stream_is_read_as_it_comes() {
    let padding = sse(&[json!({"choices": [{"delta": {"content": "x".repeat(100_000)}}]})]);
    let plain = [padding, chat(&[json!({"function": {"name": "f", "arguments": "{}"}})])].concat();
    let flushed = |encoder: &mut dyn Write| encoder.write_all(&plain).and_then(|()| encoder.flush()).unwrap();
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    let mut zlib = flate2::write::ZlibEncoder::new(Vec::new(), Default::default());
    let mut brotli = brotli::CompressorWriter::new(Vec::new(), 4096, 1, 22);
    let mut zstd = zstd::Encoder::new(Vec::new(), 1).unwrap();
    [&mut gzip as &mut dyn Write, &mut zlib, &mut brotli, &mut zstd].into_iter().for_each(flushed);
    let bodies = [
        ("gzip", gzip.get_ref()),
        ("deflate", zlib.get_ref()),
        ("br", brotli.get_ref()),
        ("zstd", zstd.get_ref()),
    ];
    for (coding, body) in bodies {
        let headers = format!("{EVENTS}content-encoding: {coding}\r\n");
        assert_eq!(asks(&headers, body), ["f none"], "{coding}");
        assert_eq!(asks(&headers, &[0xff; 40]), ["Malformed"], "{coding}");
    }
}

#[test]
fn a_bomb_is_a_gap() {
    let mut wire = Wire::client();
    wire.write(post("/", PROMPT)).read(format!("HTTP/1.1 200 OK\r\n{JSON}content-encoding: zstd\r\n\r\n"));
    let spaces = zstd::encode_all(&*vec![b' '; 64 << 20], 1).unwrap();
    assert_eq!(told(wire.read(spaces)), ["MessageTooLarge"]);
}

#[test]
fn a_reply_is_read_when_it_is_polled_for_or_its_prompt_was_not_seen() {
    let body = json!({"output": [{"type": "function_call", "name": "f"}]}).to_string();
    let response = format!("HTTP/1.1 200 OK\r\n{JSON}content-length: {}\r\n\r\n{body}", body.len());
    for (request, expected) in [
        ("GET /v1/responses/resp_1 HTTP/1.1\r\n\r\n".into(), &["f none"][..]),
        (String::new(), &["f none"]),
        (post("/v1/messages/count_tokens", PROMPT), &[]),
        (post("/orders", r#"{"input":"x"}"#), &[]),
    ] {
        assert_eq!(told(Wire::client().write(&request).read(&response)), expected, "{request}");
    }
}
