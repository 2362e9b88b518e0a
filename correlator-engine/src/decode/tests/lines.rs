//! JSON-RPC as such, carried one message to a line.

use super::{samples::*, wire::Wire};
use crate::wire::{Flow, Protocol};

fn decoded(text: impl AsRef<str>) -> Vec<String> {
    Wire::pipe().write(line(text)).seen()
}

#[test]
fn key_order_spacing_escapes_and_line_ends_make_no_difference() {
    let plain = call_with(7, r#"{"a":1,"b":"é"}"#);
    let reordered = format!(
        r#"{{"id":7,"params":{{"_meta":{{"tracestate":"a=1","traceparent":"{}"}},"arguments":{{"b":"é","a":1}},"name":"echo"}},"method":"tools/call","jsonrpc":"2.0"}}"#,
        traceparent(7)
    );
    let escapes =
        [("/", r"\/"), ("é", r"\u00e9"), ("_meta", r"\u005fmeta"), ("-", r"\u002D"), ("2.0", r"2\u002e0")];
    let spellings = [
        line(reordered),
        line(plain.replace(':', " \t: ").replace(',', " , ").replace('{', "{ ").replace('}', " }")),
        line(escapes.iter().fold(plain.clone(), |text, (from, to)| text.replace(from, to))),
        line(plain.replace(r#""id":7"#, r#""id":7.0"#)),
        format!("{plain}\r\n"),
        format!("\u{feff}{plain}\n"),
        format!("\n\n{}{plain}  \n", " ".repeat(100)),
    ];
    let mut wire = Wire::pipe();
    let mut meaning = |text: &str| {
        format!("{:?}", crate::wire::Request { spelling: Default::default(), ..wire.write(text).request() })
    };
    let expected = meaning(&line(&plain));
    assert!(expected.contains(&traceparent(7)) && expected.contains("a=1"));
    for spelling in spellings {
        assert_eq!(meaning(&spelling), expected, "{spelling}");
    }
}

#[test]
fn a_traceparent_in_the_arguments_is_not_context() {
    let meta = format!(r#"{{"traceparent":"{}"}}"#, traceparent(9));
    let quoted = serde_json::to_string(&format!(r#""}},"_meta":{meta}"#)).unwrap();
    for arguments in [meta.clone(), format!(r#"{{"_meta":{meta}}}"#), format!(r#"{{"a":{quoted}}}"#), call(9)]
    {
        let params = format!(r#"{{"name":"echo","arguments":{arguments}}}"#);
        let bare = format!(r#"{{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{params}}}"#);
        assert_eq!(decoded(bare), ["tools/call #1 echo"]);
        assert_eq!(decoded(call_with(1, &arguments)), [called(1)]);
    }
}

#[test]
fn a_traceparent_that_is_no_string_is_invalid_and_a_null_one_is_absent() {
    let with = |value| decoded(call(1).replace(&format!("\"{}\"", traceparent(1)), value));
    assert_eq!(with("17"), ["tools/call #1 echo meta=invalid"]);
    assert_eq!(with("null"), ["tools/call #1 echo"]);
}

#[test]
fn a_batch_gives_each_message_unless_it_is_broken() {
    let batch = format!("[{}, 5, {} ,{}]", call(1), reply(4), call(2));
    assert_eq!(decoded(&batch), [called(1), "Ok #4".into(), called(2)]);
    assert_eq!(decoded(&batch[..batch.len() - 1]), [""; 0]);
}

#[test]
fn replies_cancellations_and_task_news_are_told_apart() {
    for (members, expected) in [
        (r#""id":"a","result":null"#, "Ok #a"),
        (r#""id":1,"result":{},"error":null"#, "Ok #1"),
        (r#""id":1,"result":{"isError":true}"#, "Error #1"),
        (r#""id":null,"error":{"code":-32700}"#, "Error"),
        (r#""id":9007199254740993,"result":{}"#, "Ok #9007199254740993"),
        (r#""id":1,"result":{"task":{"taskId":"t","status":"working"}}"#, "Ok #1 t=working"),
        (r#""method":"notifications/cancelled","params":{"requestId":3}"#, "cancel #3"),
        (r#""method":"notifications/tasks","params":{"taskId":"t","status":"failed"}"#, "news t=failed"),
        (r#""method":"notifications/progress","params":{}"#, ""),
    ] {
        assert_eq!(decoded(format!(r#"{{"jsonrpc":"2.0",{members}}}"#)).concat(), expected);
    }
}

#[test]
fn methods_that_several_protocols_share_go_by_their_parameters() {
    for (method, params, expected) in [
        ("tasks/get", r#"{"id":"t"}"#, Protocol::A2a),
        ("tasks/get", r#"{"taskId":"t"}"#, Protocol::Mcp),
        ("initialize", r#"{"protocolVersion":"2024-11-05"}"#, Protocol::Mcp),
        ("initialize", r#"{"protocolVersion":1}"#, Protocol::Unknown),
        ("initialize", r#"{"processId":5}"#, Protocol::Unknown),
    ] {
        let text = format!(r#"{{"jsonrpc":"2.0","id":1,"method":"{method}","params":{params}}}"#);
        assert_eq!(Wire::pipe().write(line(&text)).request().protocol, expected, "{text}");
    }
}

#[test]
fn the_end_of_the_stream_completes_its_last_line() {
    assert_eq!(Wire::pipe().write(call(1)).close(Flow::Write).seen(), [called(1), "hangup".into()]);
}

#[test]
fn a_message_written_to_standard_error_is_only_a_log() {
    let mut wire = Wire::pipe();
    wire.end.at.descriptor = 2;
    assert_eq!(wire.write(line(call(1))).seen(), [""; 0]);
    wire.end.at.descriptor = 1;
    assert_eq!(wire.write(line(call(2))).seen(), [called(2)]);
    wire.end.at.descriptor = 2;
    assert_eq!(wire.write(line(call(3))).seen(), [""; 0]);
}

#[test]
fn printed_text_that_looks_like_http_hides_no_message() {
    let mut wire = Wire::client();
    wire.write(line(call(1))).write("fetching: GET /a HTTP/1.1\n").write(line(call(2)));
    assert_eq!(wire.seen(), [called(1), called(2)]);
}

#[test]
fn a_foreign_stream_is_muted_but_the_rest_of_a_long_message_proves_nothing() {
    let mut log = Wire::pipe();
    assert_eq!(log.write(line("x".repeat(1000)).repeat(8000)).decoder.next_skip(), None);
    assert!(log.write(line("x".repeat(1000)).repeat(1000)).decoder.next_skip().is_some());
    assert!(Wire::pipe().write("\0".repeat(2_000_000)).decoder.next_skip().is_some());
    let mut late = Wire::pipe();
    assert_eq!(late.write(line("x".repeat(10_000_000))).decoder.next_skip(), None);
}
