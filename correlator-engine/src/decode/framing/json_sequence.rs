//! JSON objects that come one after another: alone, a line each, or as an array that is sent piecemeal.

use super::sse::Event;
use crate::decode::buffer::{Budget, Buffer};

/// How deep a text that comes in pieces has gone.
#[derive(Default)]
pub struct Nesting {
    depth: usize,
    is_in_string: bool,
    is_escaped: bool,
}

impl Nesting {
    /// Takes a piece up to the end of the outermost object, and gives the index past that if it is there.
    pub fn end_in(&mut self, piece: &[u8]) -> Option<usize> {
        let mut at = 0;
        while at < piece.len() {
            if std::mem::take(&mut self.is_escaped) {
                at += 1;
                continue;
            }
            if self.is_in_string {
                at += memchr::memchr2(b'"', b'\\', &piece[at..])?;
            }
            match piece[at] {
                b'\\' => self.is_escaped = self.is_in_string,
                b'"' => self.is_in_string = !self.is_in_string,
                b'{' => self.depth += 1,
                b'}' if self.depth == 1 => {
                    self.depth = 0;
                    return Some(at + 1);
                }
                b'}' => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
            at += 1;
        }
        None
    }
}

pub struct JsonSequence {
    nesting: Nesting,
    /// The start of an object.
    partial: Buffer,
}

impl JsonSequence {
    pub fn new(budget: &Budget) -> Self {
        Self { nesting: Nesting::default(), partial: Buffer::new(budget) }
    }

    /// Returns whether it can go on.
    pub fn push(&mut self, mut input: &[u8], emit: &mut impl FnMut(Event)) -> bool {
        while !input.is_empty() {
            if self.partial.is_empty() {
                let Some(start) = memchr::memchr(b'{', input) else { break };
                input = &input[start..];
            }
            let end = self.nesting.end_in(input);
            let (piece, rest) = input.split_at(end.unwrap_or(input.len()));
            if end.is_some() && self.partial.is_empty() {
                emit(Event::Message(piece));
            } else if let Err(reason) = self.partial.push(piece) {
                emit(Event::Lost(reason, (self.partial.len() + piece.len()) as u64));
                return false;
            } else if end.is_some() {
                emit(Event::Message(&self.partial));
                self.partial.clear();
            }
            input = rest;
        }
        true
    }
}
