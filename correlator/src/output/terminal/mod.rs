//! Text for people, on standard error.

mod call;
mod diagnostic;
mod findings;
mod status;
mod style;
mod summary;

use std::{
    fmt::Display,
    io::{self, BufWriter, Write},
};

pub use diagnostic::diagnostic;
pub use findings::{Findings, Notices};
pub use style::{BOLD, WIDTH, printable};
use style::{ERROR, WARNING};
pub use summary::totals;
use summary::{MAX_LISTED, Tally};

use super::{
    blocking::Blocking,
    defects::{Defect, News},
    spool::{Priority, Spool},
    wording::counted,
};
use correlator_engine::record::{Finding, LevelCounts, Record, Summary};

pub struct Terminal {
    spool: Spool,
    findings: Findings,
    tally: Tally,
    /// If calls are shown, how many found no room.
    unshown_calls: Option<u64>,
    /// The text of the status line, if there is one.
    status: Option<String>,
}

impl Terminal {
    pub fn new(notices: Notices) -> io::Result<Self> {
        Ok(Self {
            spool: Spool::start("terminal", standard_error())?,
            findings: Findings::new(notices),
            tally: Tally::default(),
            unshown_calls: None,
            status: None,
        })
    }

    pub fn await_names(&mut self) {
        self.findings.await_names();
    }

    pub fn show_calls(&mut self) {
        self.unshown_calls = Some(0);
    }

    /// Returns whether there is a terminal to show it on.
    pub fn show_status(&mut self) -> bool {
        self.status = status::is_possible().then(String::new);
        self.status.is_some()
    }

    pub fn status(&mut self, summary: &Summary, sessions: u64, defects: LevelCounts) {
        let Some(shown) = &mut self.status else { return };
        let line = status::line(summary, sessions, defects);
        if line != *shown {
            *shown = line;
            self.draw_status();
        }
    }

    /// Takes the place of the status line.
    pub fn progress(&mut self, line: String) {
        self.status = status::is_possible().then_some(line);
        self.draw_status();
    }

    pub fn await_room(&self) {
        self.spool.await_room();
    }

    pub fn record(&mut self, record: &Record) {
        self.tally.record(record);
        if let (Record::Call(call), Some(unshown)) = (record, self.unshown_calls) {
            let is_shown = self.write(Priority::Bulk, call::call_line(call));
            self.unshown_calls = Some(unshown + u64::from(!is_shown));
        }
    }

    pub fn finding(&mut self, finding: &Finding, news: News) {
        if self.findings.admit(finding, news) {
            self.write(Priority::Finding, diagnostic(finding));
        }
    }

    /// One line for each defect that has grown.
    pub fn update(&mut self, defects: &[Defect]) {
        let grown: Vec<_> = defects.iter().filter(|defect| self.findings.has_grown(defect)).collect();
        for defect in grown.into_iter().take(MAX_LISTED) {
            self.write(
                Priority::Finding,
                format_args!("{BOLD}correlator:{BOLD:#} so far: {}", summary::row(defect, 0)),
            );
        }
    }

    pub fn say(&mut self, text: &str) {
        self.write(Priority::Closing, format_args!("{BOLD}correlator:{BOLD:#} {}", printable(text)));
    }

    pub fn warn(&mut self, text: &str) {
        self.write(Priority::Closing, warning(text));
    }

    pub fn summary(&mut self, summary: &Summary, defects: &[Defect], counts: LevelCounts) {
        self.status = None;
        let owed: Vec<_> = defects.iter().filter(|defect| self.findings.is_owed(defect)).collect();
        owed.into_iter().for_each(|defect| _ = self.write(Priority::Finding, diagnostic(&defect.sample)));
        if let Some(unshown @ 1..) = self.unshown_calls {
            let calls = counted(unshown, "call");
            self.warn(&format!("--calls left out {calls}: they came faster than standard error took them"));
        }
        let text = self.tally.summary(summary, defects, counts).to_string();
        self.write(Priority::Closing, text.trim_end());
    }

    pub fn flush(&mut self) {
        if !status::is_shown() {
            self.draw_status();
        }
        self.spool.flush();
    }

    /// A loss here has nowhere to be told.
    pub fn finish(self) {
        self.spool.finish();
    }

    fn draw_status(&mut self) {
        if let Some(line) = &self.status {
            self.spool.push(Priority::Bulk, |out| out.extend(status::draw(line).bytes()));
        }
    }

    /// Returns whether there was room.
    fn write(&mut self, priority: Priority, text: impl Display) -> bool {
        let mut is_queued = false;
        self.spool.push(priority, |out| is_queued = writeln!(out, "{}{text}", status::erase()).is_ok());
        is_queued
    }
}

/// For threads that may wait for standard error.
pub fn warn_directly(text: &str) {
    let _ = writeln!(standard_error(), "{}{}", status::erase(), warning(text));
}

pub fn report_error(error: &anyhow::Error) {
    let text = format!("{error:#}");
    let erased = status::erase();
    let _ = writeln!(
        standard_error(),
        "{erased}{BOLD}correlator:{BOLD:#} {ERROR}error:{ERROR:#} {}",
        printable(&text)
    );
}

fn standard_error() -> impl Write + Send {
    // Taking the colours out cuts a line into pieces, between which another writer could come.
    let sink: Box<dyn Write + Send> = Box::new(BufWriter::with_capacity(128 << 10, Blocking(io::stderr())));
    anstream::AutoStream::new(sink, anstream::AutoStream::choice(&io::stderr()))
}

fn warning(text: &str) -> String {
    format!("{BOLD}correlator:{BOLD:#} {WARNING}warning:{WARNING:#} {}", printable(text))
}
