//! One output file. A run gets a new and private one, and what was there before is kept beside it.

use std::{
    ffi::OsString,
    fmt,
    fs::{File, Metadata, Permissions, TryLockError},
    io,
    os::{
        fd::AsFd,
        unix::fs::{FileTypeExt, MetadataExt, PermissionsExt, fchown},
    },
    path::Path,
};

use anyhow::{Result, anyhow, ensure};
use nix::{
    errno::Errno,
    fcntl::{AtFlags, OFlag, renameat},
    sys::stat::fstatat,
    unistd::{AccessFlags, Gid, Uid, UnlinkatFlags, faccessat, unlinkat},
};

use super::path::{self, Entry};
use crate::cli::invoker::Invoker;

const APPEND: OFlag = OFlag::O_WRONLY.union(OFlag::O_APPEND);

pub struct OutputFile {
    /// Its path, for messages.
    pub name: String,
    entry: Entry,
    file: File,
    status: Metadata,
    state: State,
    /// Whoever called `sudo`, and so owns new files.
    invoker: Option<(Uid, Gid)>,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// Made by this run, and to be removed if that does not start.
    New,
    /// To be written as it is: a pipe, a device, or a file that is as good as new.
    Ready,
    /// It has content, or someone else may have it open.
    ToBeReplaced,
}

/// Another run is writing to the file of this name.
#[derive(Debug)]
pub struct InUse(String);

impl fmt::Display for InUse {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} is in use by another correlator; give each run files of its own", self.0)
    }
}

impl std::error::Error for InUse {}

impl OutputFile {
    pub fn open(path: &Path, invoker: Option<(Uid, Gid)>) -> Result<Self> {
        Invoker::with_callers_file_rights(|| Self::try_open(path, invoker))
            .map_err(|cause| anyhow!("cannot write {}: {cause:#}; choose another path", path.display()))
    }

    fn try_open(path: &Path, invoker: Option<(Uid, Gid)>) -> Result<Self> {
        let invoking_user = invoker.map(|(user, _)| user);
        let entry = path::resolve(path, invoking_user)?;
        let (file, state) = match create(&entry, invoker) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
                open_existing(&entry, invoking_user)?
            }
            created => (created?, State::New),
        };
        Ok(Self { name: path.display().to_string(), entry, status: file.metadata()?, file, state, invoker })
    }

    /// The device and inode of a regular file.
    pub fn identity(&self) -> Option<(u64, u64)> {
        self.status.is_file().then(|| (self.status.dev(), self.status.ino()))
    }

    /// Keeps other runs away for as long as the file is open.
    pub fn lock(&self) -> Result<()> {
        ensure!(
            !self.status.is_file() || self.entry.is_descriptor || take_lock(&self.entry, &self.file),
            InUse(self.name.clone())
        );
        Ok(())
    }

    /// Gives the file to write to, and the new name of the one that was in its place.
    pub fn start(mut self) -> Result<(File, Option<OsString>)> {
        if std::mem::replace(&mut self.state, State::Ready) != State::ToBeReplaced {
            return Ok((self.file.try_clone()?, None));
        }
        Invoker::with_callers_file_rights(|| self.replace())
            .map_err(|cause| anyhow!("cannot replace {}: {cause}; choose another path", self.name))
    }

    fn replace(&self) -> Result<(File, Option<OsString>)> {
        let Entry { directory, name, .. } = &self.entry;
        let status = self.file.metadata()?;
        let kept = (status.len() > 0).then(|| self.name_to_keep(status.mtime()));
        let moved = match &kept {
            Some(kept) => renameat(directory, &**name, directory, &**kept),
            None => unlinkat(directory, &**name, UnlinkatFlags::NoRemoveDir),
        };
        if moved == Err(Errno::EBUSY) {
            return Ok((self.empty_in_place(kept.clone())?, kept));
        }
        moved.map_err(io::Error::from)?;
        let file = create(&self.entry, self.invoker)?;
        ensure!(take_lock(&self.entry, &file), "another correlator was quicker");
        Ok((file, kept))
    }

    /// A file that is mounted by itself, as into a container, cannot be moved. Its content is copied instead.
    fn empty_in_place(&self, kept: Option<OsString>) -> io::Result<File> {
        if let Some(name) = kept {
            let beside = Entry { directory: self.entry.directory.try_clone()?, name, is_descriptor: false };
            io::copy(&mut self.entry.open(OFlag::O_RDONLY)?, &mut create(&beside, self.invoker)?)?;
        }
        self.file.set_permissions(Permissions::from_mode(0o600))?;
        self.file.set_len(0)?;
        self.file.try_clone()
    }

    /// `records.jsonl` becomes `records.20260101T120000Z.jsonl`, by the time of its last write.
    fn name_to_keep(&self, written: i64) -> OsString {
        let Entry { directory, name, .. } = &self.entry;
        let time = jiff::Timestamp::from_second(written).unwrap_or_default().strftime("%Y%m%dT%H%M%SZ");
        let mut kept = with_label(name.as_ref(), &time.to_string());
        let mut number = 1;
        // The lock keeps other runs from choosing the same name meanwhile.
        while fstatat(directory, &*kept, AtFlags::AT_SYMLINK_NOFOLLOW).is_ok() {
            number += 1;
            kept = with_label(name.as_ref(), &format!("{time}-{number}"));
        }
        kept
    }
}

impl Drop for OutputFile {
    fn drop(&mut self) {
        if self.state == State::New && take_lock(&self.entry, &self.file) {
            let _ = unlinkat(&self.entry.directory, &*self.entry.name, UnlinkatFlags::NoRemoveDir);
        }
    }
}

fn create(entry: &Entry, owner: Option<(Uid, Gid)>) -> io::Result<File> {
    let file = entry.open(APPEND | OFlag::O_CREAT | OFlag::O_EXCL)?;
    if let Some((user, group)) = owner {
        // Some file systems have no owners to change.
        let _ = fchown(&file, Some(user.as_raw()), Some(group.as_raw()));
    }
    Ok(file)
}

fn open_existing(entry: &Entry, invoker: Option<Uid>) -> Result<(File, State)> {
    if entry.is_descriptor {
        return Ok((open_descriptor(entry)?, State::Ready));
    }
    let status = entry.open(OFlag::O_PATH)?.metadata()?;
    let owner = Uid::from_raw(status.uid());
    let is_ours = path::is_trusted(owner) || Some(owner) == invoker;
    ensure!(is_ours || !status.file_type().is_fifo(), "it is another user's named pipe");
    let file = entry.open(APPEND)?;
    ensure!(is_same(&file.metadata()?, &status), "it was replaced while it was being opened");

    let is_private = is_ours && status.mode() & 0o077 == 0 && status.nlink() == 1;
    if !status.is_file() || (is_private && status.len() == 0) {
        return Ok((file, State::Ready));
    }
    faccessat(&entry.directory, ".", AccessFlags::W_OK, AtFlags::AT_EACCESS).map_err(|_| {
        anyhow!("its directory is not writable, so the file that is there cannot be moved aside")
    })?;
    Ok((file, State::ToBeReplaced))
}

/// A standard stream is shared and not opened anew, or its other writers would write over our lines.
fn open_descriptor(entry: &Entry) -> io::Result<File> {
    let named = entry.open(OFlag::O_PATH)?.metadata()?;
    for stream in [io::stdout().as_fd(), io::stderr().as_fd()] {
        let stream = File::from(stream.try_clone_to_owned()?);
        if is_same(&stream.metadata()?, &named) {
            return Ok(stream);
        }
    }
    entry.open(APPEND)
}

/// Fails if another run has the lock, or had it and has moved the file since. A file system that has no
/// locks is no reason to refuse.
fn take_lock(entry: &Entry, file: &File) -> bool {
    let is_free = !matches!(file.try_lock(), Err(TryLockError::WouldBlock));
    let named = entry.open(OFlag::O_PATH).and_then(|named| named.metadata());
    is_free && matches!((named, file.metadata()), (Ok(named), Ok(held)) if is_same(&named, &held))
}

fn is_same(one: &Metadata, other: &Metadata) -> bool {
    (one.dev(), one.ino()) == (other.dev(), other.ino())
}

/// The extension stays last, so that a browser still opens a report.
fn with_label(name: &Path, label: &str) -> OsString {
    let mut labelled = name.file_stem().unwrap_or_default().to_owned();
    for part in [label.as_ref()].into_iter().chain(name.extension()) {
        labelled.push(".");
        labelled.push(part);
    }
    labelled
}
