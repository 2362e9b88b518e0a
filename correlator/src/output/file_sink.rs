//! Keeps a file readable whatever happens to it: it has whole lines only, and starts with its header. It is cut into
//! parts between lines, when it has reached its size or has been renamed.

use std::{
    fs::File,
    io::{self, Seek, SeekFrom, Write},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use super::{
    blocking::Blocking,
    custody::{Answer, Custody, Kind, Request},
    terminal::warn_directly,
};
use correlator_engine::recording::Parts;

/// Left free in each part, for the line that ends it.
const LAST_LINE: u64 = 128;

/// What it takes to get the next file. A pipe, a device and a standard stream have none.
pub struct Succession {
    pub custody: Custody,
    pub kind: Kind,
    /// Of one part, if it rotates.
    pub size: Option<u64>,
}

/// Has the file opened again before the next write or flush.
#[derive(Clone, Default)]
pub struct Reopening(Arc<AtomicBool>);

impl Reopening {
    pub fn ask(&self) {
        self.0.store(true, Relaxed);
    }
}

/// The first write is the header. A recording has `parts`.
pub fn file_sink(
    file: File,
    succession: Option<Succession>,
    parts: Option<Parts>,
) -> (Box<dyn Write + Send>, Reopening) {
    let reopening = Reopening::default();
    if !is_regular(&file) {
        return (Box::new(Blocking(file)), reopening);
    }
    let sink = RegularFile {
        file,
        header: None,
        parts,
        succession,
        reopening: reopening.clone(),
        is_fresh: false,
        rotates_from: 0,
        is_stuck: false,
    };
    (Box::new(sink), reopening)
}

pub fn is_regular(file: &File) -> bool {
    file.metadata().is_ok_and(|status| status.is_file())
}

struct RegularFile {
    file: File,
    header: Option<Vec<u8>>,
    parts: Option<Parts>,
    succession: Option<Succession>,
    reopening: Reopening,
    /// It is empty because it is new, and not because it was truncated.
    is_fresh: bool,
    /// A part is never cut below this length.
    rotates_from: u64,
    /// The last rotation failed, which has been said.
    is_stuck: bool,
}

impl Write for RegularFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.header.is_none() {
            (self.header, self.rotates_from) = (Some(bytes.into()), 2 * bytes.len() as u64);
            self.file.seek(SeekFrom::End(0))?;
            return append(&self.file, bytes).map(|()| bytes.len());
        }
        let written = self.write_some(bytes);
        // What is lost to a full disk still says which processes run.
        let gone = &bytes[..*written.as_ref().unwrap_or(&bytes.len())];
        self.parts.iter_mut().for_each(|parts| parts.note(gone));
        written
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.reopen_if_asked() { self.begin_if_empty().map(drop) } else { Ok(()) }
    }
}

impl RegularFile {
    /// Writes the lines that belong in one part, and gives their length.
    fn write_some(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.reopen_if_asked();
        let mut length = self.begin_if_empty()?;
        if self.fitting(length, bytes).is_empty() {
            self.rotate(length);
            length = self.begin_if_empty()?;
        }
        let lines = Some(self.fitting(length, bytes)).filter(|it| !it.is_empty()).unwrap_or(bytes);
        append(&self.file, lines)?;
        // A truncation has come between the look and the write, so the header is missing.
        if self.succession.is_some() && self.file.stream_position()? == lines.len() as u64 {
            self.file.set_len(0)?;
            self.begin_if_empty()?;
            append(&self.file, lines)?;
        }
        Ok(lines.len())
    }

    /// The first lines, for which a file of this length has room.
    fn fitting<'a>(&self, length: u64, bytes: &'a [u8]) -> &'a [u8] {
        let Some(size) = self.succession.as_ref().and_then(|it| it.size) else { return bytes };
        let room = size.saturating_sub(length + LAST_LINE).min(bytes.len() as u64) as usize;
        let is_forced = length < self.rotates_from;
        let first = || memchr::memchr(b'\n', bytes).filter(|_| is_forced);
        &bytes[..memchr::memrchr(b'\n', &bytes[..room]).or_else(first).map_or(0, |end| end + 1)]
    }

    /// Gives the file's length. logrotate's `copytruncate` empties a file under its writer.
    fn begin_if_empty(&mut self) -> io::Result<u64> {
        if let length @ 1.. = self.file.seek(SeekFrom::End(0))? {
            return Ok(length);
        }
        let beginning = match &mut self.parts {
            Some(parts) => parts.begin(self.is_fresh),
            None => self.header.clone().unwrap_or_default(),
        };
        append(&self.file, &beginning).inspect_err(|_| _ = self.file.set_len(0))?;
        // Or a long list of processes would leave room for nothing else.
        (self.is_fresh, self.rotates_from) = (false, 2 * beginning.len() as u64);
        Ok(beginning.len() as u64)
    }

    /// If that fails, the file grows on, and it is tried again later.
    fn rotate(&mut self, length: u64) {
        let Some(Succession { custody, kind, size: Some(size) }) = &self.succession else { return };
        self.end_part();
        self.rotates_from = length + size / 8;
        let Answer { file, text: trouble } = custody.ask(Request::Rotate(*kind)).unwrap_or_else(|error| {
            Answer { file: None, text: Some(format!("a file is not rotated, and grows on: {error}")) }
        });
        if let Some(file) = file {
            (self.file, self.is_fresh) = (file, true);
        }
        if !std::mem::replace(&mut self.is_stuck, trouble.is_some()) {
            trouble.iter().for_each(|trouble| warn_directly(trouble));
        }
    }

    /// Returns whether there is a new file.
    fn reopen_if_asked(&mut self) -> bool {
        let is_asked = self.reopening.0.swap(false, Relaxed);
        let Some(Succession { custody, kind, .. }) = self.succession.as_ref().filter(|_| is_asked) else {
            return false;
        };
        let answer = custody.ask(Request::Reopen(*kind));
        let answer = answer.inspect_err(|error| warn_directly(&format!("the old file stays open: {error}")));
        let Some(file) = answer.ok().and_then(|answer| answer.file) else { return false };
        self.end_part();
        (self.file, self.is_fresh) = (file, true);
        true
    }

    /// Without its last line, a part replays as one that was cut short.
    fn end_part(&self) {
        self.parts.iter().for_each(|parts| _ = append(&self.file, &parts.end()));
    }
}

/// If the disk fills up, takes back the line that did not fit.
fn append(mut file: &File, bytes: &[u8]) -> io::Result<()> {
    let start = file.stream_position()?;
    let Err(error) = file.write_all(bytes) else { return Ok(()) };
    let end = file.stream_position()?;
    let written = &bytes[..bytes.len().min(end.saturating_sub(start) as usize)];
    let torn = written.len() - memchr::memrchr(b'\n', written).map_or(0, |line_end| line_end + 1);
    if torn > 0 && file.metadata()?.len() == end {
        file.set_len(end - torn as u64)?;
    }
    Err(error)
}
