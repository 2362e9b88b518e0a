//! Colours, and the wording and escaping that all terminal text shares.

use std::fmt::{self, Display, Write};

use anstyle::{AnsiColor, Style};

use correlator_engine::record::{Finding, Level};

use crate::output::wording;

/// Prose is wrapped here. Evidence is not, so that ids can be copied.
pub const WIDTH: usize = 100;

pub const BOLD: Style = Style::new().bold();
pub const ERROR: Style = AnsiColor::Red.on_default().bold();
pub const WARNING: Style = AnsiColor::Yellow.on_default().bold();
pub const GUTTER: Style = AnsiColor::Blue.on_default().bold();

pub fn of_level(level: Level) -> Style {
    match level {
        Level::Confirmed => ERROR,
        Level::Suspected => WARNING,
        Level::Notice => AnsiColor::Cyan.on_default().bold(),
        Level::Withdrawn => AnsiColor::Green.on_default().bold(),
    }
}

/// Escapes whatever could move the cursor, start a line or reverse the text.
pub fn printable(text: &str) -> impl Display {
    fmt::from_fn(move |f| {
        text.chars()
            .try_for_each(|c| if "\"'\\".contains(c) { f.write_char(c) } else { c.escape_debug().fmt(f) })
    })
}

pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The process and the lifecycle at fault, as far as they are known.
pub fn culprit(finding: &Finding) -> String {
    let process = finding.pid.map(|pid| match &finding.program {
        Some(program) => format!("{program} (pid {pid})"),
        None => format!("pid {pid}"),
    });
    let container = finding.place.as_ref().and_then(|place| place.container_id.as_ref());
    let process = container
        .into_iter()
        .fold(process, |process, id| Some(format!("{} in container {id:.12}", process?)));
    // The gate knows a program only by its `service.name`.
    let process = process.or_else(|| finding.program.as_ref().map(ToString::to_string));
    let process = process.unwrap_or_else(|| "a process that is not observed".into());
    let text = finding
        .lifecycle
        .iter()
        .map(wording::lifecycle)
        .fold(process, |process, lifecycle| format!("{process}, {lifecycle}"));
    printable(&text).to_string()
}
