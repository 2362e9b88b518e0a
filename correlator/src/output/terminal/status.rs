//! The line at the foot of a terminal, which is redrawn in place.
//!
//! Carriage returns and spaces do that, since escape sequences are stripped under `NO_COLOR`.

use std::{
    io::{self, IsTerminal},
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
};

use nix::unistd::{getpgrp, tcgetpgrp};

use super::style::{self, WARNING};
use crate::output::wording::counted;
use correlator_engine::record::{Level, LevelCounts, Summary};

/// How many columns the line covers now. Other threads print warnings, and must clear it too.
static COVERED: AtomicUsize = AtomicUsize::new(0);
/// The terminal echoes Ctrl-C after the line.
const ECHO: usize = "^C".len();

pub fn is_possible() -> bool {
    io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}

pub fn is_shown() -> bool {
    COVERED.load(Relaxed) != 0
}

/// What to write before any other text.
pub fn erase() -> String {
    match COVERED.swap(0, Relaxed) {
        0 => String::new(),
        covered => format!("\r{:covered$}\r", ""),
    }
}

/// What to write to show `line`. A job in the background leaves the shell's prompt alone.
pub fn draw(line: &str) -> String {
    if tcgetpgrp(io::stderr()).is_ok_and(|foreground| foreground != getpgrp()) {
        COVERED.store(0, Relaxed);
        return String::new();
    }
    let erased = erase();
    COVERED.store(width(line) + ECHO, Relaxed);
    erased + line
}

pub fn line(summary: &Summary, sessions: u64, defects: LevelCounts) -> String {
    let columns = terminal_size::terminal_size_of(io::stderr()).map_or(80, |(width, _)| width.0.into());
    fitted(summary, sessions, defects, columns)
}

/// A line that wraps cannot be redrawn, so the least important parts give way.
fn fitted(summary: &Summary, sessions: u64, defects: LevelCounts, columns: usize) -> String {
    let stressed = |count, style, text| if count == 0 { text } else { format!("{style}{text}{style:#}") };
    let findings =
        |level, count, text: fn(u64) -> String| stressed(count, style::of_level(level), text(count));
    let (lost, unreadable) = (summary.lost_bytes, summary.unreadable_streams + summary.lost_events);
    let mut parts = vec![
        (1, counted(summary.calls, "call")),
        (6, counted(sessions, "session")),
        (0, findings(Level::Confirmed, defects.confirmed, |count| format!("{count} confirmed"))),
        (2, findings(Level::Suspected, defects.suspected, |count| format!("{count} suspected"))),
        (5, findings(Level::Notice, defects.notice, |count| counted(count, "notice"))),
        (3, stressed(lost, WARNING, format!("{} lost", bytesize::ByteSize(lost)))),
    ];
    parts.extend(
        (unreadable > 0).then(|| (4, stressed(unreadable, WARNING, format!("{unreadable} unreadable")))),
    );
    let with_first = |count| {
        parts.iter().filter(|(rank, _)| *rank < count).map(|(_, text)| &**text).collect::<Vec<_>>().join(", ")
    };
    (1..=7).rev().map(with_first).find(|line| width(line) + ECHO < columns).unwrap_or_default()
}

fn width(line: &str) -> usize {
    anstream::adapter::strip_str(line).map(str::len).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_narrow_terminal_gets_the_most_important_parts() {
        let summary = Summary { calls: 12, lost_bytes: 2048, unreadable_streams: 1, ..Summary::default() };
        let shown = |columns| {
            anstream::adapter::strip_str(&fitted(&summary, 0, LevelCounts::default(), columns)).to_string()
        };
        assert_eq!(
            shown(100),
            "12 calls, 0 sessions, 0 confirmed, 0 suspected, 0 notices, 2.0 KiB lost, 1 unreadable"
        );
        assert_eq!([shown(30), shown(5)], ["12 calls, 0 confirmed", ""]);
    }
}
