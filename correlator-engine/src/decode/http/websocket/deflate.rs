//! The compression of one flow's messages (RFC 7692), for an observer who may have missed the earlier ones.
//!
//! A connection lasts long and is mostly idle, so only its window is kept. Each message gets an inflater of its own,
//! which is first given the window as a stored block. Zeros stand in for what was missed. JSON has none, so a
//! message is either right or known to be unknown.

use std::{collections::VecDeque, io::Read};

use flate2::{Decompress, FlushDecompress, Status, bufread::DeflateDecoder};

use crate::{
    decode::buffer::{Budget, Buffer, MAX_MESSAGE, MAX_RATIO, TableMemory},
    wire::GapReason,
};

pub const MAX_WINDOW: usize = 1 << 15;
static MISSED: [u8; MAX_WINDOW] = [0; MAX_WINDOW];
/// The four bytes that the sender has left off, and then an empty last block.
const TAIL: [u8; 9] = [0, 0, 0xff, 0xff, 1, 0, 0, 0xff, 0xff];

pub struct Window {
    /// The latest output.
    known: VecDeque<u8>,
    /// How far back the sender may refer. Zero if each message stands alone.
    size: usize,
    has_missed_output: bool,
    /// How much more may be inflated.
    allowance: u64,
    memory: TableMemory,
    budget: Budget,
}

impl Window {
    pub fn new(size: usize, budget: &Budget) -> Self {
        Self {
            known: VecDeque::new(),
            size,
            has_missed_output: false,
            allowance: 2 * MAX_MESSAGE as u64,
            memory: TableMemory::new(budget),
            budget: budget.clone(),
        }
    }

    /// For a trial of bytes that may be anything, so little is allowed.
    pub fn unknown(budget: &Budget) -> Self {
        Self { has_missed_output: true, allowance: MAX_WINDOW as u64, ..Self::new(MAX_WINDOW, budget) }
    }

    /// A message was missed.
    pub fn forget(&mut self) {
        (self.known, self.has_missed_output) = (VecDeque::new(), self.size != 0);
        self.memory.resize(0);
    }

    /// Gives `None` if the message repeats something that was missed.
    pub fn inflate(&mut self, payload: &[u8]) -> Result<Option<Buffer>, GapReason> {
        let (message, _) = self.run(payload).inspect_err(|_| self.forget())?;
        let is_spoilt = self.has_missed_output && message.contains(&0);
        self.remember(&message);
        Ok(Some(message).filter(|_| !is_spoilt))
    }

    /// Gives `None` unless the payload ends just where a sender's flush does, which other bytes hardly ever do.
    pub fn inflate_exactly(mut self, payload: &[u8]) -> Option<Buffer> {
        self.run(payload).ok().and_then(|(message, is_all_read)| is_all_read.then_some(message))
    }

    /// Inflates the start of a message whose window is unknown. Gives `None` if no sender's stream begins so.
    pub fn inflate_start(payload: &[u8]) -> Option<Vec<u8>> {
        let [low, high] = (MAX_WINDOW as u16).to_le_bytes();
        let input = [&[0, low, high, !low, !high][..], &MISSED, payload].concat();
        let mut output = Vec::with_capacity(2 * MAX_WINDOW);
        let status =
            Decompress::new(false).decompress_vec(&input, &mut output, FlushDecompress::None).ok()?;
        output.get(MAX_WINDOW..).filter(|_| status != Status::StreamEnd).map(Vec::from)
    }

    /// Also says whether all of the input was read.
    fn run(&mut self, payload: &[u8]) -> Result<(Buffer, bool), GapReason> {
        let missed = &MISSED[..if self.has_missed_output { self.size - self.known.len() } else { 0 }];
        let mut primed = missed.len() + self.known.len();
        let [low, high] = (primed as u16).to_le_bytes();
        let (stored, (older, newer)) = ([0, low, high, !low, !high], self.known.as_slices());
        let input = stored.chain(missed).chain(older).chain(newer).chain(payload).chain(&TAIL[..]);
        let mut decoder = DeflateDecoder::new(input);
        self.allowance += payload.len() as u64 * MAX_RATIO;
        let (mut message, mut step) = (Buffer::new(&self.budget), [0; 8192]);
        loop {
            let length = decoder.read(&mut step).map_err(|_| GapReason::Malformed)?;
            if length == 0 {
                return Ok((message, decoder.get_ref().get_ref().1.is_empty()));
            }
            let new = &step[primed.min(length)..length];
            primed = primed.saturating_sub(length);
            self.allowance =
                self.allowance.checked_sub(new.len() as u64).ok_or(GapReason::MessageTooLarge)?;
            message.push(new)?;
        }
    }

    fn remember(&mut self, message: &[u8]) {
        let new = &message[message.len().saturating_sub(self.size)..];
        self.known.drain(..(self.known.len() + new.len()).saturating_sub(self.size));
        self.known.reserve_exact(new.len());
        self.known.extend(new);
        if !self.memory.resize(self.known.capacity()) {
            self.forget();
        }
    }
}
