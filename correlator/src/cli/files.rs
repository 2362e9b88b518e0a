//! The files that a command writes. All are opened before any is emptied, so a failed start costs none.

use std::{
    fs::{self, File},
    io::{self, BufReader},
    os::unix::fs::{MetadataExt, OpenOptionsExt, fchown},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use nix::{libc::O_NOFOLLOW, unistd::Uid};

use super::{Failure, invoker::Invoker};
use crate::recording;

pub struct Files {
    pub json: Option<OutputFile>,
    pub html: Option<OutputFile>,
    pub recording: Option<OutputFile>,
}

impl Files {
    /// Call it while signals still end the process, since a FIFO waits here for its reader.
    pub fn open(json: Option<&Path>, html: Option<&Path>, recording: Option<&Path>) -> Result<Self, Failure> {
        json.into_iter().chain(html).try_for_each(spare_recording).map_err(Failure::usage)?;
        let open = |path: Option<&Path>| path.map(OutputFile::open).transpose();
        let files = Self { json: open(json)?, html: open(html)?, recording: open(recording)? };
        files.check_apart().map_err(Failure::usage)?;
        Ok(files)
    }

    fn check_apart(&self) -> Result<()> {
        let named = [("--html", &self.html), ("--json", &self.json), ("--record", &self.recording)];
        let mut earlier = Vec::new();
        for (flag, output) in named {
            let Some(OutputFile { identity: Some(identity), .. }) = output else { continue };
            if let Some((other, _)) = earlier.iter().find(|(_, known)| *known == identity) {
                return Err(anyhow!("{other} and {flag} name the same file; give each its own"));
            }
            earlier.push((flag, identity));
        }
        Ok(())
    }
}

/// `replay --json a b` must not take the first of two recordings for its output.
fn spare_recording(path: &Path) -> Result<()> {
    let is_recording =
        path.is_file() && File::open(path).is_ok_and(|file| recording::is_recording(BufReader::new(file)));
    ensure!(
        !is_recording,
        "an output would replace the recording {}; give it a file of its own",
        path.display()
    );
    Ok(())
}

pub struct OutputFile {
    path: PathBuf,
    file: File,
    /// The device and inode of a regular file.
    identity: Option<(u64, u64)>,
    is_new_and_unused: bool,
}

impl OutputFile {
    /// A new file belongs to whoever called `sudo`; one that exists keeps its owner and mode.
    fn open(path: &Path) -> Result<Self> {
        let found = path.symlink_metadata().ok();
        let link_owner = found.as_ref().filter(|it| it.is_symlink()).map(|it| Uid::from_raw(it.uid()));
        // An agent could otherwise leave a link that makes root overwrite any file.
        ensure!(
            link_owner.is_none_or(|owner| owner.is_root() || owner == Uid::effective()),
            "{} is another user's symbolic link; name the file itself",
            path.display()
        );
        let invoker = Invoker::of_sudo()?;
        let file = File::options()
            .write(true)
            .create(true)
            .create_new(found.is_none())
            .custom_flags(if link_owner.is_some() { 0 } else { O_NOFOLLOW })
            .mode(0o600)
            .open(path)
            .map_err(|cause| anyhow!("cannot write {}: {cause}; choose another path", path.display()))?;
        if let Some(invoker) = invoker.filter(|_| found.is_none()) {
            // Some file systems have no owners to change.
            let _ = fchown(&file, Some(invoker.uid.as_raw()), Some(invoker.gid.as_raw()));
        }
        let identity = Some(file.metadata()?).filter(|it| it.is_file()).map(|it| (it.dev(), it.ino()));
        Ok(Self { path: path.into(), file, identity, is_new_and_unused: found.is_none() })
    }

    /// Empties it, and gives its name with it.
    pub fn replace(mut self) -> Result<(String, File)> {
        self.is_new_and_unused = false;
        let name = self.path.display().to_string();
        let emptied: io::Result<()> = self.identity.map_or(Ok(()), |_| self.file.set_len(0));
        let file = emptied.and_then(|()| self.file.try_clone());
        Ok((name.clone(), file.with_context(|| format!("cannot write {name}"))?))
    }
}

impl Drop for OutputFile {
    fn drop(&mut self) {
        if self.is_new_and_unused {
            let _ = fs::remove_file(&self.path);
        }
    }
}
