//! Keeps a file readable whatever happens to it: it has whole lines only, and starts with its header.

use std::{
    fs::File,
    io::{self, Seek, SeekFrom, Write},
};

use super::blocking::Blocking;

/// The first write is the header.
pub fn file_sink(file: File) -> Box<dyn Write + Send> {
    if is_regular(&file) { Box::new(RegularFile { file, header: None }) } else { Box::new(Blocking(file)) }
}

pub fn is_regular(file: &File) -> bool {
    file.metadata().is_ok_and(|status| status.is_file())
}

struct RegularFile {
    file: File,
    header: Option<Vec<u8>>,
}

impl Write for RegularFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        // logrotate's `copytruncate` empties a file under its writer.
        let is_empty = self.file.seek(SeekFrom::End(0))? == 0;
        match &self.header {
            Some(header) if is_empty => append(&self.file, header)?,
            Some(_) => {}
            None => self.header = Some(bytes.into()),
        }
        append(&self.file, bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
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
