//! Finds the frames in one flow, and makes messages of them: joined, unmasked and inflated.

use smallvec::SmallVec;

use super::{
    deflate::Window,
    header::{self, Header},
    signs,
};
use crate::{
    decode::buffer::{Budget, Buffer},
    wire::{GapReason, Time},
};

/// How much of a binary message is looked at.
const BINARY_START: usize = 1024;

pub enum Frame<'a> {
    /// With the time of its first byte.
    Message(&'a [u8], Time),
    /// The start of a message that is no text, and whose rest is not kept.
    Binary(&'a [u8]),
    /// Bytes that were seen and cannot be read, because of others that were not.
    Unreadable,
    Lost(GapReason, u64),
}

#[derive(Clone, Copy)]
enum State {
    Searching,
    Header,
    Payload { header: Header, taken: u64 },
}

/// The message in progress.
struct Message {
    /// Absent once part of it has been lost.
    payload: Option<Buffer>,
    is_compressed: bool,
    is_unwanted: bool,
    began: Time,
}

pub struct Frames {
    state: State,
    /// What has come of the next header, and when that began. During a search it may prove to be none.
    header: SmallVec<[u8; header::MAX_SIZE]>,
    header_began: Time,
    message: Option<Message>,
    window: Window,
    is_from_client: bool,
    budget: Budget,
}

impl Frames {
    pub fn new(window: Window, is_from_client: bool, budget: &Budget) -> Self {
        Self {
            state: State::Header,
            header: SmallVec::new(),
            header_began: Time::default(),
            message: None,
            window,
            is_from_client,
            budget: budget.clone(),
        }
    }

    pub fn push(&mut self, mut input: &[u8], now: Time, emit: &mut impl FnMut(Frame)) {
        if matches!(self.state, State::Searching) && !self.search(input, now, emit) {
            return;
        }
        while let Some((&byte, after)) = input.split_first() {
            input = match self.state {
                State::Searching => return emit(Frame::Unreadable),
                State::Header => {
                    self.header_byte(byte, now, emit);
                    after
                }
                State::Payload { header, taken } => {
                    let (piece, rest) =
                        input.split_at((header.length - taken).min(input.len() as u64) as usize);
                    self.payload(header, taken, piece, emit);
                    rest
                }
            };
        }
    }

    /// Returns whether reading resumes with this input. Some programs read a header and its payload apart.
    fn search(&mut self, input: &[u8], now: Time, emit: &mut impl FnMut(Frame)) -> bool {
        let held = std::mem::take(&mut self.header);
        if !held.is_empty() {
            let joined = [&held, input].concat();
            if signs::is_boundary(&joined, self.is_from_client, &self.budget) {
                self.state = State::Header;
                self.push(&held, self.header_began, emit);
                return true;
            }
            if signs::may_be_header(&joined, self.is_from_client) {
                self.header = joined.into();
                return false;
            }
            emit(Frame::Unreadable);
        }
        if signs::is_boundary(input, self.is_from_client, &self.budget) {
            self.state = State::Header;
            return true;
        }
        if signs::may_be_header(input, self.is_from_client) {
            (self.header, self.header_began) = (input.into(), now);
        } else {
            emit(Frame::Unreadable);
        }
        false
    }

    pub fn unwanted_ahead(&self) -> u64 {
        match (self.state, &self.message) {
            (State::Payload { header, taken }, Some(Message { is_unwanted: true, .. })) => {
                header.length - taken
            }
            _ => 0,
        }
    }

    pub fn gap(&mut self, length: u64, emit: &mut impl FnMut(Frame)) {
        match self.state {
            State::Payload { header, taken } if length <= header.length - taken => {
                if let Some(message) = self.message.as_mut().filter(|_| !header.is_control()) {
                    message.payload = None;
                }
                self.pass(header, taken + length, emit);
            }
            _ => self.lose_place(),
        }
    }

    pub fn lose_place(&mut self) {
        (self.state, self.message) = (State::Searching, None);
        self.header.clear();
        self.window.forget();
    }

    pub fn is_between_messages(&self) -> bool {
        self.message.is_none() && self.header.is_empty()
    }

    fn header_byte(&mut self, byte: u8, now: Time, emit: &mut impl FnMut(Frame)) {
        if self.header.is_empty() {
            self.header_began = now;
        }
        self.header.push(byte);
        let Some((header, _)) = Header::parse(&self.header) else { return };
        let size = std::mem::take(&mut self.header).len();
        if !header.is_legal() || (header.begins_message() && self.message.is_some()) {
            emit(Frame::Lost(GapReason::Malformed, size as u64));
            return self.lose_place();
        }
        if header.begins_message() {
            let (payload, began) = (Some(Buffer::new(&self.budget)), self.header_began);
            self.message =
                Some(Message { payload, is_compressed: header.is_compressed(), is_unwanted: false, began });
        } else if !header.is_control() && self.message.is_none() {
            // The message's first frame was missed.
            emit(Frame::Unreadable);
            self.window.forget();
        }
        self.pass(header, 0, emit);
    }

    fn payload(&mut self, header: Header, taken: u64, piece: &[u8], emit: &mut impl FnMut(Frame)) {
        if let Some(message) = self.message.as_mut().filter(|_| !header.is_control())
            && let Some(payload) = &mut message.payload
        {
            let start = payload.len();
            match payload.push(piece) {
                Ok(()) => {
                    header.unmask(taken, &mut payload[start..]);
                    // A compressed message is needed whatever it holds, since later ones may repeat it.
                    if (start + 1..=payload.len()).contains(&BINARY_START)
                        && !message.is_compressed
                        && !signs::begins_as_text(payload)
                    {
                        emit(Frame::Binary(&payload[..BINARY_START]));
                        (message.payload, message.is_unwanted) = (None, true);
                    }
                }
                Err(reason) => {
                    emit(Frame::Lost(reason, start as u64 + header.length - taken));
                    message.payload = None;
                }
            }
        }
        self.pass(header, taken + piece.len() as u64, emit);
    }

    fn pass(&mut self, header: Header, taken: u64, emit: &mut impl FnMut(Frame)) {
        if taken < header.length {
            return self.state = State::Payload { header, taken };
        }
        self.state = State::Header;
        let Some(message) = self.message.take_if(|_| header.is_final() && !header.is_control()) else {
            return;
        };
        match (message.payload, message.is_compressed) {
            (None, false) => {}
            (None, true) => self.window.forget(),
            (Some(text), false) => emit(Frame::Message(&text, message.began)),
            (Some(payload), true) => match self.window.inflate(&payload) {
                Ok(Some(text)) => emit(Frame::Message(&text, message.began)),
                Ok(None) => emit(Frame::Unreadable),
                Err(reason) => emit(Frame::Lost(reason, payload.len() as u64)),
            },
        }
    }
}
