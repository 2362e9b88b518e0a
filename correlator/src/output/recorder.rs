//! Writes the file of `--record`.

use std::{fs::File, io};

use serde::Serialize;

use super::{
    file_sink::{Reopening, Succession, file_sink},
    spool::{Priority, Spool},
};
use correlator_engine::recording::{Header, Line, Parts};

pub struct Recorder {
    name: String,
    spool: Spool,
    reopening: Reopening,
}

impl Recorder {
    pub fn start(name: String, file: File, succession: Option<Succession>, host: &str) -> io::Result<Self> {
        let id = fastrand::u64(..);
        let header = || Header::new(host, id);
        let (sink, reopening) = file_sink(file, succession, Some(Parts::new(header())));
        let mut recorder = Self { name, spool: Spool::start("recorder", sink)?, reopening };
        recorder.write(Priority::Closing, &header());
        recorder.spool.flush();
        Ok(recorder)
    }

    /// A line that finds no room leaves a hole in the numbers, which a replay reports.
    pub fn record(&mut self, line: &Line) {
        self.write(if line.is_last() { Priority::Closing } else { Priority::Finding }, line);
    }

    pub fn reopen(&mut self) {
        self.reopening.ask();
        self.spool.nudge();
    }

    pub fn dropped(&self) -> u64 {
        self.spool.dropped()
    }

    /// Returns a warning when writing begins to fail.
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
