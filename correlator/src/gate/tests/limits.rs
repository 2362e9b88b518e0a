//! What the gate refuses, and with which status. None of it reaches the backend.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use super::*;
use crate::{
    gate::{request::MAX_REQUEST, server::MAX_REQUESTS},
    output::Listen,
};

fn refusing(protocol: &str, attempts: impl FnOnce(&Bench)) {
    let backend = Collector::start(Vec::from_iter((protocol == "grpc").then(grpc_success)));
    let bench = Bench::before(&backend, protocol);
    attempts(&bench);
    assert_eq!(backend.request_count(), 0);
    assert_eq!(bench.export(PROTOBUF, b"").status, 200, "the gate goes on");
}

#[test]
fn malformed_exports() {
    refusing("http/protobuf", |bench| {
        for body in [&b"\x0a\x05ab"[..], b"\xff", b"\x0a\x04\x12\x02\x12\x09", b"{}"] {
            assert_eq!([PROTOBUF, GRPC].map(|it| bench.export(it, body).code()), [400, 3], "{body:?}");
        }
        for body in ["", "[]", "{", r#"{"resourceSpans":[}"#, "{} {}", &"[".repeat(100_000)] {
            assert_eq!(bench.export(JSON, body.as_bytes()).status, 400, "{body:.20}");
        }
        let zipped = [("content-type", JSON), ("content-encoding", "gzip")];
        for body in [b"{}".to_vec(), gzip(b"{}")[..12].to_vec()] {
            assert_eq!(bench.post(TRACES, &zipped, body).status, 400);
        }
        for frame in [&[][..], &[0, 0, 0, 0, 1], &[2, 0, 0, 0, 0], &[0; 10]] {
            assert_eq!(
                bench.post(GRPC_TRACES, &[("content-type", GRPC)], frame.into()).code(),
                3,
                "{frame:?}"
            );
        }
    });
}

#[test]
fn requests_that_are_not_otlp() {
    refusing("grpc", |bench| {
        let protobuf = [("content-type", PROTOBUF)];
        assert_eq!(bench.post("/v1/profiles", &protobuf, vec![]).status, 404);
        assert_eq!(bench.post("/other.Service/Export", &[("content-type", GRPC)], vec![]).code(), 12);
        assert_eq!(bench.request(Method::GET, TRACES, &protobuf, vec![]).status, 405);
        assert_eq!(bench.export("text/plain", b"").status, 415);
    });
}

#[test]
fn size_is_capped_before_and_after_decompression() {
    refusing("http/protobuf", |bench| {
        let bomb = gzip(&[0; 1 << 20]).repeat((MAX_REQUEST >> 20) + 1);
        let zipped = [("content-type", PROTOBUF), ("content-encoding", "gzip")];
        assert_eq!(bench.post(TRACES, &zipped, bomb.clone()).status, 413);
        let zipped = [("content-type", GRPC), ("grpc-encoding", "gzip")];
        assert_eq!(bench.post(GRPC_TRACES, &zipped, grpc::frame(&bomb, true)).code(), 8);
        assert_eq!(bench.export(PROTOBUF, &vec![0; MAX_REQUEST + 1]).status, 413);
    });
}

#[test]
fn requests_beyond_the_cap_are_asked_to_come_back() {
    refusing("http/protobuf", |bench| {
        let head = "POST /v1/traces HTTP/1.1\r\ncontent-type: application/json\r\ncontent-length: 2\r\n\
                    expect: 100-continue\r\n\r\n";
        let stall = |_| {
            let mut stream = TcpStream::connect(bench.address).unwrap();
            stream.write_all(head.as_bytes()).unwrap();
            let mut status = [0; 25];
            stream.read_exact(&mut status).unwrap();
            assert_eq!(&status, b"HTTP/1.1 100 Continue\r\n\r\n");
            stream
        };
        let stalled: Vec<_> = (0..MAX_REQUESTS).map(stall).collect();
        let [http, grpc] = [PROTOBUF, GRPC].map(|content_type| bench.export(content_type, b""));
        assert_eq!((http.status, http.header("retry-after"), grpc.code()), (503, Some("1"), 14));
        for mut stream in stalled {
            stream.write_all(b"[]").unwrap();
            let mut status = [0; 12];
            stream.read_exact(&mut status).unwrap();
            assert_eq!(&status, b"HTTP/1.1 400");
        }
    });
}

#[test]
fn request_that_comes_back_is_not_forwarded_again() {
    let (one, other) = (listener(), listener());
    let [to_one, to_other] = [&one, &other].map(|it| format!("http://{}", it.local_addr().unwrap()));
    let gates =
        [Bench::start(one, &[("ENDPOINT", &to_other)]), Bench::start(other, &[("ENDPOINT", &to_one)])];
    assert_eq!(gates[0].export(PROTOBUF, b"").status, 508);
}

#[test]
fn endpoint_that_is_the_gate_is_recognised() {
    let is_reached =
        |listen: &str, target: &str| listen.parse::<Listen>().unwrap().is_reached_by(target.parse().unwrap());
    for listen in ["4318", ":4318", "localhost:4318", "127.0.0.1:4318", "0.0.0.0:4318", "[::]:4318"] {
        for target in ["127.0.0.1:4318", "[::ffff:127.0.0.1]:4318", "0.0.0.0:4318"] {
            assert!(is_reached(listen, target), "{listen} by {target}");
        }
        assert!(!is_reached(listen, "127.0.0.1:4317"), "{listen}");
    }
    assert!(!is_reached("4318", "127.0.0.2:4318"));
}

#[test]
fn bare_port_is_on_loopback() {
    let listener = "0".parse::<Listen>().unwrap().bind().unwrap();
    assert!(listener.local_addr().unwrap().ip().is_loopback());
    assert!("65536".parse::<Listen>().is_err());
}
