//! The files whose code a process runs, or is about to, reached through the process's own root.

use std::{
    env::consts::ARCH,
    fs::{self, File},
    os::unix::fs::{MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
};

use nix::libc;

use crate::capture::kernel::root::{Root, readable};
use correlator_engine::wire::Pid;
use correlator_runtimes::AGENT_POSITION;

/// A part of a file that is mapped as code.
pub struct Mapping<'a> {
    pub path: &'a str,
    inode: u64,
    start: u64,
    end: u64,
}

pub fn maps(pid: Pid) -> String {
    String::from_utf8_lossy(&fs::read(format!("/proc/{pid}/maps")).unwrap_or_default()).into()
}

pub fn code(maps: &str) -> impl Iterator<Item = Mapping<'_>> {
    maps.lines().filter_map(|line| {
        let (range, rest) = line.split_once(' ')?;
        if !rest.starts_with("r-xp") {
            return None;
        }
        let (start, end) = range.split_once('-')?;
        let address = |text| u64::from_str_radix(text, 16).ok();
        let (path, inode) = (&rest[rest.find('/')?..], rest.split(' ').nth(3)?.parse().ok()?);
        Some(Mapping { path, inode, start: address(start)?, end: address(end)? })
    })
}

impl Mapping<'_> {
    /// It is the same in each process, and in each container of one image. An inode's number can be used again, but a
    /// file that has gained a TLS library has more code.
    pub fn identity(&self) -> (&str, u64, u64) {
        (self.path, self.inode, self.end - self.start)
    }

    /// Finds the very file, in any mount namespace, even if it has been deleted or replaced. Without the
    /// capability for that, it finds one that is still at its path.
    pub fn open(&self, pid: Pid) -> Option<File> {
        let path = format!("/proc/{pid}/map_files/{:x}-{:x}", self.start, self.end);
        match File::options().read(true).custom_flags(libc::O_PATH).open(path) {
            Ok(handle) => readable(handle),
            Err(_) => Root::of(pid)?
                .open(self.path.as_ref())
                .filter(|file| file.metadata().is_ok_and(|it| it.ino() == self.inode)),
        }
    }
}

pub fn has_java_agent(pid: Pid) -> bool {
    let position = format!("pos:\t{AGENT_POSITION}\n");
    fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten().any(|entry| {
        let is_jar = fs::read_link(entry.path()).is_ok_and(|path| path.to_string_lossy().contains(".jar"));
        let information =
            || fs::read_to_string(format!("/proc/{pid}/fdinfo/{}", entry.file_name().display()));
        is_jar && information().is_ok_and(|it| it.starts_with(&position))
    })
}

/// Python can send a request a few milliseconds after it loads libssl, so it gets its probes before.
/// A wrong guess costs nothing: the real library is still found when it is mapped.
pub fn expected_library(pid: Pid) -> Option<File> {
    let program = fs::read_link(format!("/proc/{pid}/exe")).ok()?;
    program.file_name()?.to_str()?.strip_prefix("python")?;
    let bundled = program.parent()?.with_file_name("lib");
    let system = [&format!("/usr/lib/{ARCH}-linux-gnu"), "/usr/lib64", "/usr/lib", "/lib"].map(PathBuf::from);
    let root = Root::of(pid)?;
    let open = |directory: &Path, name| root.open(&directory.join(name));
    let mut directories = std::iter::once(bundled).chain(system);
    directories.find_map(|it| open(&it, "libssl.so.3").or_else(|| open(&it, "libssl.so.1.1")))
}
