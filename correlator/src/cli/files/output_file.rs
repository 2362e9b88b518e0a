//! One output file. A run gets a new and private one, and what was there before is kept beside it.

use std::{
    ffi::OsString,
    fmt,
    fs::{File, Metadata, Permissions, TryLockError},
    io,
    os::{
        fd::{AsFd, AsRawFd, RawFd},
        unix::fs::{FileTypeExt, MetadataExt, PermissionsExt, fchown},
    },
    path::{Path, PathBuf},
};

use anyhow::{Result, anyhow, ensure};
use nix::{
    errno::Errno,
    fcntl::{AtFlags, OFlag, renameat},
    unistd::{AccessFlags, Gid, Uid, UnlinkatFlags, faccessat, unlinkat},
};

use super::{
    kept,
    path::{self, Entry},
};
use crate::cli::invoker::Invoker;

const APPEND: OFlag = OFlag::O_WRONLY.union(OFlag::O_APPEND);

pub struct OutputFile {
    /// Its path, for messages.
    pub name: String,
    path: PathBuf,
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
        let (name, status) = (path.display().to_string(), file.metadata()?);
        Ok(Self { name, path: path.into(), entry, status, file, state, invoker })
    }

    /// The device and inode of a regular file.
    pub fn identity(&self) -> Option<(u64, u64)> {
        self.status.is_file().then(|| (self.status.dev(), self.status.ino()))
    }

    pub fn descriptors(&self) -> [RawFd; 2] {
        [self.file.as_raw_fd(), self.entry.directory.as_raw_fd()]
    }

    /// Keeps other runs away for as long as the file is open.
    pub fn lock(&self) -> Result<()> {
        ensure!(!self.is_replaceable() || take_lock(&self.entry, &self.file), InUse(self.name.clone()));
        Ok(())
    }

    /// Whether another file can take its place.
    pub fn is_replaceable(&self) -> bool {
        self.status.is_file() && !self.entry.is_descriptor
    }

    /// Gives the file to write to, and a remark on what was in its place.
    pub fn start(&mut self) -> Result<(File, Option<String>)> {
        let mut kept = None;
        if std::mem::replace(&mut self.state, State::Ready) == State::ToBeReplaced {
            kept = Invoker::with_callers_file_rights(|| self.replace())
                .map_err(|cause| anyhow!("cannot replace {}: {cause}; choose another path", self.name))?;
        }
        let remark = kept.map(|kept| format!("the earlier {} is kept as {}", self.name, kept.display()));
        Ok((self.file.try_clone()?, remark))
    }

    /// The same, long after it was opened. By then the empty file that held its place may be gone.
    pub fn start_late(&mut self) -> Result<(File, Option<String>)> {
        if self.is_replaceable() {
            self.reopen()?;
        }
        self.start()
    }

    /// Gives a new file, if the path no longer leads to this one. It is opened with all the checks of the first.
    pub fn reopen(&mut self) -> Result<Option<File>> {
        if let Ok(named) = self.path.metadata() {
            if is_same(&named, &self.status) {
                return Ok(None);
            }
            ensure!(named.is_file(), "{} is no longer a regular file", self.name);
        }
        let mut next = Self::open(&self.path, self.invoker)?;
        ensure!(next.is_replaceable(), "{} is no longer a regular file", self.name);
        next.lock()?;
        let (file, _) = next.start()?;
        *self = next;
        Ok(Some(file))
    }

    /// Moves it aside, unless someone else has, and gives a new file.
    pub fn rotate(&mut self) -> Result<File> {
        if let Some(file) = self.reopen()? {
            return Ok(file);
        }
        self.state = State::ToBeReplaced;
        Ok(self.start()?.0)
    }

    /// Removes its oldest earlier files, until the rest fit in `room` bytes.
    pub fn prune(&self, room: u64) -> Result<()> {
        let invoker = self.invoker.map(|(user, _)| user);
        Invoker::with_callers_file_rights(|| Ok(kept::prune(&self.entry, room, invoker)?))
            .map_err(|cause| anyhow!("cannot remove the oldest files of {}: {cause}", self.name))
    }

    /// Gives a hidden file beside this one, which is removed unless it is published, and the means to write to it.
    pub fn draft(&mut self) -> Result<(Self, File)> {
        self.reopen()?;
        let entry = self.beside([".".as_ref(), &*self.entry.name, ".new".as_ref()].into_iter().collect())?;
        let file = Invoker::with_callers_file_rights(|| {
            // A run that was killed may have left one.
            let _ = unlinkat(&entry.directory, &*entry.name, UnlinkatFlags::NoRemoveDir);
            Ok(create(&entry, self.invoker)?)
        })?;
        let (name, path, status, copy) =
            (self.name.clone(), self.path.clone(), file.metadata()?, file.try_clone()?);
        let draft = Self { name, path, entry, file, status, state: State::New, invoker: self.invoker };
        draft.lock()?;
        Ok((draft, copy))
    }

    /// Puts a draft in its place, and keeps nothing. A file that is mounted by itself can only be written over.
    pub fn publish(&mut self, mut draft: Self) -> Result<()> {
        Invoker::with_callers_file_rights(|| {
            let Entry { directory, name, .. } = &self.entry;
            match renameat(&draft.entry.directory, &*draft.entry.name, directory, &**name) {
                Err(Errno::EBUSY) => {
                    self.empty_in_place(None)?;
                    io::copy(&mut draft.entry.open(OFlag::O_RDONLY)?, &mut self.file)?;
                }
                moved => {
                    moved.map_err(io::Error::from)?;
                    draft.state = State::Ready;
                    std::mem::swap(&mut self.file, &mut draft.file);
                    std::mem::swap(&mut self.status, &mut draft.status);
                }
            }
            Ok(())
        })
    }

    /// Gives the new name of the one that was in its place.
    fn replace(&mut self) -> Result<Option<OsString>> {
        let Entry { directory, name, .. } = &self.entry;
        let status = self.file.metadata()?;
        let kept = (status.len() > 0).then(|| kept::name_for(&self.entry, status.mtime()));
        let moved = match &kept {
            Some(kept) => renameat(directory, &**name, directory, &**kept),
            None => unlinkat(directory, &**name, UnlinkatFlags::NoRemoveDir),
        };
        if moved == Err(Errno::EBUSY) {
            self.empty_in_place(kept.clone())?;
            return Ok(kept);
        }
        moved.map_err(io::Error::from)?;
        let file = create(&self.entry, self.invoker)?;
        ensure!(take_lock(&self.entry, &file), "another correlator was quicker");
        (self.status, self.file) = (file.metadata()?, file);
        Ok(kept)
    }

    /// A file that is mounted by itself, as into a container, cannot be moved. Its content is copied instead.
    fn empty_in_place(&self, kept: Option<OsString>) -> io::Result<()> {
        if let Some(name) = kept {
            let mut copy = create(&self.beside(name)?, self.invoker)?;
            io::copy(&mut self.entry.open(OFlag::O_RDONLY)?, &mut copy)?;
        }
        self.file.set_permissions(Permissions::from_mode(0o600))?;
        self.file.set_len(0)
    }

    fn beside(&self, name: OsString) -> io::Result<Entry> {
        Ok(Entry { directory: self.entry.directory.try_clone()?, name, is_descriptor: false })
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
