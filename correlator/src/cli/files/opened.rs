//! All files are opened before any is moved aside, so a failed start changes none.

use std::{fs::File, io::BufReader, path::Path};

use anyhow::{Result, anyhow, bail, ensure};

use super::output_file::OutputFile;
use crate::{
    cli::{exit::Failure, invoker::Invoker},
    output::custody::Kind,
};
use correlator_engine::replay;

fn flag(kind: Kind) -> &'static str {
    match kind {
        Kind::Html => "--html",
        Kind::Json => "--json",
        Kind::Recording => "--record",
        Kind::Junit => "--junit",
        Kind::Sarif => "--sarif",
        Kind::Markdown => "--markdown",
        Kind::Baseline => "--write-baseline",
    }
}

pub struct Files(pub(super) Vec<(Kind, OutputFile)>);

/// What the outputs know of a file that is in the custodian's care.
pub struct Opened {
    pub kind: Kind,
    pub name: String,
    /// Whether another file can take its place.
    pub is_replaceable: bool,
}

impl Files {
    /// Call it while signals still end the process, since a FIFO waits here for its reader.
    pub fn open(paths: &[(Kind, &Path)]) -> Result<Self, Failure> {
        if let Some((kind, _)) = paths.iter().find(|(_, path)| *path == Path::new("-")) {
            let error = anyhow!("that output cannot go to standard output; give {} a file", flag(*kind));
            return Err(Failure::usage(error));
        }
        let mut others = paths.iter().filter(|(kind, _)| *kind != Kind::Recording);
        others.try_for_each(|(_, path)| refuse_if_recording(path)).map_err(Failure::usage)?;
        let invoker = Invoker::of_sudo()?.map(|invoker| (invoker.uid, invoker.gid));
        let opened = paths.iter().map(|&(kind, path)| Ok((kind, OutputFile::open(path, invoker)?)));
        let files = Self(opened.collect::<Result<_>>()?);
        files.check_distinct().map_err(Failure::usage)?;
        files.0.iter().try_for_each(|(_, file)| file.lock())?;
        Ok(files)
    }

    pub fn describe(&self) -> Vec<Opened> {
        let describe = |&(kind, ref file): &(Kind, OutputFile)| Opened {
            kind,
            name: file.name.clone(),
            is_replaceable: file.is_replaceable(),
        };
        self.0.iter().map(describe).collect()
    }

    fn check_distinct(&self) -> Result<()> {
        for (index, (kind, file)) in self.0.iter().enumerate().filter(|(_, (_, it))| it.identity().is_some())
        {
            if let Some((other, _)) = self.0[..index].iter().find(|(_, it)| it.identity() == file.identity())
            {
                bail!("{} and {} name the same file; give each its own", flag(*other), flag(*kind));
            }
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
