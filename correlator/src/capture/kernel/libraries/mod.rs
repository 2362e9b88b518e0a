//! Looks up the versions of a process's libraries on its own disk. A thread does that, since a disk can be slow.

mod known;
mod node;
mod python;
mod start;
#[cfg(test)]
mod tests;

use std::{
    io,
    sync::mpsc::{self, Receiver, SyncSender},
    thread,
};

#[cfg(test)]
pub use known::is_known;
use serde::{Deserialize, Serialize};
use start::Start;

use correlator_engine::{
    decode::naming::command,
    wire::{Language, Pid, RawProgram, Software},
};

const MAX_WAITING: usize = 4096;

#[derive(Serialize, Deserialize)]
pub struct Search {
    pub(super) pid: Pid,
    /// Absent if the process may have written a title over its command line, as gunicorn's workers do.
    language: Option<Language>,
    interpreter: String,
    script: Option<String>,
}

/// The thread is never waited for: a file system that hangs must not keep correlator from ending.
pub struct Libraries {
    searches: SyncSender<Search>,
    results: Receiver<(Pid, Software)>,
    /// How many processes were not looked at, since too many were waiting.
    pub skipped: u64,
}

impl Libraries {
    pub fn start() -> io::Result<Self> {
        let (searches, waiting) = mpsc::sync_channel::<Search>(MAX_WAITING);
        let (answer, results) = mpsc::sync_channel(MAX_WAITING);
        thread::Builder::new().name("libraries".into()).spawn(move || {
            let mut sites = python::Sites::new();
            let mut found = waiting.iter().filter_map(|search| Some((search.pid, search.run(&mut sites)?)));
            found.try_for_each(|result| answer.send(result))
        })?;
        Ok(Self { searches, results, skipped: 0 })
    }

    /// Never blocks.
    pub fn search(&mut self, search: Search) {
        self.skipped += u64::from(self.searches.try_send(search).is_err());
    }

    pub fn results(&self) -> impl Iterator<Item = (Pid, Software)> {
        self.results.try_iter()
    }
}

impl Search {
    pub fn of(pid: Pid, program: &RawProgram, was_running: bool) -> Option<Self> {
        let command::Command { language, script, .. } = command::read(&program.arguments);
        let interpreter = program.arguments.split(|&byte| byte == 0).next().unwrap_or_default();
        let interpreter = String::from_utf8_lossy(interpreter).into();
        (language.is_some() || was_running).then_some(Self { pid, language, interpreter, script })
    }

    fn run(&self, sites: &mut python::Sites) -> Option<Software> {
        let mut start = Start::of(self.pid, self.script.as_deref())?;
        let language =
            self.language.or_else(|| Language::of_interpreter(start.executable.file_name()?.to_str()?))?;
        if self.language.is_none() {
            start.python_path.extend(start::loaded_site(self.pid));
        }
        let mut software = Software::in_language(Some(language));
        match language {
            Language::Python => sites.add_libraries(&start, &self.interpreter, &mut software),
            Language::Node => node::add_libraries(&start, &mut software),
        }
        (self.language.is_none() || !software.libraries.is_empty()).then_some(software)
    }
}
