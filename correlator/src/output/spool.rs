//! Writes records from a thread of its own, so that a slow disk or a full pipe delays nothing else.

use std::{
    io::{self, Write},
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
        mpsc,
    },
    thread,
    time::{Duration, Instant},
};

/// Bulk records are dropped above half of this, which keeps the rest for findings.
const MAX_QUEUED_BYTES: usize = 16 << 20;
/// Small enough that a slow reader is seen to make progress.
const BATCH_BYTES: usize = 64 << 10;
/// An error is told again if there has been none for so long.
const SAME_OUTAGE: Duration = Duration::from_secs(600);
/// How long `finish` waits for a sink that takes nothing.
const STALL_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub enum Priority {
    Bulk,
    Finding,
    /// The last words, which are few and have room of their own.
    Closing,
}

#[derive(Default)]
struct Batch {
    bytes: Vec<u8>,
    records: u64,
}

#[derive(Default)]
struct Progress {
    queued_bytes: AtomicUsize,
    written_records: AtomicU64,
    /// Refused for want of room, or part of a write that failed.
    dropped_records: AtomicU64,
}

pub struct Spool {
    batch: Batch,
    /// A batch of this size is handed to the thread without a `flush`.
    pub batch_bytes: usize,
    batches: mpsc::Sender<Batch>,
    /// A buffer that the thread has written. Its pages are mapped already, unlike a new one's.
    spare: mpsc::Receiver<Vec<u8>>,
    /// Gives the first error of each outage, and disconnects when the thread ends.
    errors: mpsc::Receiver<io::Error>,
    progress: Arc<Progress>,
    offered_records: u64,
    error: Option<io::Error>,
}

pub struct Loss {
    pub records: u64,
    pub cause: String,
}

impl Spool {
    pub fn start(name: &str, sink: impl Write + Send + 'static) -> io::Result<Self> {
        let (batches, queue) = mpsc::channel();
        let (give_back, spare) = mpsc::sync_channel(1);
        let (report, errors) = mpsc::channel();
        let progress = Arc::<Progress>::default();
        let shared = Arc::clone(&progress);
        thread::Builder::new()
            .name(name.into())
            .spawn(move || write_batches(sink, queue, &shared, give_back, report))?;
        Ok(Self {
            batch: Batch::default(),
            batch_bytes: BATCH_BYTES,
            batches,
            spare,
            errors,
            progress,
            offered_records: 0,
            error: None,
        })
    }

    /// `render` appends one record, which ends in a line break.
    pub fn push(&mut self, priority: Priority, render: impl FnOnce(&mut Vec<u8>)) {
        self.offered_records += 1;
        let room = match priority {
            Priority::Bulk => MAX_QUEUED_BYTES / 2,
            Priority::Finding => MAX_QUEUED_BYTES,
            Priority::Closing => 2 * MAX_QUEUED_BYTES,
        };
        if self.progress.queued_bytes.load(Relaxed) + self.batch.bytes.len() < room {
            if self.batch.records == 0 {
                self.batch.bytes = self.spare.try_recv().unwrap_or_default();
            }
            render(&mut self.batch.bytes);
            self.batch.records += 1;
            if self.batch.bytes.len() >= self.batch_bytes {
                self.flush();
            }
        } else {
            self.progress.dropped_records.fetch_add(1, Relaxed);
        }
    }

    #[cfg(test)]
    pub fn unflushed_records(&self) -> u64 {
        self.batch.records
    }

    pub fn dropped(&self) -> u64 {
        self.progress.dropped_records.load(Relaxed)
    }

    /// For a source that can wait, so that nothing is dropped.
    pub fn await_room(&self) {
        while self.progress.queued_bytes.load(Relaxed) > MAX_QUEUED_BYTES / 4 {
            thread::sleep(Duration::from_millis(5));
        }
    }

    pub fn flush(&mut self) {
        if self.batch.records > 0 {
            self.progress.queued_bytes.fetch_add(self.batch.bytes.len(), Relaxed);
            // Were the thread gone, the records would count as lost.
            let _ = self.batches.send(std::mem::take(&mut self.batch));
        }
    }

    /// Has the sink flushed, even if there is nothing to write.
    pub fn nudge(&mut self) {
        self.flush();
        let _ = self.batches.send(Batch::default());
    }

    /// The first error of an outage, once.
    pub fn new_error(&mut self) -> Option<&io::Error> {
        Some(self.error.insert(self.errors.try_recv().ok()?))
    }

    /// Waits for as long as the sink makes progress.
    pub fn finish(mut self) -> Option<Loss> {
        self.flush();
        drop(self.batches);
        loop {
            let before = self.progress.queued_bytes.load(Relaxed);
            match self.errors.recv_timeout(STALL_TIMEOUT) {
                Ok(error) => self.error = Some(error),
                Err(mpsc::RecvTimeoutError::Timeout) if self.progress.queued_bytes.load(Relaxed) < before => {
                }
                Err(_) => break,
            }
        }
        let records = self.offered_records - self.progress.written_records.load(Relaxed);
        let cause =
            self.error.map_or("they came faster than they were taken".into(), |error| error.to_string());
        (records > 0).then_some(Loss { records, cause })
    }
}

/// Goes on after an error, since a disk can be cleared.
fn write_batches(
    mut sink: impl Write,
    queue: mpsc::Receiver<Batch>,
    progress: &Progress,
    give_back: mpsc::SyncSender<Vec<u8>>,
    report: mpsc::Sender<io::Error>,
) {
    let mut last_failure = None::<Instant>;
    for Batch { mut bytes, records } in queue {
        if let Err(error) = sink.write_all(&bytes).and_then(|()| sink.flush()) {
            progress.dropped_records.fetch_add(records, Relaxed);
            if last_failure.replace(Instant::now()).is_none_or(|last| last.elapsed() > SAME_OUTAGE) {
                let _ = report.send(error);
            }
        } else {
            progress.written_records.fetch_add(records, Relaxed);
        }
        let still_queued = progress.queued_bytes.fetch_sub(bytes.len(), Relaxed) - bytes.len();
        // In a backlog, large buffers would pile up with few bytes in each, past the cap.
        if still_queued == 0 {
            bytes.clear();
            let _ = give_back.try_send(bytes);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn a_stalled_sink_loses_bulk_records_and_keeps_findings() {
        let (mut reader, writer) = io::pipe().unwrap();
        let mut spool = Spool::start("test", writer).unwrap();
        for _ in 0..20 {
            spool.push(Priority::Bulk, |out| out.resize(out.len() + (1 << 20), b'c'));
        }
        spool.push(Priority::Finding, |out| out.extend(b"finding\n"));
        assert_eq!(spool.dropped(), 12);
        let reading = thread::spawn(move || {
            let mut text = String::new();
            reader.read_to_string(&mut text).map(|_| text)
        });
        assert_eq!(spool.finish().unwrap().records, 12);
        let text = reading.join().unwrap().unwrap();
        assert_eq!((text.trim_start_matches('c'), text.len()), ("finding\n", (8 << 20) + 8));
    }

    #[test]
    fn a_closed_pipe_is_named_and_its_records_counted() {
        let (_, writer) = io::pipe().unwrap();
        let mut spool = Spool::start("test", writer).unwrap();
        for _ in 0..3 {
            spool.push(Priority::Bulk, |out| out.push(b'\n'));
            spool.flush();
        }
        let loss = spool.finish().unwrap();
        assert_eq!((loss.records, loss.cause.as_str()), (3, "Broken pipe (os error 32)"));
    }
}
