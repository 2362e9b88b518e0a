//! How the outputs ask for what takes a path. A request holds none, so whoever serves it alone decides which files
//! can be touched, and may be another process.

use std::{
    fs::File,
    io,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    Html,
    Json,
    Recording,
    Junit,
    Sarif,
    Markdown,
    Baseline,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Request {
    /// Gives the file to write to, and a remark on what was in its place.
    Start(Kind),
    /// Keeps the earlier files of this output within the total.
    Prune(Kind),
    /// Gives a file of certificates or a key that was read at the start, by its place among those.
    OpenPem(usize),
    /// Moves the file aside, removes the oldest that were, and gives a new one. A text says why some could not be removed.
    Rotate(Kind),
    /// Gives a new file, unless the path still leads to the present one.
    Reopen(Kind),
    /// Gives an empty file that is to become the report.
    DraftReport,
    /// Puts that file in the report's place.
    PublishReport,
    /// Gives the file, and a remark on what was in its place.
    StartBaseline,
    /// Gives the path that the configuration's links lead to.
    LocateConfig,
    /// Gives its text.
    ReadConfig,
}

#[derive(Default)]
pub struct Answer {
    pub file: Option<File>,
    pub text: Option<String>,
}

pub trait Serve: Send {
    /// The error's text is a whole message for the user.
    fn serve(&mut self, request: Request) -> io::Result<Answer>;
}

/// Requests are served one at a time, and wait for the disk. So the thread that captures makes none before its end.
#[derive(Clone)]
pub struct Custody(Arc<Mutex<Box<dyn Serve>>>);

impl Custody {
    pub fn ask(&self, request: Request) -> io::Result<Answer> {
        self.server().serve(request)
    }

    pub fn ask_for_file(&self, request: Request) -> io::Result<File> {
        self.ask(request)?.file.ok_or_else(|| io::Error::other("no file was given"))
    }

    /// From now on `server` answers every clone.
    pub fn replace(&self, server: Box<dyn Serve>) {
        *self.server() = server;
    }

    fn server(&self) -> MutexGuard<'_, Box<dyn Serve>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// It refuses all, until it is given a server.
impl Default for Custody {
    fn default() -> Self {
        Self(Arc::new(Mutex::new(Box::new(Vacant))))
    }
}

struct Vacant;

impl Serve for Vacant {
    fn serve(&mut self, _: Request) -> io::Result<Answer> {
        Err(io::Error::other("the files are in nobody's care"))
    }
}
