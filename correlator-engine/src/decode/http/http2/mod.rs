//! One end of an HTTP/2 connection. Each of its streams is an exchange, as in HTTP/1.

mod frames;
mod header;
mod streams;
mod table;

use frames::Frames;
pub use header::is_traffic;
pub use streams::Start;
use streams::Streams;

use crate::{
    decode::{buffer::Budget, sink::Sink},
    wire::BodyEnd,
};

pub struct Connection {
    /// Indexed by flow.
    frames: [Frames; 2],
    streams: Streams,
}

impl Connection {
    pub fn new(start: Start, budget: &Budget) -> Self {
        let is_from_start = !matches!(start, Start::Unseen);
        Self {
            frames: [(); 2].map(|()| Frames::new(is_from_start, budget)),
            streams: Streams::new(start, budget),
        }
    }

    pub fn bytes(&mut self, bytes: &[u8], sink: &mut Sink) {
        self.frames[sink.at.flow as usize].push(bytes, &mut |id, frame| self.streams.frame(id, frame, sink));
    }

    pub fn gap(&mut self, length: u64, sink: &mut Sink) {
        self.frames[sink.at.flow as usize].gap(length, &mut |id, frame| self.streams.frame(id, frame, sink));
    }

    pub fn hang_up(&mut self, sink: &mut Sink) {
        self.streams.hang_up(sink);
    }

    pub fn abandon(&mut self, sink: &mut Sink) {
        self.streams.abandon(BodyEnd::Lost, sink);
    }
}
