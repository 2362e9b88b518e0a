//! A gate between a plain HTTP client and a scripted backend.

mod codings;
mod fidelity;
mod limits;
mod outcomes;

use std::{
    io::Read,
    net::{SocketAddr, TcpListener},
    os::fd::AsFd,
    sync::mpsc,
    thread,
};

use flate2::read::GzDecoder;
use http::{HeaderMap, Method};
use http_body_util::BodyExt;
use nix::poll::{PollFd, PollFlags, poll};

use super::Gate;
use crate::output::export::{
    Flags, grpc,
    tests::{
        collector::{Answer, Collector, PATIENCE, header_map},
        gzip, settings,
    },
};
use correlator_engine::{Engine, rules::Options, wire::Time};

const PROTOBUF: &str = "application/x-protobuf";
const JSON: &str = "application/json";
const GRPC: &str = "application/grpc";
const TRACES: &str = "/v1/traces";
const GRPC_TRACES: &str = "/opentelemetry.proto.collector.trace.v1.TraceService/Export";

struct Bench {
    address: SocketAddr,
    runtime: tokio::runtime::Runtime,
    _stop_on_drop: mpsc::Sender<()>,
}

/// A gRPC reply has its trailers among its headers, and its message as its body.
struct Reply {
    status: u16,
    headers: HeaderMap,
    body: Vec<u8>,
}

impl Reply {
    fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    /// The gRPC status if there is one, else that of HTTP.
    fn code(&self) -> u16 {
        self.header("grpc-status").map_or(self.status, |code| code.parse().unwrap())
    }
}

fn listener() -> TcpListener {
    TcpListener::bind("127.0.0.1:0").unwrap()
}

impl Bench {
    fn before(backend: &Collector, protocol: &str) -> Self {
        Self::start(listener(), &[("ENDPOINT", &backend.url), ("PROTOCOL", protocol)])
    }

    /// The names of `variables` are short for `OTEL_EXPORTER_OTLP_…`.
    fn start(listener: TcpListener, variables: &[(&str, &str)]) -> Self {
        Self::with_flags(listener, Flags::default(), variables)
    }

    fn with_flags(listener: TcpListener, flags: Flags, variables: &[(&str, &str)]) -> Self {
        let flags = Flags { gate: listener.local_addr().unwrap().to_string().parse().ok(), ..flags };
        let mut gate = Gate::start(listener, settings(flags, variables).backends.unwrap(), None).unwrap();
        let (address, (stop, stopped)) = (gate.address, mpsc::channel());
        thread::spawn(move || {
            let mut engine = Engine::new(Options::default());
            while stopped.try_recv() == Err(mpsc::TryRecvError::Empty) {
                let _ = poll(&mut [PollFd::new(gate.as_fd(), PollFlags::POLLIN)], 50u8);
                gate.serve(&mut engine, Time(0), Time(0));
            }
            gate.finish(&mut engine, Time(0))
        });
        let _ = crate::output::export::crypto_provider().install_default();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        Self { address, runtime, _stop_on_drop: stop }
    }

    /// Sends a trace export in the way that goes with its content type.
    fn export(&self, content_type: &str, message: &[u8]) -> Reply {
        match content_type {
            GRPC => self.post(GRPC_TRACES, &[("content-type", GRPC)], grpc::frame(message, false)),
            _ => self.post(TRACES, &[("content-type", content_type)], message.into()),
        }
    }

    fn post(&self, path: &str, headers: &[(&'static str, &str)], body: Vec<u8>) -> Reply {
        self.request(Method::POST, path, headers, body)
    }

    fn request(&self, method: Method, path: &str, headers: &[(&'static str, &str)], body: Vec<u8>) -> Reply {
        let is_grpc = headers.contains(&("content-type", GRPC));
        let client = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(PATIENCE);
        let client = if is_grpc { client.http2_prior_knowledge() } else { client }.build().unwrap();
        let request = client.request(method, format!("http://{}{path}", self.address));
        self.runtime.block_on(async {
            let response = request.headers(header_map(headers)).body(body).send().await.unwrap();
            let (mut head, body) = http::Response::from(response).into_parts();
            let body = body.collect().await.unwrap();
            head.headers.extend(body.trailers().cloned().unwrap_or_default());
            let body = body.to_bytes().get(if is_grpc { 5 } else { 0 }..).unwrap_or_default().into();
            Reply { status: head.status.as_u16(), headers: head.headers, body }
        })
    }
}

fn grpc_success() -> Answer {
    Answer::grpc(grpc::frame(&[], false), &[("grpc-status", "0")])
}

fn all_of(mut reader: impl Read) -> Vec<u8> {
    let mut bytes = Vec::new();
    reader.read_to_end(&mut bytes).unwrap();
    bytes
}
