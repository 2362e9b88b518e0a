//! Delivers one signal's batches in order, retries them, and tells the user when that stops working.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use opentelemetry_proto::tonic::resource::v1::Resource;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use super::connection::Message;
use super::queue::Batches;
use super::reply::{Failure, Outcome, Receipt};
use super::retry::{self, Retry};
use super::signal::Signal;
use super::transport::Transport;

/// How long one batch is retried: enough to outlast a collector's restart.
const RETRY_LIMIT: Duration = Duration::from_secs(300);
/// A user waits for the exit, so a collector that is not there gets only this many more attempts.
const CONNECTS_WHEN_FINISHING: u32 = 3;

/// What the exporter and the workers of both signals have in common.
pub(super) struct Shared {
    pub resource: Resource,
    pub warn: Box<dyn Fn(&str) + Send + Sync>,
    /// When `finish` was called.
    pub finishing: watch::Sender<Option<Instant>>,
    pub last_error: Mutex<Option<String>>,
}

impl Shared {
    pub fn replace_last_error(&self, error: Option<String>) -> Option<String> {
        std::mem::replace(&mut self.last_error.lock().unwrap_or_else(PoisonError::into_inner), error)
    }
}

pub(super) struct Worker<S> {
    batches: Batches<S>,
    transport: Transport,
    shared: Arc<Shared>,
    /// The end of the pause that the collector asked for, which outlives the batch that was told.
    not_before: Instant,
    connects_left: u32,
    /// Why the last attempt failed, until one succeeds in full.
    failing: Option<String>,
    has_passed_on_remark: bool,
}

impl<S: Signal> Worker<S> {
    pub fn new(batches: Batches<S>, transport: Transport, shared: Arc<Shared>) -> Self {
        Self {
            batches,
            transport,
            shared,
            not_before: Instant::now(),
            connects_left: CONNECTS_WHEN_FINISHING,
            failing: None,
            has_passed_on_remark: false,
        }
    }

    pub async fn run(mut self) {
        let (shared, timeout) = (Arc::clone(&self.shared), self.transport.timeout);
        let out_of_time = async {
            finishing(&shared).await;
            sleep(timeout).await;
        };
        tokio::select! {
            biased;
            () = self.drain() => {}
            () = out_of_time => {
                let late = || format!("not done in {} ms (OTEL_EXPORTER_OTLP_TIMEOUT)", timeout.as_millis());
                let reason = self.failing.clone().unwrap_or_else(late);
                self.note_loss(&reason);
            }
        }
    }

    async fn drain(&mut self) {
        while let Some(batch) = self.batches.next().await {
            let count = batch.len() as u64;
            let outcome = match self.transport.encode(S::request(self.shared.resource.clone(), batch)) {
                Ok(message) => self.deliver(&message).await,
                Err(error) => Err(Failure::new("cannot encode them", &error.to_string(), Retry::Never)),
            };
            match outcome {
                Ok(receipt) => self.count_receipt(count, receipt),
                Err(failure) => {
                    self.batches.count_given_up(count);
                    self.note_loss(&failure.reason);
                }
            }
            if self.connects_left == 0 || self.deadline().is_some_and(|deadline| self.not_before > deadline) {
                return;
            }
        }
    }

    async fn deliver(&mut self, message: &Message) -> Outcome {
        self.wait_as_asked().await;
        let give_up = Instant::now() + RETRY_LIMIT;
        let mut backoff = retry::backoff();
        loop {
            let failure = match self.transport.send(message).await {
                Ok(receipt) => return Ok(receipt),
                Err(failure) => failure,
            };
            self.batches.count_failure();
            self.note_failure(&failure.reason);
            let deadline = self.deadline();
            match failure.retry {
                Retry::Never => return Err(failure),
                Retry::After(pause) => self.not_before = Instant::now() + pause,
                Retry::Reconnect if deadline.is_some() => self.connects_left -= 1,
                Retry::Reconnect | Retry::Backoff => {}
            }
            // The back-off is a floor under the collector's pause, which may be zero.
            let resume = self.not_before.max(Instant::now() + backoff.next().unwrap_or(RETRY_LIMIT));
            if self.connects_left == 0 || resume > deadline.unwrap_or(give_up) {
                return Err(failure);
            }
            tokio::select! {
                () = sleep_until(resume) => {}
                // A back-off that has grown long would use up the time that is left.
                () = finishing(&self.shared), if deadline.is_none() => backoff = retry::backoff(),
            }
            if self.deadline().is_some_and(|deadline| self.not_before > deadline) {
                return Err(failure);
            }
            self.wait_as_asked().await;
        }
    }

    async fn wait_as_asked(&self) {
        if self.not_before > Instant::now() {
            sleep_until(self.not_before).await;
        }
    }

    /// When the last attempt must be over; there is none before `finish`.
    fn deadline(&self) -> Option<Instant> {
        self.shared.finishing.borrow().map(|since| since + self.transport.timeout)
    }

    fn count_receipt(&mut self, count: u64, Receipt { rejected, remark }: Receipt) {
        let rejected = u64::try_from(rejected).unwrap_or(0).min(count);
        self.batches.count_sent(count - rejected);
        self.batches.count_given_up(rejected);
        self.connects_left = CONNECTS_WHEN_FINISHING;
        if rejected > 0 {
            let what = format!("the collector rejected {rejected} of {count}");
            return self.note_loss(&if remark.is_empty() { what } else { format!("{what}: {remark}") });
        }
        if self.failing.take().is_some() {
            (self.shared.warn)(&format!("{} works again", self.subject()));
        }
        // A collector that has a remark makes it about every batch.
        if !remark.is_empty() && !std::mem::replace(&mut self.has_passed_on_remark, true) {
            (self.shared.warn)(&format!("{} gave a warning: {remark}", self.subject()));
        }
    }

    fn note_failure(&mut self, reason: &str) {
        log::debug!("{}", self.describe(reason));
        if self.failing.replace(reason.into()).is_none() {
            (self.shared.warn)(&self.describe(reason));
        }
    }

    fn note_loss(&mut self, reason: &str) {
        self.shared.replace_last_error(Some(self.describe(reason)));
        self.note_failure(reason);
    }

    fn describe(&self, reason: &str) -> String {
        format!("{} failed: {reason}", self.subject())
    }

    fn subject(&self) -> String {
        format!("export of {} to {}", S::NOUN, self.transport.origin())
    }
}

async fn finishing(shared: &Shared) {
    // `shared` holds the sender, so the wait cannot fail.
    let _ = shared.finishing.subscribe().wait_for(Option::is_some).await;
}
