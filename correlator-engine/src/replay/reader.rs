//! Reads the lines of one recording, and notices those that are missing.

use std::io::{self, BufRead, Read};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use crate::{
    decode::trim,
    recording::format::{FORMAT, Header, Line, VERSION},
};

const MAX_HEADER: u64 = 64 << 10;
/// The longest line is an export of the most spans.
const MAX_LINE: u64 = 128 << 20;

pub struct Reader {
    pub name: String,
    pub header: Header,
    pub bytes_read: u64,
    source: Box<dyn BufRead>,
    text: Vec<u8>,
    sequence: u64,
    /// Lines up to this number are repeats. It trails a jump, which may be one damaged number.
    settled: u64,
    lines: u64,
    has_hole: bool,
    pub has_ended: bool,
}

/// What the header of every version has.
#[derive(Deserialize)]
struct Label {
    format: String,
    version: u64,
}

impl Label {
    fn of(line: &[u8]) -> Option<Self> {
        serde_json::from_slice(trim(line)).ok().filter(|label: &Self| label.format == FORMAT)
    }
}

pub fn is_recording(mut source: impl BufRead) -> bool {
    first_line(&mut source).is_ok_and(|line| Label::of(&line).is_some())
}

fn first_line(source: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    source.take(MAX_HEADER).read_until(b'\n', &mut text).map(|_| text)
}

impl Reader {
    pub fn open(name: String, mut source: Box<dyn BufRead>) -> Result<Self> {
        let text = first_line(&mut source).with_context(|| format!("cannot read {name}"))?;
        let Some(Label { version, .. }) = Label::of(&text) else {
            bail!("{name} is not a recording; make one with --record, or unpack it if it is compressed");
        };
        ensure!(
            version <= VERSION,
            "{name} is a recording of version {version}, and this release reads up to {VERSION}; upgrade correlator"
        );
        let header =
            serde_json::from_slice(trim(&text)).with_context(|| format!("{name} has a damaged header"))?;
        let bytes_read = text.len() as u64;
        Ok(Self {
            name,
            header,
            bytes_read,
            source,
            text,
            sequence: 0,
            settled: 0,
            lines: 0,
            has_hole: false,
            has_ended: false,
        })
    }

    /// The next sound line, and whether any is missing before it.
    pub fn next_line(&mut self) -> Result<Option<(Line, bool)>> {
        while self.read_text().with_context(|| format!("cannot read {}", self.name))? {
            let Ok(line) = serde_json::from_slice::<Line>(&self.text) else {
                self.refuse_header()?;
                continue;
            };
            if line.sequence <= self.settled || line.sequence == self.sequence {
                continue;
            }
            let previous = std::mem::replace(&mut self.sequence, line.sequence);
            let follows_hole = line.sequence - 1 != previous;
            self.settled = if follows_hole { previous.min(line.sequence) } else { line.sequence };
            self.lines += 1;
            self.has_hole |= follows_hole;
            self.has_ended = line.is_last();
            return Ok(Some((line, follows_hole)));
        }
        Ok(None)
    }

    /// What was wrong with the lines that have been read.
    pub fn damage(&self) -> Option<String> {
        self.has_hole.then(|| match self.sequence.saturating_sub(self.lines) {
            0 => format!("{} has lines out of order", self.name),
            missing => {
                format!("{} lacks {missing} of its lines, dropped while recording or damaged", self.name)
            }
        })
    }

    /// After a file that a crash cut short, the next one's header is in the middle of a line.
    fn refuse_header(&self) -> Result<()> {
        let start = memchr::memmem::rfind(&self.text, br#"{"format""#).unwrap_or(0);
        // The parts of a rotated file each start with its header.
        let is_own = |header: Header| !header.id.is_empty() && header.id == self.header.id;
        let goes_on = !self.has_ended && serde_json::from_slice(&self.text).is_ok_and(is_own);
        ensure!(
            goes_on || Label::of(&self.text[start..]).is_none(),
            "{} holds a second recording from byte {}; give each as a file of its own",
            self.name,
            self.bytes_read - (self.text.len() - start) as u64
        );
        Ok(())
    }

    /// An overlong line comes in pieces, none of which parses.
    fn read_text(&mut self) -> io::Result<bool> {
        self.text.clear();
        let length = self.source.by_ref().take(MAX_LINE).read_until(b'\n', &mut self.text)?;
        self.bytes_read += length as u64;
        Ok(length > 0)
    }
}
