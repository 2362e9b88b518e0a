//! Looks up the versions of a process's libraries on its own disk. A thread does that, since a disk can be slow.

mod known;
mod node;
mod python;
mod start;
#[cfg(test)]
mod tests;

use std::{
    io,
    rc::Rc,
    sync::mpsc::{self, Receiver, SyncSender},
    thread,
};

#[cfg(test)]
pub use known::is_known;
use start::Start;

use correlator_engine::{
    decode::naming::command,
    table::{Limit, Table},
    wire::{Language, Pid, RawProgram, Software},
};

const MAX_WAITING: usize = 4096;
const MAX_ENVIRONMENTS: usize = 256;

struct Search {
    pid: Pid,
    /// Absent if the process may have written a title over its command line, as gunicorn's workers do.
    language: Option<Language>,
    interpreter: String,
    script: Option<String>,
}

/// The thread is never waited for: a file system that hangs must not keep correlator from ending.
pub struct Libraries {
    searches: SyncSender<Search>,
    results: Receiver<(Pid, Software)>,
    /// So that the processes of one environment share one list.
    shared: Table<Software, Rc<Software>>,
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
        Ok(Self { searches, results, shared: Table::new(Limit::cache(MAX_ENVIRONMENTS)), skipped: 0 })
    }

    /// Never blocks.
    pub fn search(&mut self, pid: Pid, program: &RawProgram, was_running: bool) {
        let command::Command { language, script, .. } = command::read(&program.arguments);
        if language.is_none() && !was_running {
            return;
        }
        let interpreter = program.arguments.split(|&byte| byte == 0).next().unwrap_or_default();
        let search =
            Search { pid, language, interpreter: String::from_utf8_lossy(interpreter).into(), script };
        self.skipped += u64::from(self.searches.try_send(search).is_err());
    }

    pub fn next_result(&mut self) -> Option<(Pid, Rc<Software>)> {
        let (pid, software) = self.results.try_recv().ok()?;
        Some((pid, self.shared.touch_or_insert_with(software.clone(), || software.into()).clone()))
    }
}

impl Search {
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
