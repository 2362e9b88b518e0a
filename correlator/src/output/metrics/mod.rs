//! Serves `/metrics` and `/healthz` from a thread of its own, out of the latest snapshot.

mod exposition;

use std::{
    future::ready,
    net::TcpListener,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
pub use exposition::Snapshot;
use http::{Method, Response, StatusCode, header::CONTENT_TYPE};
use tokio::sync::watch;

use super::listener;

/// Snapshots come at least once a second while the main loop runs.
const STALLED: Duration = Duration::from_secs(30);

pub struct Metrics {
    latest: watch::Sender<(Instant, Snapshot)>,
    /// The server stops when this is dropped.
    _running: watch::Sender<bool>,
}

impl Metrics {
    pub fn start(socket: TcpListener) -> Result<Self> {
        let (latest, snapshots) = watch::channel((Instant::now(), Snapshot::default()));
        let (running, stopping) = watch::channel(false);
        socket.set_nonblocking(true)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let socket = runtime.block_on(async { tokio::net::TcpListener::from_std(socket) })?;
        let handle = move |request: http::Request<_>| {
            // A copy, so that the main loop never waits for a scrape.
            let (taken, snapshot) = snapshots.borrow().clone();
            ready(Ok(answer(request.method(), request.uri().path(), taken.elapsed(), &snapshot)))
        };
        let serve =
            move || _ = runtime.block_on(listener::serve(socket, handle, stopping, Duration::from_secs(1)));
        thread::Builder::new()
            .name("metrics".into())
            .spawn(serve)
            .context("cannot start the metrics server")?;
        Ok(Self { latest, _running: running })
    }

    pub fn publish(&self, snapshot: Snapshot) {
        self.latest.send_replace((Instant::now(), snapshot));
    }
}

fn answer(method: &Method, path: &str, age: Duration, snapshot: &Snapshot) -> Response<String> {
    let (status, body) = match path {
        _ if ![Method::GET, Method::HEAD].contains(method) => {
            (StatusCode::METHOD_NOT_ALLOWED, "use GET\n".into())
        }
        "/metrics" | "/healthz" if age > STALLED => {
            (StatusCode::SERVICE_UNAVAILABLE, format!("nothing has been judged for {} s\n", age.as_secs()))
        }
        "/metrics" => (StatusCode::OK, snapshot.to_string()),
        "/healthz" => (StatusCode::OK, "ok\n".into()),
        _ => (StatusCode::NOT_FOUND, "try /metrics or /healthz\n".into()),
    };
    let mut response = Response::new(body);
    *response.status_mut() = status;
    let format = http::HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8");
    response.headers_mut().insert(CONTENT_TYPE, format);
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stalled_main_loop_fails_both_the_health_check_and_the_scrape() {
        let status = |method, path, seconds| {
            answer(&method, path, Duration::from_secs(seconds), &Snapshot::default()).status().as_u16()
        };
        for path in ["/healthz", "/metrics"] {
            assert_eq!([status(Method::GET, path, 1), status(Method::GET, path, 31)], [200, 503]);
        }
        assert_eq!([status(Method::GET, "/", 1), status(Method::POST, "/metrics", 1)], [404, 405]);
    }
}
