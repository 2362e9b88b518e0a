//! Reads the lines of one recording, and notices those that are missing.

use std::{
    collections::VecDeque,
    io::{self, BufRead, Read},
};

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;

use crate::{
    decode::trim,
    recording::format::{Entry, FORMAT, Header, Line, VERSION},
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
    /// The last line ended the recording, or a part of it.
    pub has_ended: bool,
    is_over: bool,
    /// What a part restates is news, since the lines before it were not read.
    takes_restated: bool,
    later_parts: VecDeque<Reader>,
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
        let header: Header =
            serde_json::from_slice(trim(&text)).with_context(|| format!("{name} has a damaged header"))?;
        let bytes_read = text.len() as u64;
        Ok(Self {
            name,
            bytes_read,
            source,
            text,
            sequence: header.after,
            settled: header.after,
            lines: header.after,
            has_hole: false,
            has_ended: false,
            is_over: false,
            takes_restated: header.part > 0,
            later_parts: VecDeque::new(),
            header,
        })
    }

    /// Makes one reader of the parts of each rotated recording, in whatever order they come.
    pub fn join_parts(readers: Vec<Self>) -> Vec<Self> {
        let mut recordings = Vec::<Vec<Self>>::new();
        for reader in readers {
            let Header { id, part, .. } = &reader.header;
            let fits = |other: &Self| !id.is_empty() && other.header.id == *id && other.header.part != *part;
            match recordings.iter_mut().find(|parts| parts.iter().all(fits)) {
                Some(parts) => parts.push(reader),
                None => recordings.push(vec![reader]),
            }
        }
        let join = |mut parts: Vec<Self>| {
            parts.sort_by_key(|part| part.header.part);
            let mut first = parts.remove(0);
            if !parts.is_empty() {
                first.name = format!("the recording that begins in {}", first.name);
            }
            Self { later_parts: parts.into(), ..first }
        };
        recordings.into_iter().map(join).collect()
    }

    /// The next sound line, and whether any is missing before it.
    pub fn next_line(&mut self) -> Result<Option<(Line, bool)>> {
        while self.read_text().with_context(|| format!("cannot read {}", self.name))? {
            let Ok(line) = serde_json::from_slice::<Line>(&self.text) else {
                self.refuse_header()?;
                continue;
            };
            match (line.sequence, &line.entry) {
                (0, Entry::Continued) => self.has_ended = true,
                (0, _) if self.takes_restated => return Ok(Some((line, false))),
                _ => {}
            }
            if line.sequence <= self.settled || line.sequence == self.sequence {
                continue;
            }
            let previous = std::mem::replace(&mut self.sequence, line.sequence);
            let follows_hole = line.sequence - 1 != previous;
            self.settled = if follows_hole { previous.min(line.sequence) } else { line.sequence };
            self.lines = self.lines.saturating_add(1);
            self.has_hole |= follows_hole;
            (self.has_ended, self.is_over, self.takes_restated) = (line.is_last(), line.is_last(), false);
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
        let goes_on = !self.is_over && serde_json::from_slice(&self.text).is_ok_and(is_own);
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
        while self.source.by_ref().take(MAX_LINE).read_until(b'\n', &mut self.text)? == 0 {
            let Some(part) = self.later_parts.pop_front() else { return Ok(false) };
            self.takes_restated |= part.header.after > self.sequence;
            (self.source, self.has_ended) = (part.source, false);
            self.bytes_read += part.bytes_read;
        }
        self.bytes_read += self.text.len() as u64;
        Ok(true)
    }
}
