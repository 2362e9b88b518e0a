//! A bounded queue that never blocks its producer and hands out batches.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

pub(super) const BATCH_RECORDS: usize = 512;
/// Measured as protobuf. gRPC servers commonly refuse a message above 4 MiB.
pub(super) const BATCH_BYTES: usize = 3 << 20;
const URGENT_CAPACITY: usize = 4096;
const BATCH_DELAY: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Priority {
    /// It leaves the last quarter of the queue to others.
    Low,
    Normal,
    /// It has room of its own, and goes first.
    Urgent,
}

/// Drops are the difference of two counts, so no way of losing a record can go uncounted.
#[derive(Default)]
pub(super) struct Counters {
    offered: AtomicU64,
    sent: AtomicU64,
    /// While the run lasts, the difference also holds what is still on its way.
    given_up: AtomicU64,
    failures: AtomicU64,
    /// Whether the last attempt failed.
    is_failing: AtomicBool,
}

/// How the export of one signal has gone so far.
#[derive(Clone, Copy)]
pub(crate) struct Progress {
    pub sent: u64,
    pub dropped: u64,
    pub failures: u64,
}

impl Counters {
    pub fn sent_and_dropped(&self) -> (u64, u64) {
        let sent = self.sent.load(Relaxed);
        (sent, self.offered.load(Relaxed) - sent)
    }
}

pub(super) fn bounded<T>(capacity: usize) -> (Queue<T>, Batches<T>) {
    let [(sender, receiver), (urgent_sender, urgent)] = [capacity, URGENT_CAPACITY].map(mpsc::channel);
    let counters = Arc::<Counters>::default();
    (
        Queue { sender, urgent: urgent_sender, counters: Arc::clone(&counters) },
        Batches { receiver, urgent, left_over: None, counters },
    )
}

pub(super) struct Queue<T> {
    sender: mpsc::Sender<T>,
    urgent: mpsc::Sender<T>,
    counters: Arc<Counters>,
}

impl<T> Queue<T> {
    pub fn push(&self, record: T, priority: Priority) {
        let lane = match priority {
            Priority::Urgent => Some(&self.urgent),
            Priority::Low if self.sender.capacity() <= self.sender.max_capacity() / 4 => None,
            Priority::Low | Priority::Normal => Some(&self.sender),
        };
        self.counters.offered.fetch_add(1, Relaxed);
        if lane.is_none_or(|lane| lane.try_send(record).is_err()) {
            self.counters.given_up.fetch_add(1, Relaxed);
        }
    }

    pub fn await_room(&self) {
        while self.sender.capacity() < self.sender.max_capacity() / 2
            && !self.counters.is_failing.load(Relaxed)
            && !self.sender.is_closed()
        {
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    pub fn progress(&self) -> Progress {
        let Counters { sent, given_up, failures, .. } = &*self.counters;
        Progress {
            sent: sent.load(Relaxed),
            dropped: given_up.load(Relaxed),
            failures: failures.load(Relaxed),
        }
    }

    /// What is queued still comes out, without the delay.
    pub fn close(self) -> Arc<Counters> {
        self.counters
    }
}

pub(super) struct Batches<T> {
    receiver: mpsc::Receiver<T>,
    urgent: mpsc::Receiver<T>,
    /// The record that would have made the previous batch too large.
    left_over: Option<T>,
    counters: Arc<Counters>,
}

impl<T: prost::Message> Batches<T> {
    /// `None` once the queue is closed and empty. No timer runs until there is a record.
    ///
    /// A record above the size limit travels alone, so the collector can refuse it without harm to others.
    pub async fn next(&mut self) -> Option<Vec<T>> {
        let first = match self.left_over.take() {
            Some(record) => record,
            None => self.receive().await?,
        };
        let due = Instant::now() + BATCH_DELAY;
        let mut bytes = first.encoded_len();
        let mut batch = vec![first];
        while batch.len() < BATCH_RECORDS
            && let Ok(Some(record)) = timeout_at(due, self.receive()).await
        {
            bytes += record.encoded_len();
            if bytes > BATCH_BYTES {
                self.left_over = Some(record);
                break;
            }
            batch.push(record);
        }
        Some(batch)
    }

    async fn receive(&mut self) -> Option<T> {
        tokio::select! {
            biased;
            Some(record) = self.urgent.recv() => Some(record),
            Some(record) = self.receiver.recv() => Some(record),
            else => None,
        }
    }

    pub fn count_given_up(&self, records: u64) {
        self.counters.given_up.fetch_add(records, Relaxed);
    }

    pub fn count_failure(&self) {
        self.counters.failures.fetch_add(1, Relaxed);
        self.counters.is_failing.store(true, Relaxed);
    }

    pub fn count_sent(&self, records: u64) {
        self.counters.sent.fetch_add(records, Relaxed);
        self.counters.is_failing.store(false, Relaxed);
    }
}
