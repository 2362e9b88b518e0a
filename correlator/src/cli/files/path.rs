//! Follows a path one name at a time, so that no other user's symbolic link can steer a write.
//!
//! Each step starts from the descriptor of the last, so nothing can be swapped between a check and its use.

use std::{
    ffi::{OsStr, OsString},
    fs::{File, Metadata},
    os::unix::fs::MetadataExt,
    path::Path,
};

use anyhow::{Result, bail};
use nix::{
    errno::Errno,
    fcntl::{OFlag, openat, readlinkat},
    libc::{S_ISVTX, S_IWOTH},
    sys::{
        stat::Mode,
        statfs::{PROC_SUPER_MAGIC, fstatfs},
    },
    unistd::Uid,
};

/// As the kernel allows.
const MAX_LINKS: u32 = 40;

/// A name in a directory. It need not exist.
pub struct Entry {
    pub directory: File,
    pub name: OsString,
    /// It stands for something that is open already, as `/dev/stdout` does. Nothing else is a link.
    pub is_descriptor: bool,
}

impl Entry {
    pub fn open(&self, flags: OFlag) -> std::io::Result<File> {
        let flags = if self.is_descriptor { flags } else { flags | OFlag::O_NOFOLLOW };
        Ok(open_at(&self.directory, &self.name, flags)?)
    }
}

/// The links of the `invoker` are followed, if they lead to a directory of the invoker's own.
pub fn resolve(path: &Path, invoker: Option<Uid>) -> Result<Entry> {
    let mut directory = File::from(nix::fcntl::open(".", OFlag::O_PATH | OFlag::O_CLOEXEC, Mode::empty())?);
    let mut names: Vec<OsString> = path.iter().rev().map(Into::into).collect();
    let (mut links, mut invokers_link) = (0, None::<OsString>);
    while let Some(name) = names.pop() {
        let is_last = names.is_empty();
        let found = match open_at(&directory, &name, OFlag::O_PATH | OFlag::O_NOFOLLOW) {
            Err(Errno::ENOENT) if is_last => None,
            found => Some(found.map_err(std::io::Error::from)?),
        };
        let status = found.as_ref().map(File::metadata).transpose()?;
        let is_link = status.as_ref().is_some_and(Metadata::is_symlink);
        // Without root, a link above the file leads nowhere that this user could not name.
        if let Some(link) = status
            && is_link
            && (is_last || Uid::effective().is_root())
        {
            for user in other_users_in_control(&link, &directory.metadata()?) {
                if user.is_none() || user != invoker {
                    return refuse(&name);
                }
                invokers_link = Some(name.clone());
            }
        }
        // Only the kernel can follow these: their text need not be a path.
        let is_descriptor = is_link && fstatfs(&directory)?.filesystem_type() == PROC_SUPER_MAGIC;
        match found {
            Some(link) if is_link && !is_descriptor => {
                links += 1;
                if links > MAX_LINKS {
                    bail!(std::io::Error::from(Errno::ELOOP));
                }
                names.extend(Path::new(&readlinkat(&link, "")?).iter().rev().map(Into::into));
            }
            Some(_) if is_descriptor && !is_last => directory = open_at(&directory, &name, OFlag::O_PATH)?,
            Some(next) if !is_last => directory = next,
            _ => {
                let is_invokers = Some(Uid::from_raw(directory.metadata()?.uid())) == invoker;
                return match invokers_link {
                    Some(link) if is_descriptor || !is_invokers => refuse(&link),
                    _ => Ok(Entry { directory, name, is_descriptor }),
                };
            }
        }
    }
    bail!("the path is empty")
}

pub fn is_trusted(user: Uid) -> bool {
    user.is_root() || user == Uid::effective()
}

/// Those who can choose where a link leads, or put another link in its place. `None` stands for everyone.
fn other_users_in_control(
    link: &Metadata,
    directory: &Metadata,
) -> impl Iterator<Item = Option<Uid>> + use<> {
    let is_open_to_all = directory.mode() & (S_IWOTH | S_ISVTX) == S_IWOTH;
    let owners =
        [link.uid(), directory.uid()].map(Uid::from_raw).into_iter().filter(|&user| !is_trusted(user));
    owners.map(Some).chain(is_open_to_all.then_some(None))
}

fn refuse<T>(link: &OsStr) -> Result<T> {
    bail!("`{}` is another user's symbolic link, or one that another user can replace", link.display())
}

/// What it creates is private.
fn open_at(directory: &File, name: &OsStr, flags: OFlag) -> nix::Result<File> {
    openat(directory, name, flags | OFlag::O_CLOEXEC | OFlag::O_NOCTTY, Mode::S_IRUSR | Mode::S_IWUSR)
        .map(File::from)
}
