//! Does all that takes a path once the files are open. It is the only one to know the paths.

use std::{
    fs, io,
    os::fd::RawFd,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};

use super::{opened::Files, output_file::OutputFile};
use crate::{
    cli::{config::source, rotation::Rotation},
    output::{
        custody::{Answer, Kind, Request, Serve},
        pem,
    },
};

pub struct Custodian {
    files: Vec<(Kind, OutputFile)>,
    draft: Option<OutputFile>,
    rotation: Option<Rotation>,
    config: Option<PathBuf>,
}

impl Custodian {
    pub fn new(files: Files, rotation: Option<Rotation>, config: Option<PathBuf>) -> Self {
        Self { files: files.0, draft: None, rotation, config }
    }

    pub fn descriptors(&self) -> Vec<RawFd> {
        self.files.iter().flat_map(|(_, file)| file.descriptors()).collect()
    }

    fn has(&self, kind: Kind) -> bool {
        self.files.iter().any(|(own, _)| *own == kind)
    }

    /// Keeps the earlier files of this output within the total.
    fn prune(&mut self, kind: Kind) -> Result<()> {
        match self.rotation.and_then(Rotation::room_for_kept) {
            Some(room) if self.has(kind) => self.file(kind)?.prune(room),
            _ => Ok(()),
        }
    }

    fn answer(&mut self, request: Request) -> Result<Answer> {
        let (file, text) = match request {
            Request::Start(kind) => {
                let (file, remark) = self.file(kind)?.start()?;
                // A pipe's reader waits for every copy to be closed.
                self.files.retain(|(own, file)| *own != kind || file.is_replaceable());
                (Some(file), remark)
            }
            Request::Prune(kind) => self.prune(kind).map(|()| (None, None))?,
            Request::OpenPem(number) => (Some(pem::open_known(number)?), None),
            Request::Rotate(kind @ (Kind::Json | Kind::Recording)) if self.rotation.is_some() => {
                let file = self.file(kind)?.rotate()?;
                (Some(file), self.prune(kind).err().map(|error| format!("{error:#}")))
            }
            Request::Reopen(kind @ (Kind::Json | Kind::Recording)) => (self.file(kind)?.reopen()?, None),
            Request::Rotate(_) | Request::Reopen(_) => return Err(anyhow!("{request:?} is not on offer")),
            Request::DraftReport => {
                self.draft = None;
                let (draft, file) = self.file(Kind::Html)?.draft()?;
                self.draft = Some(draft);
                (Some(file), None)
            }
            Request::PublishReport => {
                let draft = self.draft.take().context("the report has no draft")?;
                self.file(Kind::Html)?.publish(draft)?;
                (None, None)
            }
            Request::StartBaseline => {
                let (file, remark) = self.file(Kind::Baseline)?.start_late()?;
                (Some(file), remark)
            }
            Request::LocateConfig => (None, Some(source::locate(self.config()?)?)),
            Request::ReadConfig => {
                let path = self.config()?;
                // To open a named pipe is to wait for its writer.
                ensure!(fs::metadata(path).ok().is_none_or(|it| it.is_file()), "it is not a regular file");
                (None, Some(source::read(path).map_err(|cause| anyhow!(cause))?))
            }
        };
        Ok(Answer { file, text })
    }

    fn file(&mut self, kind: Kind) -> Result<&mut OutputFile> {
        let found = self.files.iter_mut().find(|(own, _)| *own == kind);
        found.map(|(_, file)| file).with_context(|| format!("{kind:?} is no regular file"))
    }

    fn config(&self) -> Result<&Path> {
        self.config.as_deref().context("there is no configuration")
    }
}

impl Serve for Custodian {
    fn serve(&mut self, request: Request) -> io::Result<Answer> {
        self.answer(request).map_err(|error| io::Error::other(format!("{error:#}")))
    }
}
