//! Serves `/metrics`, `/healthz` and `/readyz` from a thread of its own, out of the latest snapshot.

mod counts;
mod exposition;
mod label;
mod pairs;
mod status;

use std::{
    future::ready,
    net::TcpListener,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
pub use counts::Counter;
pub use exposition::Snapshot;
use http::{Method, Response, StatusCode, header::CONTENT_TYPE};
pub use status::Status;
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
        let mut first = Snapshot::default();
        first.status.set_not_ready(Some("it is starting"));
        let (latest, snapshots) = watch::channel((Instant::now(), first));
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

    pub fn publish_status(&self, status: &Status) {
        self.latest.send_modify(|(_, snapshot)| snapshot.status.clone_from(status));
    }
}

fn answer(method: &Method, path: &str, age: Duration, snapshot: &Snapshot) -> Response<String> {
    let (status, body) = match path {
        _ if ![Method::GET, Method::HEAD].contains(method) => {
            (StatusCode::METHOD_NOT_ALLOWED, "use GET\n".into())
        }
        "/metrics" | "/healthz" | "/readyz" if age > STALLED => {
            (StatusCode::SERVICE_UNAVAILABLE, format!("nothing has been judged for {} s\n", age.as_secs()))
        }
        "/metrics" => (StatusCode::OK, snapshot.to_string()),
        "/readyz" if snapshot.status.is_stopping => {
            (StatusCode::SERVICE_UNAVAILABLE, "it is stopping\n".into())
        }
        "/readyz" if let Some(reason) = snapshot.status.not_ready => {
            (StatusCode::SERVICE_UNAVAILABLE, format!("{reason}\n"))
        }
        "/healthz" | "/readyz" => (StatusCode::OK, "ok\n".into()),
        _ => (StatusCode::NOT_FOUND, "try /metrics, /healthz or /readyz\n".into()),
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
        for path in ["/healthz", "/readyz", "/metrics"] {
            assert_eq!([status(Method::GET, path, 1), status(Method::GET, path, 31)], [200, 503]);
        }
        assert_eq!([status(Method::GET, "/", 1), status(Method::POST, "/metrics", 1)], [404, 405]);
    }

    #[test]
    fn it_is_alive_before_it_is_ready_and_ready_without_the_api_server() {
        let mut snapshot = Snapshot::default();
        snapshot.status.set_kubernetes_connected(Some(false));
        for (reason, expected) in [(Some("no pods yet"), [200, 200, 503]), (None, [200; 3])] {
            snapshot.status.set_not_ready(reason);
            let status = |path| answer(&Method::GET, path, Duration::ZERO, &snapshot).status().as_u16();
            assert_eq!(["/metrics", "/healthz", "/readyz"].map(status), expected);
        }
    }

    #[test]
    fn the_gauges_of_targets_are_absent_until_they_are_set() {
        let mut snapshot = Snapshot::default();
        let series = |snapshot: &Snapshot| {
            let names = ["correlator_watched", "correlator_kubernetes"];
            let text = snapshot.to_string();
            text.lines()
                .filter(|it| names.iter().any(|name| it.starts_with(name)))
                .collect::<Vec<_>>()
                .join("; ")
        };
        assert_eq!(series(&snapshot), "");
        snapshot.status.set_watched_cgroups([("unit:\"a\"", 2)]);
        snapshot.status.set_kubernetes_connected(Some(true));
        let expected =
            r#"correlator_watched_cgroups{target="unit:_a_"} 2; correlator_kubernetes_connected 1"#;
        assert_eq!(series(&snapshot), expected);
    }
}
