//! Text for people, on standard error.

mod diagnostic;
mod style;
mod summary;

use std::{
    fmt::Display,
    io::{self, Write},
};

pub use diagnostic::diagnostic;
pub use style::{BOLD, WIDTH, counted, printable};
use style::{ERROR, WARNING};
pub use summary::Tally;

use super::spool::{Priority, Spool};
use crate::record::{Level, Record, Revision, Summary};

/// When a notice is shown. Later traffic often withdraws one, so a run that will end waits for that.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Notices {
    AtOnce,
    AtTheEnd,
}

pub struct Terminal {
    spool: Spool,
    notices: Notices,
    tally: Tally,
}

impl Terminal {
    pub fn new(notices: Notices) -> io::Result<Self> {
        Ok(Self { spool: Spool::start("terminal", anstream::stderr())?, notices, tally: Tally::default() })
    }

    pub fn record(&mut self, record: &Record) {
        self.tally.record(record);
        let Record::Finding(finding) = record else { return };
        let is_put_off = self.notices == Notices::AtTheEnd && finding.rule.is_notice();
        let is_due = match finding.revision {
            Revision::Last => is_put_off && finding.level != Level::Withdrawn,
            Revision::First | Revision::LevelChanged => !is_put_off,
        };
        if is_due {
            self.write(Priority::Finding, diagnostic(finding));
        }
    }

    pub fn say(&mut self, text: &str) {
        self.write(Priority::Closing, format_args!("{BOLD}correlator:{BOLD:#} {}", printable(text)));
    }

    pub fn warn(&mut self, text: &str) {
        self.write(Priority::Closing, warning(text));
    }

    pub fn summary(&mut self, summary: &Summary) {
        let text = self.tally.summary(summary).to_string();
        self.write(Priority::Closing, text.trim_end());
    }

    pub fn flush(&mut self) {
        self.spool.flush();
    }

    /// A loss here has nowhere to be told.
    pub fn finish(self) {
        self.spool.finish();
    }

    fn write(&mut self, priority: Priority, text: impl Display) {
        self.spool.push(priority, |out| drop(writeln!(out, "{text}")));
    }
}

/// For threads that may wait for standard error.
pub fn warn_directly(text: &str) {
    let _ = writeln!(anstream::stderr(), "{}", warning(text));
}

pub fn report_error(error: &anyhow::Error) {
    let text = format!("{error:#}");
    let _ =
        writeln!(anstream::stderr(), "{BOLD}correlator:{BOLD:#} {ERROR}error:{ERROR:#} {}", printable(&text));
}

fn warning(text: &str) -> String {
    format!("{BOLD}correlator:{BOLD:#} {WARNING}warning:{WARNING:#} {}", printable(text))
}
