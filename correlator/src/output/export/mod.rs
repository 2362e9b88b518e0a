//! Sends log records and spans to an OTLP collector, from a thread of its own.
//!
//! Each signal has its own queue, connection and retries, so a flood of spans neither pushes out nor
//! delays the log records, which carry the findings.

mod backends;
mod check;
mod config;
mod connection;
mod convert;
mod credentials;
mod destination;
mod endpoint;
mod flags;
pub(crate) mod grpc;
mod join;
mod queue;
mod reply;
mod retry;
mod signal;
#[cfg(test)]
pub(crate) mod tests;
mod tls;
mod transport;
mod variables;
mod worker;

use std::convert::Infallible;
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use anyhow::Context;
use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::logs::v1::LogRecord;
use opentelemetry_proto::tonic::trace::v1::Span;
use tokio::sync::watch;
use tokio::time::Instant;

pub(crate) use backends::{Backends, Transports};
pub(crate) use check::Answer;
pub(crate) use config::{Config, Settings};
pub(crate) use connection::{Compression, Message};
pub(crate) use credentials::OWN_HEADERS;
use destination::Destination;
pub(crate) use flags::{Flags, Protocol};
use queue::Queue;
pub(crate) use queue::{Priority, Progress};
pub(crate) use reply::{Code, ExportResponse, Failure, Receipt, Status};
pub(crate) use retry::Retry;
use signal::Signal;
pub(crate) use signal::SignalKind;
pub(crate) use tls::provider as crypto_provider;
use transport::Transport;
use worker::{Shared, Worker};

use correlator_engine::wire::JoinRecord;

/// How long `finish` waits past the timeout for the thread, which a blocked `warn` could hold for ever.
const THREAD_GRACE: Duration = Duration::from_millis(500);

/// What became of the records. Those of a signal with no endpoint are in neither count.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) struct Delivery {
    pub logs_sent: u64,
    pub spans_sent: u64,
    pub logs_dropped: u64,
    pub spans_dropped: u64,
    /// Why records were last dropped; `None` when all arrived, however many attempts it took.
    pub last_error: Option<String>,
}

pub(crate) struct Exporter {
    logs: Option<Queue<LogRecord>>,
    spans: Option<Queue<Span>>,
    shared: Arc<Shared>,
    longest_timeout: Duration,
    /// Disconnects when the thread ends; unlike a join, it can be waited for with a timeout.
    running: mpsc::Receiver<Infallible>,
}

impl Exporter {
    /// Nothing connects before the first record. `warn` is called, on the exporter's thread, once when a
    /// signal's endpoint starts failing and once when it recovers.
    pub(crate) fn start(
        config: Config,
        resource: Vec<KeyValue>,
        warn: impl Fn(&str) + Send + Sync + 'static,
    ) -> anyhow::Result<Self> {
        let shared = Arc::new(Shared {
            resource: signal::resource(resource, config.resource),
            warn: Box::new(warn),
            finishing: watch::Sender::new(None),
            last_error: Mutex::default(),
        });
        let timeouts = config.logs.iter().chain(&config.traces).map(|destination| destination.timeout);
        let longest_timeout = timeouts.max().unwrap_or_default();
        let (logs, log_worker) = config.logs.map(|to| pipeline(to, &shared)).transpose()?.unzip();
        let (spans, span_worker) = config.traces.map(|to| pipeline(to, &shared)).transpose()?.unzip();

        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .context("cannot start the OTLP exporter")?;
        let (alive, running) = mpsc::channel();
        thread::Builder::new()
            .name("otlp-export".into())
            .spawn(move || {
                runtime.block_on(async { tokio::join!(run(log_worker), run(span_worker)) });
                // Dropping the runtime would wait for a name lookup that hangs.
                runtime.shutdown_background();
                drop(alive);
            })
            .context("cannot start the OTLP exporter's thread")?;
        Ok(Self { logs, spans, shared, longest_timeout, running })
    }

    /// Never blocks: with the queue full, the record is dropped and counted.
    pub(crate) fn log(&self, record: LogRecord, priority: Priority) {
        if let Some(queue) = &self.logs {
            queue.push(record, priority);
        }
    }

    /// Never blocks: with the queue full, the span is dropped and counted.
    pub(crate) fn span(&self, span: Span) {
        if let Some(queue) = &self.spans {
            queue.push(span, Priority::Normal);
        }
    }

    /// The same, and it leaves room for the spans of suspect calls.
    pub(crate) fn join_record(&self, record: &JoinRecord) {
        if let Some(queue) = &self.spans {
            queue.push(join::span(record, &self.shared.resource), Priority::Low);
        }
    }

    /// For a source that can wait, so that a collector that works gets every record.
    pub(crate) fn await_room(&self) {
        self.logs.iter().for_each(Queue::await_room);
        self.spans.iter().for_each(Queue::await_room);
    }

    /// For each signal that has an endpoint.
    pub(crate) fn progress(&self) -> Vec<(&'static str, Progress)> {
        let logs = self.logs.iter().map(|queue| ("logs", queue.progress()));
        logs.chain(self.spans.iter().map(|queue| ("traces", queue.progress()))).collect()
    }

    /// Sends what is queued, for at most the OTLP timeout; less when the collector cannot be reached.
    pub(crate) fn finish(self) -> Delivery {
        self.shared.finishing.send_replace(Some(Instant::now()));
        let logs = self.logs.map(Queue::close).unwrap_or_default();
        let spans = self.spans.map(Queue::close).unwrap_or_default();
        // However the wait ends, whatever the collector has not confirmed counts as dropped.
        let _ = self.running.recv_timeout(self.longest_timeout + THREAD_GRACE);

        let (logs_sent, logs_dropped) = logs.sent_and_dropped();
        let (spans_sent, spans_dropped) = spans.sent_and_dropped();
        let last_error = (logs_dropped + spans_dropped > 0).then(|| {
            self.shared
                .replace_last_error(None)
                .unwrap_or_else(|| "records came faster than the collector took them".into())
        });
        Delivery { logs_sent, spans_sent, logs_dropped, spans_dropped, last_error }
    }
}

fn pipeline<S: Signal>(to: Destination, shared: &Arc<Shared>) -> anyhow::Result<(Queue<S>, Worker<S>)> {
    let (queue, batches) = queue::bounded(S::QUEUE_CAPACITY);
    Ok((queue, Worker::new(batches, Transport::new(to)?, Arc::clone(shared))))
}

async fn run<S: Signal>(worker: Option<Worker<S>>) {
    if let Some(worker) = worker {
        worker.run().await;
    }
}
