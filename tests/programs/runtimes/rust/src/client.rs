//! The client and its steps.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use http_body_util::{BodyExt, Full};
use hyper::Request;
use hyper::body::Bytes;
use hyper::header::HeaderValue;
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::{self, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use serde_json::Value;
use tokio::task::{JoinSet, spawn_blocking};

use crate::{certificate, input_closes, provider};

static CALLS: AtomicU64 = AtomicU64::new(0);

pub async fn take_steps(url: &str, version: &str, steps: &[String]) -> Result<()> {
    let mut client = Client::new(url, version)?;
    let mut steps = steps.iter();
    while let Some(step) = steps.next() {
        match step.as_str() {
            "pause" => {
                println!("paused");
                spawn_blocking(|| io::stdin().read_line(&mut String::new())).await??;
            }
            "stale" | "fresh" => client.run_jobs(step == "stale").await?,
            "large" => client.call("echo", &"x".repeat(1 << 20), &new_trace()).await?,
            "parallel" => {
                client.on_new_connections(16, |mut worker| async move { worker.repeat(4).await }).await?;
            }
            "loop" => {
                let count = steps.next().context("`loop` needs a number")?.parse()?;
                let start = Instant::now();
                client.repeat(count).await?;
                println!("{:.1}", start.elapsed().as_secs_f64() * 1e6 / f64::from(count));
            }
            "load" => client.load().await?,
            _ => bail!("unknown step {step}"),
        }
    }
    Ok(())
}

fn new_trace() -> String {
    format!("00-{:032x}-{:016x}-01", fastrand::u128(1..), fastrand::u64(1..))
}

struct Client {
    http: legacy::Client<HttpsConnector<HttpConnector>, Full<Bytes>>,
    url: String,
    version: String,
    session: Option<HeaderValue>,
}

impl Client {
    fn new(url: &str, version: &str) -> Result<Self> {
        let mut roots = RootCertStore::empty();
        roots.add(CertificateDer::from_pem_file(certificate("authority.pem")?)?)?;
        let builder =
            ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
        let mut config = builder.with_root_certificates(roots).with_no_client_auth();
        config.alpn_protocols = vec![if version == "http2" { b"h2".into() } else { b"http/1.1".into() }];
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let mut builder = legacy::Client::builder(TokioExecutor::new());
        let http = builder.http2_only(version == "http2").build(HttpsConnector::from((tcp, config)));
        Ok(Self { http, url: url.into(), version: version.into(), session: None })
    }

    /// The body is put together by hand, since `serde_json` would sort `_meta` and `id` to the front.
    async fn send(&mut self, method: &str, members: &str, traceparent: &str) -> Result<Value> {
        let id = CALLS.fetch_add(1, Ordering::Relaxed) + 1;
        let params = format!(r#"{{{members},"_meta":{{"traceparent":"{traceparent}"}}}}"#);
        let body = format!(r#"{{"method":"{method}","params":{params},"jsonrpc":"2.0","id":{id}}}"#);
        let mut request = Request::post(&self.url)
            .header("content-type", "application/json")
            .header("x-version", &self.version);
        if let Some(session) = &self.session {
            request = request.header("mcp-session-id", session);
        }
        let response = self.http.request(request.body(body.into())?).await?;
        if method == "initialize" {
            self.session = response.headers().get("mcp-session-id").cloned();
        }
        let mut reply: Value = serde_json::from_slice(&response.collect().await?.to_bytes())?;
        ensure!(reply["id"] == id, "call {id} got the reply to {}", reply["id"]);
        Ok(reply["result"].take())
    }

    async fn call(&mut self, tool: &str, message: &str, traceparent: &str) -> Result<()> {
        let members = format!(r#""name":"{tool}","arguments":{{"message":"{message}"}}"#);
        let result = self.send("tools/call", &members, traceparent).await?;
        ensure!(result["content"][0]["text"] == message, "the reply has another message");
        Ok(())
    }

    async fn run_jobs(&mut self, is_stale: bool) -> Result<()> {
        let opening = new_trace();
        self.session = None;
        self.send("initialize", r#""protocolVersion":"2025-06-18""#, &opening).await?;
        for _ in 0..2 {
            let traceparent = if is_stale { opening.clone() } else { new_trace() };
            self.call("echo", "hello", &traceparent).await?;
            self.call("echo", "hello", &traceparent).await?;
        }
        Ok(())
    }

    async fn repeat(&mut self, count: u32) -> Result<()> {
        for _ in 0..count {
            self.call("echo", "hello", &new_trace()).await?;
        }
        Ok(())
    }

    async fn on_new_connections<F>(&self, count: u32, work: impl Fn(Self) -> F) -> Result<()>
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let mut workers = JoinSet::new();
        for _ in 0..count {
            workers.spawn(work(Self::new(&self.url, &self.version)?));
        }
        while let Some(outcome) = workers.join_next().await {
            outcome??;
        }
        Ok(())
    }

    async fn load(&self) -> Result<()> {
        let input = Arc::new(input_closes());
        println!("loading");
        let before = CALLS.load(Ordering::Relaxed);
        let work = |mut worker: Self| {
            let input = Arc::clone(&input);
            async move {
                while !input.is_finished() {
                    let traceparent = new_trace();
                    worker.call("deep", &traceparent.repeat(fastrand::usize(1..400)), &traceparent).await?;
                }
                Ok(())
            }
        };
        self.on_new_connections(8, work).await?;
        println!("{}", CALLS.load(Ordering::Relaxed) - before);
        Ok(())
    }
}
