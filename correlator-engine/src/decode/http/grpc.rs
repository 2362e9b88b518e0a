//! The length-prefixed messages of a gRPC body, each inflated if it says that it is compressed.

use std::io::Read;

use flate2::bufread::{MultiGzDecoder, ZlibDecoder};
use smallvec::SmallVec;

use crate::{
    decode::{
        buffer::{Budget, Buffer, MAX_MESSAGE, MAX_RATIO},
        framing::sse::Event,
    },
    wire::GapReason,
};

const PREFIX: usize = 5;
const PLAIN: u8 = 0;
const COMPRESSED: u8 = 1;
/// gRPC-Web puts its trailers in the body.
const TRAILERS: u8 = 0x80;

pub struct Messages {
    prefix: SmallVec<[u8; PREFIX]>,
    /// How much of the message in progress is still to come.
    left: usize,
    /// Absent while a message is passed over.
    message: Option<Buffer>,
    /// No boundary is known.
    is_adrift: bool,
    /// How much more may be inflated.
    allowance: u64,
    budget: Budget,
}

impl Messages {
    pub fn new(budget: &Budget) -> Self {
        let (prefix, allowance, budget) = (SmallVec::new(), 2 * MAX_MESSAGE as u64, budget.clone());
        Self { prefix, left: 0, message: None, is_adrift: false, allowance, budget }
    }

    pub fn push(&mut self, mut input: &[u8], emit: &mut impl FnMut(Event)) {
        self.is_adrift &= !is_one_message(input);
        while !input.is_empty() && !self.is_adrift {
            let wanted = if self.prefix.len() < PREFIX { PREFIX - self.prefix.len() } else { self.left };
            let (piece, rest) = input.split_at(wanted.min(input.len()));
            input = rest;
            if self.prefix.len() < PREFIX {
                self.prefix.extend_from_slice(piece);
                self.begin(emit);
            } else {
                self.extend(piece, emit);
            }
            if self.prefix.len() == PREFIX && self.left == 0 {
                self.end(emit);
            }
        }
    }

    /// Reading resumes at a piece that is exactly one message, as most of a stream's are.
    pub fn gap(&mut self) {
        self.prefix.clear();
        (self.message, self.is_adrift) = (None, true);
    }

    fn begin(&mut self, emit: &mut impl FnMut(Event)) {
        let [flag, a, b, c, d] = self.prefix[..] else { return };
        self.left = u32::from_be_bytes([a, b, c, d]) as usize;
        match flag {
            TRAILERS => {}
            PLAIN | COMPRESSED if self.left > MAX_MESSAGE => {
                emit(Event::Lost(GapReason::MessageTooLarge, self.left as u64));
            }
            PLAIN | COMPRESSED => self.message = Some(Buffer::new(&self.budget)),
            _ => {
                emit(Event::Lost(GapReason::Malformed, PREFIX as u64));
                self.gap();
            }
        }
    }

    fn extend(&mut self, piece: &[u8], emit: &mut impl FnMut(Event)) {
        if let Some(message) = &mut self.message
            && let Err(reason) = message.push(piece)
        {
            emit(Event::Lost(reason, (message.len() + self.left) as u64));
            self.message = None;
        }
        self.left -= piece.len();
    }

    fn end(&mut self, emit: &mut impl FnMut(Event)) {
        let flag = std::mem::take(&mut self.prefix)[0];
        let Some(message) = self.message.take() else { return };
        let length = message.len() as u64;
        match if flag == COMPRESSED { self.inflate(&message) } else { Ok(message) } {
            Ok(message) => emit(Event::Message(&message)),
            Err(reason) => emit(Event::Lost(reason, length)),
        }
    }

    /// The format is known by its first bytes, since the header that names it may be unknown.
    fn inflate(&mut self, compressed: &[u8]) -> Result<Buffer, GapReason> {
        let decoder: &mut dyn Read = match compressed {
            [0x1f, 0x8b, ..] => &mut MultiGzDecoder::new(compressed),
            &[method, check, ..] if method & 0x8f == 8 && u16::from_be_bytes([method, check]) % 31 == 0 => {
                &mut ZlibDecoder::new(compressed)
            }
            _ => return Err(GapReason::ContentEncoding),
        };
        self.allowance += compressed.len() as u64 * MAX_RATIO;
        let (mut inflated, mut step) = (Buffer::new(&self.budget), [0; 8192]);
        loop {
            let length = decoder.read(&mut step).map_err(|_| GapReason::Malformed)?;
            if length == 0 {
                return Ok(inflated);
            }
            self.allowance = self.allowance.checked_sub(length as u64).ok_or(GapReason::MessageTooLarge)?;
            inflated.push(&step[..length])?;
        }
    }
}

fn is_one_message(bytes: &[u8]) -> bool {
    matches!(bytes, &[PLAIN | COMPRESSED, a, b, c, d, ref rest @ ..]
        if u32::from_be_bytes([a, b, c, d]) as usize == rest.len())
}
