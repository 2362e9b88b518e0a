//! The files that a command writes. All are opened before any is moved aside, so a failed start changes none.

mod output_file;
mod path;

use std::{fs::File, io::BufReader, path::Path};

use anyhow::{Result, anyhow, ensure};
pub use output_file::{InUse, OutputFile};

use super::{exit::Failure, invoker::Invoker};
use correlator_engine::replay;

pub struct Files {
    pub json: Option<OutputFile>,
    pub html: Option<OutputFile>,
    pub recording: Option<OutputFile>,
}

impl Files {
    /// Call it while signals still end the process, since a FIFO waits here for its reader.
    pub fn open(json: Option<&Path>, html: Option<&Path>, recording: Option<&Path>) -> Result<Self, Failure> {
        json.into_iter().chain(html).try_for_each(refuse_if_recording).map_err(Failure::usage)?;
        let invoker = Invoker::of_sudo()?.map(|invoker| (invoker.uid, invoker.gid));
        let open = |path: Option<&Path>| path.map(|path| OutputFile::open(path, invoker)).transpose();
        let files = Self { json: open(json)?, html: open(html)?, recording: open(recording)? };
        files.check_distinct().map_err(Failure::usage)?;
        [&files.json, &files.html, &files.recording].into_iter().flatten().try_for_each(OutputFile::lock)?;
        Ok(files)
    }

    fn check_distinct(&self) -> Result<()> {
        let named = [("--html", &self.html), ("--json", &self.json), ("--record", &self.recording)];
        let mut earlier = Vec::new();
        for (flag, output) in named {
            let Some(identity) = output.as_ref().and_then(OutputFile::identity) else { continue };
            if let Some((other, _)) = earlier.iter().find(|(_, known)| *known == identity) {
                return Err(anyhow!("{other} and {flag} name the same file; give each its own"));
            }
            earlier.push((flag, identity));
        }
        Ok(())
    }
}

/// `replay --json a b` must not take the first of two recordings for its output.
fn refuse_if_recording(path: &Path) -> Result<()> {
    let is_recording =
        path.is_file() && File::open(path).is_ok_and(|file| replay::is_recording(BufReader::new(file)));
    ensure!(
        !is_recording,
        "an output would replace the recording {}; give it a file of its own",
        path.display()
    );
    Ok(())
}
