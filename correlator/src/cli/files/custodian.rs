//! Does all that takes a path once the outputs have started. It is the only one to know the paths.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};

use super::output_file::OutputFile;
use crate::{
    cli::{config::source, rotation::Rotation},
    output::custody::{Answer, Kind, Request, Serve},
};

pub struct Custodian {
    files: Vec<(Kind, OutputFile)>,
    draft: Option<OutputFile>,
    rotation: Option<Rotation>,
    config: Option<PathBuf>,
}

impl Custodian {
    pub fn new(rotation: Option<Rotation>, config: Option<PathBuf>) -> Self {
        Self { files: Vec::new(), draft: None, rotation, config }
    }

    /// Gives the file to write to, and a remark on what was in its place. Only a regular file stays in its care, since
    /// a pipe's reader waits for every copy to be closed.
    pub fn start(&mut self, kind: Kind, mut output: OutputFile) -> Result<(fs::File, Option<String>)> {
        let started = output.start()?;
        if output.is_replaceable() {
            self.files.push((kind, output));
        }
        Ok(started)
    }

    /// For a file that is started at the end, by a request.
    pub fn hold(&mut self, kind: Kind, output: OutputFile) {
        self.files.push((kind, output));
    }

    pub fn has(&self, kind: Kind) -> bool {
        self.files.iter().any(|(own, _)| *own == kind)
    }

    /// Keeps the earlier files of this output within the total.
    pub fn prune(&mut self, kind: Kind) -> Result<()> {
        match self.rotation.and_then(Rotation::room_for_kept) {
            Some(room) if self.has(kind) => self.file(kind)?.prune(room),
            _ => Ok(()),
        }
    }

    fn answer(&mut self, request: Request) -> Result<Answer> {
        let (file, text) = match request {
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
