//! The report as it stands at one moment, and the thread that puts it in the place of the last.

use std::{
    io::{self, BufWriter, Write},
    sync::{Arc, mpsc},
    thread::{self, JoinHandle},
};

use crate::output::custody::{Custody, Request};

pub const PAGE: &str = concat!(
    include_str!("page/head.html"),
    "<style>\n",
    include_str!("page/style.css"),
    "</style>\n<script type=\"module\">\n",
    include_str!("page/elements.js"),
    include_str!("page/run.js"),
    include_str!("page/story.js"),
    include_str!("page/timeline.js"),
    include_str!("page/chain.js"),
    include_str!("page/trees.js"),
    include_str!("page/view.js"),
    include_str!("page/advice.js"),
    include_str!("page/findings.js"),
    include_str!("page/filter.js"),
    include_str!("page/calls.js"),
    include_str!("page/main.js"),
    "</script>\n<noscript>This report needs JavaScript. It uses no network.</noscript>\n",
);

/// Both are JSON. The calls, which are nearly all of it, are shared with the report and not copied.
pub struct Edition {
    pub run: Vec<u8>,
    pub calls: Vec<Arc<[u8]>>,
}

impl Edition {
    /// What follows the page.
    pub fn write_data(&self, sink: impl Write) -> io::Result<()> {
        let mut out = BufWriter::with_capacity(64 << 10, sink);
        out.write_all(b"<script type=\"application/json\" id=\"data\">{\"run\":")?;
        out.write_all(&self.run)?;
        out.write_all(b",\n\"calls\":[")?;
        for (index, row) in self.calls.iter().enumerate() {
            out.write_all(if index == 0 { b"\n" } else { b",\n" })?;
            out.write_all(row)?;
        }
        out.write_all(b"]}</script>\n")?;
        out.flush()
    }

    /// A reader finds the last edition or this one, and never a part of either, even after a power cut.
    pub fn publish(&self, custody: &Custody) -> io::Result<()> {
        let mut draft = custody.ask_for_file(Request::DraftReport)?;
        let written = draft.write_all(PAGE.as_bytes()).and_then(|()| self.write_data(&draft));
        // Half a draft must not keep a disk full.
        written.and_then(|()| draft.sync_data()).inspect_err(|_| _ = draft.set_len(0))?;
        custody.ask(Request::PublishReport).map(drop)
    }
}

/// It has one edition at a time.
pub struct Publisher {
    editions: mpsc::Sender<Edition>,
    results: mpsc::Receiver<io::Result<()>>,
    thread: JoinHandle<()>,
    custody: Custody,
    is_busy: bool,
    /// The file that the report began with has been replaced.
    has_published: bool,
}

impl Publisher {
    pub fn start(custody: Custody) -> io::Result<Self> {
        let ((editions, queue), (report, results)) = (mpsc::channel::<Edition>(), mpsc::channel());
        let own = custody.clone();
        let publish = move || queue.into_iter().for_each(|edition| _ = report.send(edition.publish(&own)));
        let thread = thread::Builder::new().name("report".into()).spawn(publish)?;
        Ok(Self { editions, results, thread, custody, is_busy: false, has_published: false })
    }

    pub fn is_busy(&self) -> bool {
        self.is_busy
    }

    pub fn begin(&mut self, edition: Edition) {
        self.is_busy = self.editions.send(edition).is_ok();
    }

    /// That of the last edition, once.
    pub fn result(&mut self) -> Option<io::Result<()>> {
        let result = self.is_busy.then(|| self.results.try_recv().ok())??;
        (self.is_busy, self.has_published) = (false, self.has_published || result.is_ok());
        Some(result)
    }

    /// Where no edition could ever be published, the last goes to `first_file`, which has the page.
    pub fn finish(self, last: &Edition, first_file: impl Write) -> io::Result<()> {
        drop(self.editions);
        let _ = self.thread.join();
        let has_published = self.has_published || self.results.try_iter().any(|result| result.is_ok());
        match last.publish(&self.custody) {
            Err(_) if !has_published => last.write_data(first_file),
            result => result,
        }
    }
}
