//! The binary frames in which AWS streams events: two lengths and a checksum, headers, a payload and a checksum.

use super::sse::Event;
use crate::{
    decode::buffer::{Budget, Buffer},
    wire::GapReason,
};

const PRELUDE: usize = 12;
const CHECKSUM: usize = 4;

pub struct EventStream {
    frame: Buffer,
}

impl EventStream {
    pub fn new(budget: &Budget) -> Self {
        Self { frame: Buffer::new(budget) }
    }

    /// Gives each payload. Returns whether it can go on.
    pub fn push(&mut self, mut input: &[u8], emit: &mut impl FnMut(Event)) -> bool {
        while !input.is_empty() {
            let length = self.lengths().map_or(PRELUDE, |[total, _]| total);
            let (piece, rest) = input.split_at(input.len().min(length - self.frame.len()));
            let checked = self.frame.push(piece).and_then(|()| self.check());
            if let Err(reason) = checked {
                emit(Event::Lost(reason, (self.frame.len() + rest.len()) as u64));
                return false;
            }
            if let Some([total, headers]) = self.lengths().filter(|[total, _]| *total == self.frame.len()) {
                emit(Event::Message(self.frame[PRELUDE + headers..total - CHECKSUM].trim_ascii()));
                self.frame.clear();
            }
            input = rest;
        }
        true
    }

    /// Of the frame, and of its headers.
    fn lengths(&self) -> Option<[usize; 2]> {
        let (words, _) = self.frame.first_chunk::<PRELUDE>()?.as_chunks();
        Some([words[0], words[1]].map(|word| u32::from_be_bytes(word) as usize))
    }

    fn check(&self) -> Result<(), GapReason> {
        match self.lengths() {
            Some([total, headers]) if total < PRELUDE + headers + CHECKSUM => Err(GapReason::Malformed),
            _ => Ok(()),
        }
    }
}
