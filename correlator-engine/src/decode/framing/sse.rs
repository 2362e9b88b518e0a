//! Server-sent events, one at a time.

use super::framer::trim;
use crate::{
    decode::buffer::{Budget, Buffer},
    wire::GapReason,
};

/// Longer than any field name or event type that matters here.
const MAX_WORD: usize = 16;
/// An event's id is compared by this much of its start.
const MAX_ID: usize = 256;

pub enum Event<'a> {
    Message(&'a [u8]),
    /// The 2024 transport's URL for the session's POSTs.
    Endpoint(&'a [u8]),
    Lost(GapReason, u64),
}

#[derive(Clone, Copy, PartialEq)]
enum Field {
    Name,
    Data,
    Type,
    Id,
    Ignored,
}

/// Data goes straight to its buffer, so a large event is held once.
pub struct Events {
    field: Field,
    word: smallvec::SmallVec<[u8; MAX_WORD]>,
    data: Buffer,
    /// The latest that any event has had.
    id: Vec<u8>,
    is_endpoint: bool,
    is_spoilt: bool,
    after_return: bool,
}

impl Events {
    pub fn new(budget: &Budget) -> Self {
        let (word, data) = (Default::default(), Buffer::new(budget));
        Self {
            field: Field::Name,
            word,
            data,
            id: Vec::new(),
            is_endpoint: false,
            is_spoilt: false,
            after_return: false,
        }
    }

    pub fn last_id(&self) -> Option<&[u8]> {
        Some(self.id.trim_ascii()).filter(|id| !id.is_empty())
    }

    pub fn push(&mut self, mut input: &[u8], emit: &mut impl FnMut(Event)) {
        while let Some(&first) = input.first() {
            if std::mem::take(&mut self.after_return) && first == b'\n' {
                input = &input[1..];
                continue;
            }
            let Some(end) = memchr::memchr2(b'\n', b'\r', input) else { return self.text(input, emit) };
            self.text(&input[..end], emit);
            self.end_line(emit);
            self.after_return = input[end] == b'\r';
            input = &input[end + 1..];
        }
    }

    /// What follows is read as a new line: if it is the rest of an old one, it names no field.
    pub fn gap(&mut self) {
        self.data.clear();
        self.word.clear();
        (self.field, self.is_endpoint, self.is_spoilt) = (Field::Name, false, false);
    }

    fn text(&mut self, mut text: &[u8], emit: &mut impl FnMut(Event)) {
        if self.field == Field::Name {
            let colon = memchr::memchr(b':', text);
            self.extend_word(&text[..colon.unwrap_or(text.len())]);
            let Some(colon) = colon else { return };
            self.field = match trim(&self.word) {
                b"data" => Field::Data,
                b"event" => Field::Type,
                b"id" => {
                    self.id.clear();
                    Field::Id
                }
                _ => Field::Ignored,
            };
            self.word.clear();
            text = &text[colon + 1..];
        }
        match self.field {
            Field::Data => self.extend_data(text, emit),
            Field::Type => self.extend_word(text),
            Field::Id => self.id.extend(text.iter().take(MAX_ID - self.id.len())),
            Field::Name | Field::Ignored => {}
        }
    }

    fn extend_word(&mut self, text: &[u8]) {
        self.word.extend(text.iter().copied().take(MAX_WORD - self.word.len()));
    }

    fn extend_data(&mut self, text: &[u8], emit: &mut impl FnMut(Event)) {
        if !self.is_spoilt
            && let Err(reason) = self.data.push(text)
        {
            emit(Event::Lost(reason, (self.data.len() + text.len()) as u64));
            self.data.clear();
            self.is_spoilt = true;
        }
    }

    fn end_line(&mut self, emit: &mut impl FnMut(Event)) {
        match self.field {
            Field::Name if self.word.is_empty() => {
                match self.data.trim_ascii() {
                    [] => {}
                    data if self.is_endpoint => emit(Event::Endpoint(data)),
                    data => emit(Event::Message(data)),
                }
                return self.gap();
            }
            Field::Data => self.extend_data(b"\n", emit),
            Field::Type => self.is_endpoint = self.word.trim_ascii() == b"endpoint",
            Field::Name | Field::Id | Field::Ignored => {}
        }
        self.word.clear();
        self.field = Field::Name;
    }
}
