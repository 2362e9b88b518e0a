//! Reads the configuration again, on a thread of its own.
//!
//! Half a file is often valid TOML, with fewer suppressions or wider targets. So a file that is written is read only
//! when someone asks. But Kubernetes, which sends no signal, completes a new file and then points a link at it.

use std::{
    io,
    sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender},
    thread,
    time::Duration,
};

use crate::output::custody::{Custody, Request};

/// Between looks at where the links lead.
const PAUSE: Duration = Duration::from_secs(2);

/// The text, or why there is none.
type Reading = Result<String, String>;

pub struct Reader {
    asks: SyncSender<()>,
    readings: Receiver<Reading>,
}

impl Reader {
    /// `location` is where the links led when the file was first read.
    pub fn start(custody: Custody, mut location: Option<String>) -> io::Result<Self> {
        let ((asks, asked), (give, readings)) = (mpsc::sync_channel(1), mpsc::sync_channel(1));
        let text_of = move |request| custody.ask(request).map(|answer| answer.text.unwrap_or_default());
        let follow = move || {
            loop {
                let is_asked = match asked.recv_timeout(PAUSE) {
                    Err(RecvTimeoutError::Disconnected) => return,
                    result => result.is_ok(),
                };
                let present = text_of(Request::LocateConfig).ok();
                let has_moved = present.is_some() && std::mem::replace(&mut location, present) != location;
                if is_asked || has_moved {
                    let _ = give.send(text_of(Request::ReadConfig).map_err(|error| error.to_string()));
                }
            }
        };
        thread::Builder::new().name("config".into()).spawn(follow)?;
        Ok(Self { asks, readings })
    }

    /// One that still waits does for this one too.
    pub fn ask(&self) {
        let _ = self.asks.try_send(());
    }

    pub fn take(&self) -> Option<Reading> {
        self.readings.try_recv().ok()
    }
}
