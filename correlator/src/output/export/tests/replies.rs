use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use http::StatusCode;
use prost::Message;

use super::super::grpc;
use super::super::reply::{self, Any, Failure, LARGEST_REPLY, Outcome, Receipt, Status};
use super::super::retry::{self, Retry};
use super::collector::header_map;
use super::gzip;

const JSON: &[(&str, &str)] = &[("content-type", "application/json; charset=utf-8")];

fn http(status: u16, headers: &[(&'static str, &str)], body: &[u8]) -> Outcome {
    reply::from_http(StatusCode::from_u16(status).unwrap(), &header_map(headers), body)
}

fn grpc_failure(trailers: &[(&'static str, &str)]) -> Failure {
    grpc::outcome(StatusCode::OK, &header_map(&[]), b"", Some(&header_map(trailers))).unwrap_err()
}

#[test]
fn four_http_statuses_are_retried() {
    let retried = |&status: &u16| http(status, &[], b"").unwrap_err().retry != Retry::Never;
    assert_eq!((300..1000).filter(retried).collect::<Vec<_>>(), [429, 502, 503, 504]);
}

#[test]
fn six_grpc_codes_are_retried() {
    let retried = |code: &i32| grpc_failure(&[("grpc-status", &code.to_string())]).retry != Retry::Never;
    assert_eq!((1..100).filter(retried).collect::<Vec<_>>(), [1, 4, 10, 11, 14, 15]);
}

#[test]
fn retry_after_is_seconds_or_a_date() {
    let now = "2015-10-21T07:28:00Z".parse().unwrap();
    let after = |seconds| Retry::After(Duration::from_secs(seconds));
    for (value, expected) in [
        ("7", after(7)),
        ("Wed, 21 Oct 2015 07:28:30 GMT", after(30)),
        ("Wed, 21 Oct 2015 07:00:00 GMT", after(0)),
        ("18446744073709551615", after(3600)),
        ("-1", Retry::Backoff),
        ("soon", Retry::Backoff),
    ] {
        let headers = header_map(&[("retry-after", value)]);
        assert_eq!(Retry::for_http(StatusCode::TOO_MANY_REQUESTS, &headers, now), expected, "{value}");
    }
}

#[test]
fn retry_info_makes_resource_exhausted_retryable() {
    // retry_delay { seconds: 2, nanos: 5 }
    let value = vec![0x0a, 4, 0x08, 2, 0x10, 5];
    let details = vec![Any { type_url: "type.googleapis.com/google.rpc.RetryInfo".into(), value }];
    let status = Status { code: 0, message: String::new(), details }.encode_to_vec();
    for details in [STANDARD.encode(&status), STANDARD_NO_PAD.encode(&status)] {
        let retry =
            |code| grpc_failure(&[("grpc-status", code), ("grpc-status-details-bin", &details)]).retry;
        assert_eq!(retry("8"), Retry::After(Duration::new(2, 5)));
        assert_eq!(retry("3"), Retry::Never);
    }
}

#[test]
fn a_grpc_code_counts_even_if_its_message_or_details_are_malformed() {
    for malformed in [("grpc-message", "%FF"), ("grpc-status-details-bin", "!")] {
        assert_eq!(grpc_failure(&[("grpc-status", "14"), malformed]).retry, Retry::Backoff);
    }
}

#[test]
fn a_reply_without_a_grpc_status_goes_by_its_http_status() {
    let retry = |status| grpc::outcome(status, &header_map(&[]), b"", None).unwrap_err().retry;
    assert_eq!(retry(StatusCode::BAD_GATEWAY), Retry::Backoff);
    assert_eq!(retry(StatusCode::OK), Retry::Never);
}

#[test]
fn backoff_doubles_up_to_a_ceiling() {
    let mut backoff = retry::backoff();
    for ceiling in [250, 500, 1000, 2000, 4000, 8000, 15_000, 15_000] {
        assert!((ceiling / 2..=ceiling).contains(&backoff.next().unwrap().as_millis()));
    }
}

#[test]
fn a_json_count_is_a_string_or_a_number() {
    for count in [r#""rejectedSpans":"2""#, r#""rejectedLogRecords":2"#] {
        let body = format!(r#"{{"partialSuccess":{{{count},"errorMessage":"old"}}}}"#);
        assert_eq!(http(200, JSON, body.as_bytes()), Ok(Receipt { rejected: 2, remark: "old".into() }));
    }
    assert_eq!(http(200, JSON, b""), Ok(Receipt::default()));
}

#[test]
fn a_web_page_is_noticed_and_never_quoted() {
    let html = &[("content-type", "text/html; charset=utf-8")];
    for (headers, page) in [
        (&[][..], "<html>"),
        (JSON, "<html>"),
        (&[], "Please log in"),
        (html, "hi"),
        (JSON, r#"{"error":"unauthorized"}"#),
        (JSON, r#""sign in""#),
    ] {
        assert_eq!(http(200, headers, page.as_bytes()), Err(Failure::not_otlp()), "{page}");
    }
    let capitals = &[("content-type", "Application/JSON")];
    assert_eq!(http(200, capitals, br#"{"partialSuccess":{},"job":7}"#), Ok(Receipt::default()));
    for terse in ["", "OK", "{}\n"] {
        assert_eq!(http(200, html, terse.as_bytes()), Ok(Receipt::default()), "{terse}");
    }
    assert_eq!(http(404, &[], b"<html>/?token=secret").unwrap_err().reason, "HTTP 404 Not Found");
}

#[test]
fn the_collectors_text_is_printable_and_short() {
    let failure = grpc_failure(&[("grpc-status", "3"), ("grpc-message", "a%1B[2J%0Ab%E2%80%AE%FF")]);
    assert_eq!(failure.reason, "gRPC INVALID_ARGUMENT: a?[2J b??");
    let body = format!(r#"{{"message":"{}"}}"#, "x".repeat(5000));
    let reason = http(400, JSON, body.as_bytes()).unwrap_err().reason;
    assert_eq!(reason, format!("HTTP 400 Bad Request: {}...", "x".repeat(200)));
}

#[test]
fn the_size_limit_holds_after_decompression() {
    let bomb = gzip(&vec![0; LARGEST_REPLY + 1]);
    assert_eq!(http(200, &[("content-encoding", "gzip")], &bomb), Err(Failure::too_large()));
}
