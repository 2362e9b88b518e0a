//! The sender gets the backend's outcome, whichever protocol each of them speaks.

use std::time::Duration;

use base64::{Engine as _, engine::general_purpose::STANDARD_NO_PAD};
use http::Version;
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTracePartialSuccess, ExportTraceServiceResponse,
};
use prost::Message;
use serde_json::{Value, json};

use super::*;
use crate::output::export::Status;

/// The replies to an HTTP sender and to a gRPC one.
fn replies(protocol: &str, answer: impl Fn() -> Answer) -> [Reply; 2] {
    let backend = Collector::start([answer(), answer()]);
    let bench = Bench::before(&backend, protocol);
    let replies = [PROTOBUF, GRPC].map(|content_type| bench.export(content_type, b""));
    assert_eq!(backend.request_count(), 2, "the gate leaves retries to the sender");
    replies
}

fn codes(replies: &[Reply; 2]) -> [u16; 2] {
    replies.each_ref().map(Reply::code)
}

fn pause(seconds: u64) -> Vec<u8> {
    Status { details: vec![grpc::retry_info(Duration::from_secs(seconds))], ..Status::default() }
        .encode_to_vec()
}

#[test]
fn success_and_partial_success() {
    let partial = ExportTracePartialSuccess { rejected_spans: 2, error_message: "too old".into() };
    for partial_success in [None, Some(partial)] {
        let body = ExportTraceServiceResponse { partial_success }.encode_to_vec();
        let by_http = replies("http/protobuf", || Answer::http(200, &[], body.clone()));
        let by_grpc = replies("grpc", || Answer::grpc(grpc::frame(&body, false), &[("grpc-status", "0")]));
        for replies in [by_http, by_grpc] {
            assert_eq!(codes(&replies), [200, 0]);
            assert_eq!(replies.map(|reply| reply.body), [&*body, &*body]);
        }
    }
}

#[test]
fn json_sender_is_answered_in_json() {
    let partial = json!({"partialSuccess": {"rejectedSpans": "2", "errorMessage": "too old"}});
    let answer = |status, body: &Value| Answer::http(status, &[("content-type", JSON)], body.to_string());
    let backend = Collector::start([
        answer(200, &json!({})),
        answer(200, &partial),
        answer(401, &json!({"message": "who?"})),
    ]);
    let bench = Bench::before(&backend, "http/json");
    let refusal = json!({"code": 16, "message": "the backend: HTTP 401 Unauthorized: who?"});
    for expected in [(200, json!({})), (200, partial), (401, refusal)] {
        let reply = bench.export(JSON, b"{}");
        assert_eq!(reply.header("content-type"), Some(JSON));
        assert_eq!((reply.status, serde_json::from_slice(&reply.body).unwrap()), expected);
    }
}

#[test]
fn failures_of_an_http_backend() {
    let retryable = [429, 502, 503, 504].map(|status| (status, [status, 14]));
    let last = [(400, 3), (401, 16), (403, 7), (404, 12), (408, 2), (413, 8), (500, 13), (501, 2)];
    let last = last.map(|(status, code)| (status, [status, code]));
    for (status, expected) in retryable.into_iter().chain(last).chain([(302, [500, 13])]) {
        assert_eq!(codes(&replies("http/protobuf", || Answer::http(status, &[], ""))), expected, "{status}");
    }
}

#[test]
fn failures_of_a_grpc_backend() {
    let retryable = [1, 4, 10, 11, 14, 15].map(|code| [503, code]);
    let last = [[500, 2], [400, 3], [403, 7], [413, 8], [404, 12], [500, 13], [401, 16]];
    for expected in retryable.into_iter().chain(last) {
        let code = expected[1].to_string();
        let replies =
            replies("grpc", || Answer::grpc(vec![], &[("grpc-status", &code), ("grpc-message", "no")]));
        assert_eq!(codes(&replies), expected);
        assert!(Status::decode(&*replies[0].body).unwrap().message.ends_with(": no"));
    }
}

#[test]
fn requested_pause_is_passed_on() {
    let details = STANDARD_NO_PAD.encode(pause(7));
    let by_http = replies("http/protobuf", || Answer::http(429, &[("retry-after", "7")], ""));
    let by_grpc = replies("grpc", || {
        Answer::grpc(vec![], &[("grpc-status", "8"), ("grpc-status-details-bin", &details)])
    });
    assert_eq!([codes(&by_http), codes(&by_grpc)], [[429, 14], [503, 8]]);
    for [http, grpc] in [by_http, by_grpc] {
        assert_eq!(http.header("retry-after"), Some("7"));
        let status = STANDARD_NO_PAD.decode(grpc.header("grpc-status-details-bin").unwrap()).unwrap();
        let details = Status::decode(&*status).unwrap().details;
        assert_eq!(Status { details, ..Status::default() }.encode_to_vec(), pause(7));
    }
}

#[test]
fn backend_that_gives_no_answer_is_worth_a_retry() {
    for protocol in ["http/protobuf", "grpc"] {
        assert_eq!(codes(&replies(protocol, || Answer::HangUp)), [503, 14]);
        let backend = Collector::start([Answer::Silence, Answer::Silence]);
        let bench = Bench::start(
            listener(),
            &[("ENDPOINT", &backend.url), ("PROTOCOL", protocol), ("TIMEOUT", "0.05")],
        );
        assert_eq!([PROTOBUF, GRPC].map(|content_type| bench.export(content_type, b"").code()), [503, 14]);
    }
}

#[test]
fn web_page_is_no_delivery() {
    let login = || Answer::http(200, &[("content-type", "text/html")], "<html>login</html>");
    let replies = replies("http/protobuf", login);
    assert_eq!(codes(&replies), [500, 13]);
    assert!(Status::decode(&*replies[0].body).unwrap().message.contains("not OTLP"));
}

#[test]
fn agents_protocol_is_tried_on_the_flags_backend_only_until_one_works() {
    for (answers, versions) in [
        (vec![grpc_success(), grpc_success()], &[Version::HTTP_2; 2][..]),
        (vec![Answer::HangUp], &[Version::HTTP_2, Version::HTTP_11, Version::HTTP_11]),
        (vec![Answer::http(404, &[], "")], &[Version::HTTP_2, Version::HTTP_11, Version::HTTP_11]),
    ] {
        let backend = Collector::start(answers);
        let flags = Flags { endpoint: Some(&backend.url), ..Flags::default() };
        let bench = Bench::with_flags(listener(), flags, &[("PROTOCOL", "grpc")]);
        assert_eq!([GRPC; 2].map(|content_type| bench.export(content_type, b"").code()), [0, 0]);
        assert_eq!(backend.requests.try_iter().map(|it| it.version()).collect::<Vec<_>>(), versions);
    }
}
