//! One pipe or socket: what it has proved to be, what was lost from it, and which bytes need no copying.

use std::time::Duration;

use correlator_ebpf::MUTED;

use super::{
    content::{Content, Nature},
    descriptors::{User, Users},
    reader::Reader,
    sequence::{Piece, Sequence},
};
use crate::{
    decode::{buffer::MAX_MESSAGE, framing::framer::Framer, http::http2, shared::Shared},
    wire::{BodyEnd, Endpoints, Flow, GapReason, Message, Position, Route, Skip, Time},
};

/// A flow that gives this much without a message is something else.
const FOREIGN: u64 = 1 << 20;
/// Text gets longer, since a server may print much before its first message.
const FOREIGN_TEXT: u64 = 8 << 20;
/// Or it has had no line end yet: then it may be the rest of one long message.
const FOREIGN_LINE: u64 = MAX_MESSAGE as u64;
/// A foreign flow is sampled again after this long, for this many bytes.
const MUTE: Duration = Duration::from_secs(1);
const SAMPLE: u64 = 64 << 10;
/// A body that is of no use is skipped if this much of it is still to come.
const WORTH_SKIPPING: u64 = 64 << 10;
const STANDARD_ERROR: u32 = 2;

struct Half {
    sequence: Sequence,
    framer: Framer,
    /// When the message in progress began.
    began: Time,
    skip: Option<Box<Skip>>,
    is_binary: bool,
    has_hung_up: bool,
}

pub struct Stream {
    pub users: Users,
    halves: [Option<Half>; 2],
    content: Content,
}

impl Stream {
    pub fn new(at: &Position, shared: &mut Shared) -> Self {
        let channels = shared.connections.join(at);
        let is_log = writes_standard_error(at) || shared.connections.is_log(at);
        if is_log {
            shared.connections.set_log(at, true);
        }
        let nature = if is_log { Nature::Log } else { Nature::Unknown };
        let content =
            Content { nature, channels, conversation: None, http2: None, last: *at, dropped: 0, skipped: 0 };
        Self { users: Users::default(), halves: [None, None], content }
    }

    /// Its addresses have changed to those of `at`.
    pub fn rejoin(&mut self, at: &Position, shared: &mut Shared) {
        self.content.channels = shared.connections.join(at);
    }

    pub fn transfer(&mut self, at: &Position, bytes: &[u8], shared: &mut Shared) {
        if self.content.nature == Nature::Log && !bytes.is_empty() {
            self.reconsider_log(at, shared);
        }
        if self.content.last.time <= at.time {
            self.content.last = *at;
        }
        let half = self.halves[at.flow as usize].get_or_insert_with(|| Half {
            sequence: Sequence::starting_at(at),
            framer: Framer::new(&shared.budget, at.ends != Endpoints::Pipe),
            began: at.time,
            skip: None,
            is_binary: false,
            has_hung_up: false,
        });
        half.has_hung_up &= bytes.is_empty();
        let (mut sequence, budget) = (std::mem::take(&mut half.sequence), shared.budget.clone());
        sequence.push(at, bytes, &budget, &mut |piece| half.take(piece, &mut self.content, shared));
        half.sequence = sequence;
        half.consider_skipping(at, &mut self.content, shared);
    }

    /// With `2>&1`, messages share the stream with the log.
    fn reconsider_log(&mut self, at: &Position, shared: &mut Shared) {
        let is_log = match at.flow {
            Flow::Write => writes_standard_error(at),
            Flow::Read => at.ends == Endpoints::Pipe || shared.connections.is_log(at),
        };
        if !is_log {
            self.content.nature = Nature::Unknown;
            shared.connections.set_log(at, false);
        }
    }

    pub fn is_waiting(&self) -> bool {
        self.halves.iter().flatten().any(|half| half.sequence.is_waiting())
    }

    /// Gives up on pieces that are overdue. Returns whether any are still awaited.
    pub fn release(&mut self, now: Time, shared: &mut Shared) -> bool {
        for half in self.halves.iter_mut().flatten() {
            let mut sequence = std::mem::take(&mut half.sequence);
            sequence.release(now, &mut |piece| half.take(piece, &mut self.content, shared));
            half.sequence = sequence;
        }
        self.is_waiting()
    }

    /// The kernel has said that nothing more will flow this way.
    pub fn end(&mut self, at: &Position, shared: &mut Shared) {
        self.release(Time::END, shared);
        if let Some(half) = &mut self.halves[at.flow as usize] {
            let mut reader = Reader::new(at, half.began, &mut self.content, shared);
            half.framer.close(&mut reader);
        }
        self.hang_up(at, shared);
    }

    /// A descriptor that carried the stream was closed. Part of a line is kept, since a duplicate may complete it.
    pub fn left_by(&mut self, user: User, time: Time, shared: &mut Shared) {
        let last = self.content.last;
        for flow in [Flow::Write, Flow::Read] {
            let is_gone = match last.ends {
                Endpoints::Pipe => user.flows[flow as usize] && !self.users.any_in(flow),
                Endpoints::Socket { .. } => self.users.is_empty(),
            };
            if !is_gone {
                continue;
            }
            let at = Position { time, pid: user.pid, flow, ..last };
            if let Some(half) = self.halves[flow as usize].as_mut().filter(|half| half.framer.ends_by_close())
            {
                half.framer.close(&mut Reader::new(&at, half.began, &mut self.content, shared));
            }
            self.hang_up(&at, shared);
        }
        if self.users.is_empty() && self.halves[Flow::Read as usize].is_some() {
            shared.connections.leave(&last);
        }
    }

    pub fn dispose(&mut self, time: Time, shared: &mut Shared) {
        self.settle_doubt(shared);
        let last = self.content.last;
        if self.halves.iter().flatten().any(|half| !half.has_hung_up && !half.framer.is_between_messages()) {
            shared.unseen(&last);
        }
        let at = Position { time: time.max(last.time), ..last };
        Reader::new(&at, at.time, &mut self.content, shared).multiplex(http2::Connection::abandon);
        if let Some(mut conversation) = self.content.conversation.take() {
            conversation
                .abandon(BodyEnd::Lost, &mut Reader::new(&at, at.time, &mut self.content, shared).sink());
        }
    }

    /// A stream that lost bytes, and never showed what it was, may have held calls.
    pub fn settle_doubt(&mut self, shared: &mut Shared) {
        let dropped = std::mem::take(&mut self.content.dropped);
        if dropped != 0 && self.content.nature == Nature::Unknown {
            shared.gap(GapReason::DroppedUnrecognised, &self.content.last, Some(dropped));
        }
    }

    fn hang_up(&mut self, at: &Position, shared: &mut Shared) {
        if let Some(half) = &mut self.halves[at.flow as usize]
            && std::mem::replace(&mut half.has_hung_up, true)
        {
            return;
        }
        let mut reader = Reader::new(at, at.time, &mut self.content, shared);
        match reader.content.nature {
            Nature::Http => reader.converse(|conversation, sink| conversation.hang_up(sink)),
            Nature::Http2 => reader.multiplex(http2::Connection::hang_up),
            Nature::Lines => reader.sink().emit(Route::Lines, Message::Hangup),
            _ => {}
        }
    }
}

impl Half {
    fn take(&mut self, piece: Piece, content: &mut Content, shared: &mut Shared) {
        match piece {
            Piece::Bytes(at, bytes) => self.bytes(at, bytes, content, shared),
            Piece::Gap(at, length) => self.gap(at, length, content, shared),
        }
    }

    fn bytes(&mut self, at: &Position, mut bytes: &[u8], content: &mut Content, shared: &mut Shared) {
        if writes_standard_error(at) {
            return;
        }
        match content.nature {
            Nature::Unknown | Nature::Foreign => self.is_binary = memchr::memchr(0, bytes).is_some(),
            Nature::Unreadable => shared.encrypted.used(at, &mut shared.observations),
            _ => {}
        }
        let may_be_late = matches!(content.nature, Nature::Unknown | Nature::Foreign | Nature::Lines);
        if may_be_late && at.ends != Endpoints::Pipe && http2::is_traffic(bytes) {
            Reader::new(at, at.time, content, shared).begin_http2(http2::Start::Unseen);
        }
        while !bytes.is_empty() && !matches!(content.nature, Nature::Unreadable | Nature::Log) {
            if content.nature == Nature::Http2 {
                Reader::new(at, at.time, content, shared).multiplex(|http2, sink| http2.bytes(bytes, sink));
                break;
            }
            if self.framer.is_between_messages() {
                self.began = at.time;
                if at.ends != Endpoints::Pipe && is_tls_record(bytes) && content.nature != Nature::Lines {
                    content.nature = Nature::Unreadable;
                    return shared.encrypted.note(at, &shared.programs, &mut shared.observations);
                }
            }
            bytes = self.framer.advance(bytes, &mut Reader::new(at, self.began, content, shared));
        }
        if let Some(unread) = shared.interpreter.end_burst() {
            Reader::new(at, self.began, content, shared).sink().lost(GapReason::MessageTooLarge, unread);
        }
    }

    fn gap(&mut self, at: &Position, length: u64, content: &mut Content, shared: &mut Shared) {
        let is_in_body = length <= self.framer.body_ahead();
        let is_unwanted = content.conversation.as_ref().is_some_and(|it| it.ignores_body(at.flow))
            && (is_in_body || self.framer.ends_by_close());
        match content.nature {
            Nature::Log | Nature::Unreadable => {}
            Nature::Foreign => content.skipped += length,
            Nature::Unknown => {
                content.dropped += length;
                shared.unseen(at);
            }
            Nature::Http if is_unwanted => {}
            Nature::Lines | Nature::Http | Nature::Http2 => {
                let was_muted = self.skip.take().is_some_and(|skip| skip.until_offset == MUTED);
                shared.gap(if was_muted { GapReason::Skipped } else { GapReason::Dropped }, at, Some(length));
                shared.unseen(at);
                if !is_in_body && let Some(conversation) = &mut content.conversation {
                    conversation.lose_count();
                }
            }
        }
        let mut reader = Reader::new(at, self.began, content, shared);
        reader.multiplex(|http2, sink| http2.gap(length, sink));
        self.framer.gap(length, &mut reader);
    }

    fn consider_skipping(&mut self, at: &Position, content: &mut Content, shared: &mut Shared) {
        let (next, ahead) = (self.sequence.next(), self.framer.body_ahead());
        let limit = match (self.is_binary, self.framer.has_seen_line_end) {
            (true, _) => FOREIGN,
            (false, true) => FOREIGN_TEXT,
            (false, false) => FOREIGN_LINE,
        };
        let is_skipping =
            self.skip.as_ref().is_some_and(|skip| at.time < skip.until_time && next < skip.until_offset);
        let (until_offset, until_time) = match content.nature {
            _ if is_skipping => return,
            Nature::Unreadable => (MUTED, at.time + MUTE),
            Nature::Unknown | Nature::Foreign if self.framer.foreign > limit => {
                content.nature = Nature::Foreign;
                self.framer.foreign = limit - SAMPLE;
                (MUTED, at.time + MUTE)
            }
            // The last byte is wanted, to tell when the body ends.
            Nature::Http
                if ahead > WORTH_SKIPPING
                    && content.conversation.as_ref().is_some_and(|it| it.ignores_body(at.flow)) =>
            {
                (next.saturating_add(ahead - 1), Time::END)
            }
            _ => return,
        };
        let skip = Skip { stream: at.stream, flow: at.flow, epoch: at.epoch, until_offset, until_time };
        self.skip = Some(skip.into());
        shared.skips.push(skip);
    }
}

fn writes_standard_error(at: &Position) -> bool {
    at.flow == Flow::Write && at.descriptor == STANDARD_ERROR
}

/// A handshake record, or one of data when the attach came later.
fn is_tls_record(bytes: &[u8]) -> bool {
    matches!(bytes, [0x16, 3, 0..=4, 0..=0x48, _, ..] | [0x17, 3, 3, 0..=0x48, _, ..])
}
