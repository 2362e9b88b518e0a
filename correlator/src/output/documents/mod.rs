//! The files for CI, which are written whole when the run has ended.

mod junit;
mod markdown;
mod outcome;
mod sarif;

use std::{fs::File, io::Write};

use anyhow::{Context, Result};
pub use outcome::Outcome;

use super::{baseline, blocking::Blocking};

#[derive(Clone, Copy)]
pub enum Format {
    Junit,
    Sarif,
    Markdown,
    Baseline,
}

/// Gives the file to write to, and a remark on what was in its place.
pub type Opener = Box<dyn FnOnce() -> Result<(File, Option<String>)>>;

pub struct Document {
    pub format: Format,
    pub name: String,
    pub open: Opener,
}

impl Document {
    /// Gives the opener's remark.
    pub fn write(self, outcome: &Outcome) -> Result<Option<String>> {
        let bytes = match self.format {
            Format::Junit => junit::render(outcome).into_bytes(),
            Format::Sarif => sarif::render(outcome),
            Format::Markdown => markdown::render(outcome).into_bytes(),
            Format::Baseline
                if outcome.summary.calls + outcome.summary.spans == 0 && outcome.defects.is_empty() =>
            {
                return Ok(Some(format!("{} was not written, since no call or span was seen", self.name)));
            }
            Format::Baseline => baseline::write(outcome.defects.iter().map(|defect| &defect.entries)),
        };
        let (file, remark) = (self.open)()?;
        Blocking(file).write_all(&bytes).with_context(|| format!("{} is incomplete", self.name))?;
        Ok(remark)
    }
}
