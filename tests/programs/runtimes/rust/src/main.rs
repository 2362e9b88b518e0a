//! MCP over rustls. `tests/programs/runtimes/README.md` describes the command line.

mod client;
mod server;

use std::path::PathBuf;
use std::sync::Arc;
use std::{env, io};

use anyhow::{Result, bail};
use rustls::crypto::{CryptoProvider, ring};
use tokio::task::{JoinHandle, spawn_blocking};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    match arguments.as_slice() {
        [role] if role == "server" => server::serve().await,
        [role, url, version, steps @ ..] if role == "client" => client::take_steps(url, version, steps).await,
        _ => bail!("usage: server | client URL http1|http2 STEP..."),
    }
}

fn certificate(name: &str) -> Result<PathBuf> {
    Ok(PathBuf::from(env::var("TEST_CERTIFICATES")?).join(name))
}

#[allow(deprecated, reason = "ring is the provider that the workspace already builds")]
fn provider() -> Arc<CryptoProvider> {
    Arc::new(ring::default_provider())
}

fn input_closes() -> JoinHandle<()> {
    spawn_blocking(|| io::stdin().lines().map_while(Result::ok).for_each(drop))
}
