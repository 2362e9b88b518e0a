//! Asks a collector whether it takes our requests, with one for each signal that holds no record.

use anyhow::Result;
use opentelemetry_proto::tonic::{logs::v1::LogRecord, trace::v1::Span};

use super::{
    config::Config,
    destination::Destination,
    signal::{self, Signal},
    transport::Transport,
};

pub(crate) struct Answer {
    pub records: &'static str,
    pub origin: String,
    pub refusal: Option<String>,
}

impl Config {
    pub(crate) fn check(self) -> Result<Vec<Answer>> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (logs, spans) =
            runtime.block_on(async { tokio::join!(ask::<LogRecord>(self.logs), ask::<Span>(self.traces)) });
        // Dropping the runtime would wait for a name lookup that hangs.
        runtime.shutdown_background();
        Ok(logs?.into_iter().chain(spans?).collect())
    }
}

async fn ask<S: Signal>(destination: Option<Destination>) -> Result<Option<Answer>> {
    let Some(transport) = destination.map(Transport::new).transpose()? else { return Ok(None) };
    let request = S::request(signal::resource(Vec::new(), Vec::new()), Vec::new());
    let refusal = transport.send(&transport.encode(request)?).await.err().map(|failure| failure.reason);
    Ok(Some(Answer { records: S::NOUN, origin: transport.origin(), refusal }))
}
