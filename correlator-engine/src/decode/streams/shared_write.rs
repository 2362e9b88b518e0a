//! A write to a pipe whose ends are both observed. The probes copy it at one end, and it is kept here for
//! the other. If it opens with a message, that is parsed once, straight from here.

use correlator_ebpf::CHUNK;

use super::{
    content::{Content, Nature},
    half::{Half, writes_standard_error},
    reader::Reader,
};
use crate::{
    decode::{
        buffer::{Budget, Buffer},
        framing::framer::trim,
        shared::Shared,
    },
    wire::{Flow, Message, Observation, Portion, Position, Route},
};

const BULK: usize = 64 << 10;

pub struct SharedWrite {
    id: u32,
    /// Zero until the writer is seen.
    total: usize,
    bytes: Buffer,
    /// Indexed by flow.
    ends: [End; 2],
    /// Once all of it is here: the length of the first line.
    line: Option<usize>,
    /// What the first end made of that line.
    message: Option<Message>,
    has_writer_moved_on: bool,
}

#[derive(Default)]
struct End {
    passed: usize,
    /// Where the end began the first line, while its framer has been given none of that.
    unframed: Option<Position>,
}

impl SharedWrite {
    pub fn begin(flow: Flow, portion: Portion, bytes: &[u8], budget: &Budget) -> Option<Box<Self>> {
        let mut write = Box::new(Self {
            id: portion.write,
            total: 0,
            bytes: Buffer::new(budget),
            ends: Default::default(),
            line: None,
            message: None,
            has_writer_moved_on: false,
        });
        write.add(flow, portion, bytes).then_some(write)
    }

    /// Returns whether the portion is of this write, and all here now. Both ends may have copied it at once.
    pub fn add(&mut self, flow: Flow, portion: Portion, bytes: &[u8]) -> bool {
        let (start, before) = (portion.start as usize, self.bytes.len());
        if portion.write != self.id || start < self.ends[flow as usize].passed || start > before {
            return false;
        }
        let (known, new) = bytes.split_at(bytes.len().min(before - start));
        if !self.bytes[start..].starts_with(known) || self.bytes.push(new).is_err() {
            return false;
        }
        self.total = self.total.max(portion.total as usize);
        self.line = self.line.or_else(|| Some(before + memchr::memchr(b'\n', new)? + 1));
        start + portion.length as usize <= self.bytes.len()
    }

    /// Decodes a portion that [`Self::add`] has taken, as if its end had copied it.
    pub fn pass(
        &mut self,
        at: &Position,
        portion: Portion,
        half: &mut Half,
        content: &mut Content,
        shared: &mut Shared,
    ) {
        let (start, stop) = (portion.start as usize, portion.start as usize + portion.length as usize);
        let end = &mut self.ends[at.flow as usize];
        let is_in_first_line = if start == 0 {
            content.nature == Nature::Lines
                && half.framer.is_between_messages()
                && self.bytes.starts_with(b"{")
                && !writes_standard_error(at)
        } else {
            end.unframed.is_some() && end.passed == start
        };
        if !(is_in_first_line && half.sequence.pass(at, portion.length.into())) {
            self.resume_framing(at.flow, half, content, shared);
            self.ends[at.flow as usize].passed = stop;
            // A limit applies to the messages of one piece, so pieces keep the size that the probes give them.
            for (piece, offset) in self.bytes[start..stop].chunks(CHUNK).zip((at.offset..).step_by(CHUNK)) {
                half.transfer(&Position { offset, ..*at }, piece, content, shared);
            }
            return;
        }

        end.passed = stop;
        let Some(line) = self.line.filter(|&line| line <= stop) else {
            end.unframed.get_or_insert(*at);
            return;
        };
        half.began = end.unframed.take().map_or(at.time, |first| first.time);
        self.decode_line(line, at, half, content, shared);
        for piece in self.bytes[line..stop].chunks(CHUNK) {
            half.bytes(at, piece, content, shared);
        }
    }

    fn decode_line(
        &mut self,
        line: usize,
        at: &Position,
        half: &Half,
        content: &mut Content,
        shared: &mut Shared,
    ) {
        if let Some(message) = self.message.take()
            && !shared.interpreter.memory.may_concern(&message)
        {
            let mut reader = Reader::new(at, half.began, content, shared);
            let message = reader.sink().annotated(message, trim(&self.bytes[..line]));
            return reader.sink().emit(Route::Lines, message);
        }
        let before = shared.observations.len();
        Reader::new(at, half.began, content, shared).read_line(trim(&self.bytes[..line]), false);
        // It is one object, so nothing is beyond the limit.
        shared.interpreter.end_burst();
        if let [Observation::Message(_, _, message)] = &shared.observations[before..]
            && !shared.interpreter.memory.may_concern(message)
        {
            self.message = Some(message.clone());
        }
    }

    /// Gives an end's framer the start of the first line, since the rest will not come from here.
    pub fn resume_framing(
        &mut self,
        flow: Flow,
        half: &mut Half,
        content: &mut Content,
        shared: &mut Shared,
    ) {
        let end = &mut self.ends[flow as usize];
        if let Some(first) = end.unframed.take() {
            half.bytes(&first, &self.bytes[..end.passed], content, shared);
        }
    }

    /// Notes that an end has copied bytes of no shared write. Returns whether this one is of no more use.
    /// The reader may still refer to it after the writer's next write, but not once it has copied again itself.
    pub fn is_left_behind(&mut self, flow: Flow, copied: &[u8]) -> bool {
        if flow == Flow::Write {
            self.has_writer_moved_on = true;
            return self.total == 0;
        }
        // A reader that has no proof of where its bytes lay, as in a new thread, copies this very write.
        let passed = &mut self.ends[Flow::Read as usize].passed;
        if self.bytes.get(*passed..).is_some_and(|rest| rest.starts_with(copied)) {
            *passed += copied.len();
        }
        self.has_writer_moved_on || self.is_finished()
    }

    /// Whether its writer has been seen, after which the probes refer to it only for a while.
    pub fn has_returned(&self) -> bool {
        self.total != 0
    }

    /// Whether it is large, and more than the start of one message.
    pub fn is_bulk(&self) -> bool {
        self.bytes.len() > BULK && (self.line.is_some() || !self.bytes.starts_with(b"{"))
    }

    pub fn is_finished(&self) -> bool {
        self.total != 0 && self.ends.iter().all(|end| end.passed >= self.total && end.unframed.is_none())
    }
}
