//! A scripted collector on loopback that speaks HTTP/1.1 and HTTP/2 in the clear.

use std::collections::VecDeque;
use std::future::{pending, ready};
use std::sync::{Arc, Mutex, mpsc};
use std::time::Duration;

use http::{HeaderMap, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full};
use hyper::body::{Bytes, Incoming};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::net::TcpListener;
use tokio::sync::oneshot;

/// Only ends a test that would otherwise hang.
pub const PATIENCE: Duration = Duration::from_secs(60);

pub enum Answer {
    Reply { status: u16, headers: HeaderMap, body: Vec<u8>, trailers: Option<HeaderMap> },
    HangUp,
    Silence,
}

impl Answer {
    pub fn http(status: u16, headers: &[(&'static str, &str)], body: impl Into<Vec<u8>>) -> Self {
        Self::Reply { status, headers: header_map(headers), body: body.into(), trailers: None }
    }

    pub fn grpc(body: Vec<u8>, trailers: &[(&'static str, &str)]) -> Self {
        Self::Reply { status: 200, headers: HeaderMap::new(), body, trailers: Some(header_map(trailers)) }
    }
}

pub fn header_map(pairs: &[(&'static str, &str)]) -> HeaderMap {
    pairs.iter().map(|&(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect()
}

pub struct Collector {
    pub url: String,
    pub requests: mpsc::Receiver<Request<Bytes>>,
    _stop_on_drop: oneshot::Sender<()>,
}

impl Collector {
    /// Gives the answers in order, and an empty 200 after the last.
    pub fn start(answers: impl Into<VecDeque<Answer>>) -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let (seen, requests) = mpsc::channel();
        let script = Arc::new(Script { answers: Mutex::new(answers.into()), seen });
        let (stop, stopped) = oneshot::channel();
        std::thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            runtime.spawn(async { accept(TcpListener::from_std(listener).unwrap(), script).await });
            let _ = runtime.block_on(stopped);
        });
        Self { url, requests, _stop_on_drop: stop }
    }

    pub fn next_request(&self) -> Request<Bytes> {
        self.requests.recv_timeout(PATIENCE).unwrap()
    }

    pub fn request_count(&self) -> usize {
        self.requests.try_iter().count()
    }
}

struct Script {
    answers: Mutex<VecDeque<Answer>>,
    seen: mpsc::Sender<Request<Bytes>>,
}

async fn accept(listener: TcpListener, script: Arc<Script>) {
    while let Ok((stream, _)) = listener.accept().await {
        let script = Arc::clone(&script);
        let service = service_fn(move |request| answer(Arc::clone(&script), request));
        tokio::spawn(async move {
            auto::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(stream), service).await
        });
    }
}

async fn answer(script: Arc<Script>, request: Request<Incoming>) -> anyhow::Result<Response<reqwest::Body>> {
    let (head, body) = request.into_parts();
    let request = Request::from_parts(head, body.collect().await?.to_bytes());
    let answer = script.answers.lock().unwrap().pop_front();
    script.seen.send(request)?;
    match answer.unwrap_or_else(|| Answer::http(200, &[], "")) {
        Answer::Reply { status, headers, body, trailers } => {
            let mut response = Response::new(match trailers {
                Some(trailers) => {
                    reqwest::Body::wrap(Full::<Bytes>::from(body).with_trailers(ready(Some(Ok(trailers)))))
                }
                None => body.into(),
            });
            *response.status_mut() = StatusCode::from_u16(status)?;
            *response.headers_mut() = headers;
            Ok(response)
        }
        Answer::HangUp => anyhow::bail!("hanging up"),
        Answer::Silence => pending().await,
    }
}
