//! Colours, and the escaping that all terminal text shares.

use std::fmt::{self, Display, Write};

use anstyle::{AnsiColor, Style};

use correlator_engine::record::Level;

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
