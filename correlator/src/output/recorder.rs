//! Writes the file of `--record`.

use std::io::{self, Write};

use serde::Serialize;

use super::spool::{Priority, Spool};
use correlator_engine::recording::{Header, Line};

pub struct Recorder {
    name: String,
    spool: Spool,
}

impl Recorder {
    pub fn start(name: String, sink: impl Write + Send + 'static, host: &str) -> io::Result<Self> {
        let mut recorder = Self { name, spool: Spool::start("recorder", sink)? };
        recorder.write(Priority::Closing, &Header::new(host, fastrand::u64(..)));
        recorder.spool.flush();
        Ok(recorder)
    }

    /// A line that finds no room leaves a hole in the numbers, which a replay reports.
    pub fn record(&mut self, line: &Line) {
        self.write(if line.is_last() { Priority::Closing } else { Priority::Finding }, line);
    }

    /// Returns the file's first error, once.
    pub fn flush(&mut self) -> Option<String> {
        self.spool.flush();
        self.spool.new_error().map(|error| format!("cannot write to {}: {error}", self.name))
    }

    /// Returns what was lost, if anything.
    pub fn finish(self) -> Option<String> {
        let loss = self.spool.finish()?;
        Some(format!("{} lacks up to {} lines: {}", self.name, loss.records, loss.cause))
    }

    fn write(&mut self, priority: Priority, value: &impl Serialize) {
        self.spool.push(priority, |out| {
            // Neither these types nor a vector can fail.
            let _ = serde_json::to_writer(&mut *out, value);
            out.push(b'\n');
        });
    }
}
