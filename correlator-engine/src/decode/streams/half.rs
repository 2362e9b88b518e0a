//! One flow of a stream: what was lost from it, and which of its bytes need no copying.

use std::time::Duration;

use correlator_ebpf::MUTED;

use super::{
    content::{Content, Nature},
    reader::Reader,
    sequence::{Piece, Sequence},
};
use crate::{
    decode::{
        buffer::MAX_MESSAGE,
        framing::framer::Framer,
        http::{http2, websocket::signs},
        shared::Shared,
    },
    wire::{Endpoints, Flow, GapReason, Position, Skip, Time},
};

/// A flow that gives this much without a message is something else.
const FOREIGN: u32 = 1 << 20;
/// Text gets longer, since a server may print much before its first message.
const FOREIGN_TEXT: u32 = 8 << 20;
/// Or it has had no line end yet: then it may be the rest of one long message.
const FOREIGN_LINE: u32 = MAX_MESSAGE as u32;
/// A foreign flow is sampled again after this long, for this many bytes.
const MUTE: Duration = Duration::from_secs(1);
const SAMPLE: u32 = 64 << 10;
/// A body that is of no use is skipped if this much of it is still to come.
const WORTH_SKIPPING: u64 = 64 << 10;
const STANDARD_ERROR: u32 = 2;

pub struct Half {
    pub sequence: Sequence,
    pub framer: Framer,
    /// When the message in progress began.
    pub began: Time,
    skip: Option<Box<Skip>>,
    /// The end of the flow, if that has overtaken some of its bytes.
    pub early_end: Option<Box<Position>>,
}

impl Half {
    pub fn new(at: &Position, shared: &Shared) -> Self {
        Self {
            sequence: Sequence::starting_at(at),
            framer: Framer::new(&shared.budget, at.ends != Endpoints::Pipe),
            began: at.time,
            skip: None,
            early_end: None,
        }
    }

    pub fn transfer(&mut self, at: &Position, bytes: &[u8], content: &mut Content, shared: &mut Shared) {
        if !bytes.is_empty() && self.sequence.pass(at, bytes.len() as u64) {
            self.bytes(at, bytes, content, shared);
        } else {
            let (mut sequence, budget) = (std::mem::take(&mut self.sequence), shared.budget.clone());
            sequence.push(at, bytes, &budget, &mut |piece| self.take(piece, content, shared));
            self.sequence = sequence;
        }
        if content.nature != Nature::Lines {
            self.consider_skipping(at, content, shared);
        }
    }

    /// Gives up on pieces that are overdue.
    pub fn release(&mut self, now: Time, content: &mut Content, shared: &mut Shared) {
        let mut sequence = std::mem::take(&mut self.sequence);
        sequence.release(now, &mut |piece| self.take(piece, content, shared));
        self.sequence = sequence;
    }

    fn take(&mut self, piece: Piece, content: &mut Content, shared: &mut Shared) {
        match piece {
            Piece::Bytes(at, bytes) => self.bytes(at, bytes, content, shared),
            Piece::Gap(at, length) => self.gap(at, length, content, shared),
        }
    }

    /// Decodes bytes that are in order.
    pub fn bytes(&mut self, at: &Position, mut bytes: &[u8], content: &mut Content, shared: &mut Shared) {
        if writes_standard_error(at) {
            return;
        }
        match content.nature {
            Nature::Unknown | Nature::Foreign => {
                content.is_binary[at.flow as usize] = memchr::memchr(0, bytes).is_some();
            }
            Nature::Unreadable => {
                shared.encrypted.used(at, bytes, &shared.programs, &mut shared.observations);
            }
            _ => {}
        }
        let may_be_late = matches!(content.nature, Nature::Unknown | Nature::Foreign | Nature::Lines);
        if may_be_late && at.ends != Endpoints::Pipe && http2::is_traffic(bytes) {
            Reader::new(at, at.time, content, shared).begin_http2(http2::Start::Unseen);
        }
        if matches!(content.nature, Nature::Unknown | Nature::Foreign) && at.ends != Endpoints::Pipe {
            if self.framer.is_between_messages() && signs::are_control_frames(bytes) {
                return;
            }
            match signs::sent_by_client(bytes, &shared.budget) {
                Some(is_from_client) => {
                    Reader::new(at, at.time, content, shared).find_websocket(is_from_client);
                }
                None => content.has_unframed = content.has_unframed || !signs::hide_nothing(bytes),
            }
        }
        while !bytes.is_empty() && !matches!(content.nature, Nature::Unreadable | Nature::Log) {
            if content.nature == Nature::Framed {
                Reader::new(at, at.time, content, shared)
                    .with_frames(|framed, sink| framed.bytes(bytes, sink));
                break;
            }
            if self.framer.is_between_messages() {
                self.began = at.time;
                if at.ends != Endpoints::Pipe && is_tls_record(bytes) && content.nature != Nature::Lines {
                    content.nature = Nature::Unreadable;
                    return shared.encrypted.note(at, bytes, &shared.programs, &mut shared.observations);
                }
            }
            bytes = self.framer.advance(bytes, &mut Reader::new(at, self.began, content, shared));
        }
        if let Some(unread) = shared.interpreter.end_burst() {
            Reader::new(at, self.began, content, shared).sink().lost(GapReason::MessageTooLarge, unread);
        }
    }

    pub fn gap(&mut self, at: &Position, length: u64, content: &mut Content, shared: &mut Shared) {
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
            Nature::Framed if length <= content.unwanted_ahead(at.flow) => {}
            Nature::Lines | Nature::Http | Nature::Framed => {
                let was_muted = self.skip.take().is_some_and(|skip| skip.until_offset == MUTED);
                shared.gap(if was_muted { GapReason::Skipped } else { GapReason::Dropped }, at, Some(length));
                shared.unseen(at);
                if !is_in_body && let Some(conversation) = &mut content.conversation {
                    conversation.lose_count();
                }
            }
        }
        let mut reader = Reader::new(at, self.began, content, shared);
        reader.with_frames(|framed, sink| framed.gap(length, sink));
        self.framer.gap(length, &mut reader);
    }

    fn consider_skipping(&mut self, at: &Position, content: &mut Content, shared: &mut Shared) {
        let (next, ahead) = (self.sequence.next(), self.framer.body_ahead());
        let limit = match (content.is_binary[at.flow as usize], self.framer.has_seen_line_end) {
            (true, _) => FOREIGN,
            (false, true) => FOREIGN_TEXT,
            (false, false) => FOREIGN_LINE,
        };
        let is_skipping =
            self.skip.as_ref().is_some_and(|skip| at.time < skip.until_time && next < skip.until_offset);
        let (until_offset, until_time) = match content.nature {
            _ if is_skipping => return,
            Nature::Unreadable if shared.encrypted.is_greeting(at.stream) => return,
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
            Nature::Framed if content.unwanted_ahead(at.flow) > WORTH_SKIPPING => {
                (next.saturating_add(content.unwanted_ahead(at.flow) - 1), Time::END)
            }
            _ => return,
        };
        let skip = Skip { stream: at.stream, flow: at.flow, epoch: at.epoch, until_offset, until_time };
        self.skip = Some(skip.into());
        shared.skips.push(skip);
    }
}

pub fn writes_standard_error(at: &Position) -> bool {
    at.flow == Flow::Write && at.descriptor == STANDARD_ERROR
}

/// A handshake record, or one of data when the attach came later.
fn is_tls_record(bytes: &[u8]) -> bool {
    matches!(bytes, [0x16, 3, 0..=4, 0..=0x48, _, ..] | [0x17, 3, 3, 0..=0x48, _, ..])
}
