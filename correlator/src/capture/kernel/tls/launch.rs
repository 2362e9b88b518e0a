//! Gives the command of `run` its uprobes before its `exec`. A compiled program can send its first request sooner than
//! a large file can be searched, or even than probes can be attached.

use std::{
    ffi::{OsStr, OsString},
    fs::File,
    io::{BufRead, BufReader, Read},
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::{ffi::OsStrExt, net::UnixDatagram, process::CommandExt},
    },
    process::Command,
    time::Duration,
};

use anyhow::Result;

use super::attacher::Attacher;
use correlator_engine::wire::Pid;

const MAX_WORDS: usize = 64;
/// The kernel's limit for a script's first line.
const MAX_SHEBANG: u64 = 256;
/// The command starts without its probes rather than not at all.
const PATIENCE: Duration = Duration::from_secs(10);

/// The end of the thread that attaches.
pub struct Launch {
    socket: UnixDatagram,
    files: Vec<File>,
}

/// The command's end. It is a datagram socket, so the probes take no notice of it.
pub struct StartLine(UnixDatagram);

impl Launch {
    /// Starts to search every program that the command line names, as in `sh -c "bun agent.ts"`, and each script's
    /// interpreter. A child process that runs one of them then waits for no search.
    pub fn prepare(command: &[OsString], attacher: &mut Attacher) -> Result<(Self, StartLine)> {
        let mut files: Vec<_> = command.first().and_then(|program| open(program)).into_iter().collect();
        files.extend(
            command
                .iter()
                .skip(1)
                .flat_map(|argument| words(argument.as_bytes()))
                .take(MAX_WORDS)
                .filter_map(open),
        );
        let lines: Vec<_> = files.iter().filter_map(shebang).collect();
        files.extend(lines.iter().flat_map(|line| words(line)).take(MAX_WORDS).filter_map(open));
        files.iter().for_each(|file| attacher.search(file));
        let (socket, line) = UnixDatagram::pair()?;
        line.set_read_timeout(Some(PATIENCE))?;
        Ok((Self { socket, files }, StartLine(line)))
    }

    /// Probes belong to a process and an inode, so they are set as soon as the process maps the file.
    pub fn probe_command(&mut self, attacher: &mut Attacher) {
        let mut pid = [0; size_of::<Pid>()];
        if self.socket.recv(&mut pid).is_ok() {
            self.files.drain(..).for_each(|file| attacher.prepare(Pid::from_ne_bytes(pid), &file));
            let _ = self.socket.send(&[0]);
        }
    }
}

impl AsFd for Launch {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl AsFd for StartLine {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl From<OwnedFd> for StartLine {
    fn from(descriptor: OwnedFd) -> Self {
        Self(descriptor.into())
    }
}

impl StartLine {
    #[expect(unsafe_code, reason = "only `pre_exec` runs between the fork and the exec")]
    pub fn hold(self, command: &mut Command) {
        let wait = move || {
            let _ = self.0.send(&std::process::id().to_ne_bytes()).and_then(|_| self.0.recv(&mut [0]));
            Ok(())
        };
        // SAFETY: the closure makes system calls only, with no allocation or lock.
        unsafe { command.pre_exec(wait) };
    }
}

fn words(text: &[u8]) -> impl Iterator<Item = &OsStr> {
    let words = text.split(|byte| byte.is_ascii_whitespace() || b";&|()'\"".contains(byte));
    words.filter(|word| !word.is_empty()).map(OsStr::from_bytes)
}

/// Only an executable regular file is found.
fn open(program: &OsStr) -> Option<File> {
    File::open(which::which(program).ok()?).ok()
}

fn shebang(file: &File) -> Option<Vec<u8>> {
    let mut line = Vec::new();
    BufReader::new(file.take(MAX_SHEBANG)).read_until(b'\n', &mut line).ok()?;
    Some(line.strip_prefix(b"#!")?.into())
}
