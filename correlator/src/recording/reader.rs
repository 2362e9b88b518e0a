//! Reads the lines of one recording, and notices those that are missing.

use std::io::{self, BufRead, Read};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use super::format::{FORMAT, Header, Line, VERSION};

const MAX_HEADER: u64 = 64 << 10;
/// The longest line is an export of the most spans.
const MAX_LINE: u64 = 128 << 20;

pub struct Reader {
    pub name: String,
    pub header: Header,
    pub bytes_read: u64,
    /// Dropped while recording, or damaged since.
    pub missing_lines: u64,
    source: Box<dyn BufRead>,
    text: Vec<u8>,
    sequence: u64,
}

/// What the header of every version has.
#[derive(Deserialize)]
struct Label {
    format: String,
    version: u64,
}

impl Reader {
    pub fn open(name: String, mut source: Box<dyn BufRead>) -> Result<Self> {
        let mut text = Vec::new();
        let read = source.by_ref().take(MAX_HEADER).read_until(b'\n', &mut text);
        let bytes_read = read.with_context(|| format!("cannot read {name}"))? as u64;
        let Some(Label { version, .. }) =
            serde_json::from_slice(&text).ok().filter(|label: &Label| label.format == FORMAT)
        else {
            bail!("{name} is not a recording; make one with --record on `run` or `watch`");
        };
        ensure!(
            version <= VERSION,
            "{name} is a recording of version {version}, and this release reads up to {VERSION}; upgrade correlator"
        );
        let header = serde_json::from_slice(&text).with_context(|| format!("{name} has a damaged header"))?;
        Ok(Self { name, header, bytes_read, missing_lines: 0, source, text, sequence: 0 })
    }

    /// The next sound line, and whether any is missing before it.
    pub fn next_line(&mut self) -> Result<Option<(Line, bool)>> {
        while self.read_text().with_context(|| format!("cannot read {}", self.name))? {
            let line = serde_json::from_slice::<Line>(&self.text).ok();
            if let Some(line) = line.filter(|line| line.sequence > self.sequence) {
                let missing = line.sequence - self.sequence - 1;
                self.missing_lines += missing;
                self.sequence = line.sequence;
                return Ok(Some((line, missing > 0)));
            }
        }
        Ok(None)
    }

    /// An overlong line comes in pieces, none of which parses.
    fn read_text(&mut self) -> io::Result<bool> {
        self.text.clear();
        let length = self.source.by_ref().take(MAX_LINE).read_until(b'\n', &mut self.text)?;
        self.bytes_read += length as u64;
        Ok(length > 0)
    }
}
