//! One line of the doctor's report, and the remedy under it.

use std::fmt::{self, Display};

use anstyle::{AnsiColor, Style};

use crate::output::terminal::{BOLD, WIDTH, printable};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Ok,
    Skipped,
    /// Observing works, but some traffic or some way of choosing targets does not.
    Warning,
    Failed,
}

pub struct Check {
    pub status: Status,
    subject: &'static str,
    finding: String,
    remedy: Option<String>,
}

impl Check {
    pub fn ok(subject: &'static str, finding: impl Into<String>) -> Self {
        Self { status: Status::Ok, subject, finding: finding.into(), remedy: None }
    }

    pub fn skipped(subject: &'static str, reason: &str) -> Self {
        Self { status: Status::Skipped, ..Self::ok(subject, reason) }
    }

    pub fn warning(subject: &'static str, finding: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { status: Status::Warning, remedy: Some(remedy.into()), ..Self::ok(subject, finding) }
    }

    pub fn failed(subject: &'static str, finding: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { status: Status::Failed, ..Self::warning(subject, finding, remedy) }
    }

    pub fn into_warning(self) -> Self {
        Self { status: Status::Warning, ..self }
    }

    pub fn of_result(subject: &'static str, result: anyhow::Result<String>) -> Self {
        result.map_or_else(|error| Self::of_error(subject, &error), |finding| Self::ok(subject, finding))
    }

    /// correlator's errors read "cause; remedy".
    pub fn of_error(subject: &'static str, error: &anyhow::Error) -> Self {
        let text = format!("{error:#}");
        let unforeseen = (text.as_str(), "set CORRELATOR_LOG=debug and report the output");
        let (cause, remedy) = text.split_once("; ").unwrap_or(unforeseen);
        Self::failed(subject, cause, remedy)
    }
}

impl Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        const INDENT: &str = "                   ";
        let (word, style) = match self.status {
            Status::Ok => ("ok", AnsiColor::Green.on_default().bold()),
            Status::Skipped => ("skipped", Style::new().dimmed()),
            Status::Warning => ("warning", AnsiColor::Yellow.on_default().bold()),
            Status::Failed => ("failed", AnsiColor::Red.on_default().bold()),
        };
        write!(f, "{style}{word:8}{style:#}{BOLD}{:11}{BOLD:#}{}", self.subject, printable(&self.finding))?;
        let Some(remedy) = &self.remedy else { return Ok(()) };
        let options = textwrap::Options::new(WIDTH).initial_indent(INDENT).subsequent_indent(INDENT);
        let options = options.break_words(false).word_splitter(textwrap::WordSplitter::NoHyphenation);
        write!(f, "\n{}", textwrap::fill(&format!("help: {}", printable(remedy)), options))
    }
}
