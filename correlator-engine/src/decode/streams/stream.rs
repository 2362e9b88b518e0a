//! One pipe or socket: its two flows, who uses it, and how it ends.

use std::time::Duration;

use correlator_ebpf::SHARING_TIME;

use super::{
    content::{Content, Nature},
    descriptors::{User, Users},
    framed::Framed,
    half::{Half, writes_standard_error},
    reader::Reader,
    shared_write::SharedWrite,
};
use crate::{
    decode::shared::Shared,
    wire::{BodyEnd, Endpoints, Flow, GapReason, LATE_WRITE, Message, Portion, Position, Route, Time},
};

pub struct Stream {
    pub users: Users,
    halves: [Option<Half>; 2],
    content: Content,
    /// Of a pipe: the write that only one end has passed so far.
    write: Option<Box<SharedWrite>>,
}

impl Stream {
    pub fn new(at: &Position, shared: &mut Shared) -> Self {
        let incoming = shared.connections.join(at);
        let is_log = writes_standard_error(at) || shared.connections.is_log(at);
        if is_log {
            shared.connections.set_log(at, true);
        }
        let nature = if is_log { Nature::Log } else { Nature::Unknown };
        let content = Content {
            nature,
            incoming,
            conversation: None,
            framed: None,
            is_binary: [false; 2],
            has_unframed: false,
            has_hung_up: [false; 2],
            has_both_flows: false,
            is_closed_here: false,
            last: *at,
            dropped: 0,
            skipped: 0,
        };
        Self { users: Users::default(), halves: [None, None], content, write: None }
    }

    pub fn transfer(&mut self, at: &Position, bytes: &[u8], shared: &mut Shared) {
        self.resume_framing(at.flow, shared);
        // A transfer that is still in flight may be an echo of the write.
        if !bytes.is_empty()
            && at.in_flight == 0
            && self.write.as_mut().is_some_and(|write| write.is_left_behind(at.flow, bytes))
        {
            self.forget_write(shared);
        }
        let (half, content) = self.enter(at, !bytes.is_empty(), shared);
        half.transfer(at, bytes, content, shared);
    }

    /// Takes part of a write that was copied at only one end of a pipe. With no `bytes`, that was the other.
    pub fn transfer_portion(&mut self, at: &Position, portion: Portion, bytes: &[u8], shared: &mut Shared) {
        if !self.write.as_mut().is_some_and(|write| write.add(at.flow, portion, bytes)) {
            if bytes.is_empty() {
                return self.lose(at, portion.length.into(), shared);
            }
            self.forget_write(shared);
            self.write = SharedWrite::begin(at.flow, portion, bytes, &shared.budget);
        }
        let Some(mut write) = self.write.take() else { return self.transfer(at, bytes, shared) };
        let (half, content) = self.enter(at, true, shared);
        write.pass(at, portion, half, content, shared);
        // Data that has shown no message may not take the memory that messages need.
        let is_in_the_way = write.is_bulk() && content.nature != Nature::Lines && !shared.budget.is_ample();
        if !write.is_finished() && !is_in_the_way {
            self.write = Some(write);
        }
    }

    /// Frees a write that its reader can no longer refer to.
    pub fn expire_write(&mut self, now: Time, shared: &mut Shared) {
        if self.has_returned_write() && !self.awaits_echo(now - LATE_WRITE) {
            self.forget_write(shared);
        }
    }

    fn has_returned_write(&self) -> bool {
        self.write.as_ref().is_some_and(|write| write.has_returned())
    }

    /// Whether the probes may still refer to the write that is kept.
    pub fn awaits_echo(&self, now: Time) -> bool {
        self.write.is_some() && now < self.content.last.time + Duration::from_nanos(SHARING_TIME)
    }

    fn enter(&mut self, at: &Position, has_bytes: bool, shared: &mut Shared) -> (&mut Half, &mut Content) {
        if self.content.nature == Nature::Log && has_bytes {
            self.reconsider_log(at, shared);
        }
        if self.content.last.time <= at.time {
            self.content.last = *at;
        }
        self.content.has_both_flows = self.halves[at.flow.opposite() as usize].is_some();
        let half = self.halves[at.flow as usize].get_or_insert_with(|| Half::new(at, shared));
        self.content.has_hung_up[at.flow as usize] &= !has_bytes;
        self.content.is_closed_here &= !(has_bytes && at.flow == Flow::Write);
        (half, &mut self.content)
    }

    /// The other end's bytes are no longer here, as when the budget had no room for them.
    fn lose(&mut self, at: &Position, length: u64, shared: &mut Shared) {
        self.transfer(at, &[], shared);
        let (half, content) = self.enter(at, true, shared);
        if !half.sequence.pass(at, length) {
            half.transfer(&Position { offset: at.offset + length, ..*at }, &[], content, shared);
        } else if content.nature == Nature::Unknown {
            // The other end found no message in them, so they count only if the stream shows one later.
            content.skipped += length;
            half.framer.gap(length, &mut Reader::new(at, half.began, content, shared));
        } else {
            half.gap(at, length, content, shared);
        }
    }

    fn resume_framing(&mut self, flow: Flow, shared: &mut Shared) {
        if let (Some(write), Some(half)) = (&mut self.write, &mut self.halves[flow as usize]) {
            write.resume_framing(flow, half, &mut self.content, shared);
        }
    }

    fn forget_write(&mut self, shared: &mut Shared) {
        self.resume_framing(Flow::Write, shared);
        self.resume_framing(Flow::Read, shared);
        self.write = None;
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

    /// Whether time alone can change it.
    pub fn is_waiting(&self) -> bool {
        self.has_returned_write()
            || self.halves.iter().flatten().any(|half| half.sequence.is_waiting() || half.early_end.is_some())
    }

    /// Gives up on pieces that are overdue. Returns whether any are still awaited.
    pub fn release(&mut self, now: Time, shared: &mut Shared) -> bool {
        for flow in [Flow::Read, Flow::Write] {
            let Some(half) = &mut self.halves[flow as usize] else { continue };
            half.release(now, &mut self.content, shared);
            // Bytes after the end show that the flow went on, as a FIFO's can.
            if let Some(end) = half.early_end.take().filter(|end| half.sequence.next() <= end.offset) {
                self.end(&end, shared);
            }
        }
        self.is_waiting()
    }

    /// The kernel has said that nothing more will flow this way.
    pub fn end(&mut self, at: &Position, shared: &mut Shared) {
        if let Some(half) = &mut self.halves[at.flow as usize] {
            if half.sequence.is_waiting() {
                half.early_end = Some(Box::new(*at));
                return;
            }
            let mut reader = Reader::new(at, half.began, &mut self.content, shared);
            half.framer.close(&mut reader);
        }
        self.hang_up(at, shared);
        // Only now, since a server's write that finds the client gone ends the flow too.
        self.content.is_closed_here |= at.flow == Flow::Write;
    }

    /// A descriptor that carried the stream was closed. Part of a line is kept, since a duplicate may complete it.
    pub fn left_by(&mut self, user: User, time: Time, shared: &mut Shared) {
        let last = self.content.last;
        self.content.is_closed_here |= self.users.is_empty();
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
        self.forget_write(shared);
        self.settle_doubt(shared);
        let last = self.content.last;
        let mut live =
            self.halves.iter().zip(self.content.has_hung_up).filter(|(_, has_hung_up)| !has_hung_up);
        if live.any(|(half, _)| half.as_ref().is_some_and(|half| !half.framer.is_between_messages())) {
            shared.unseen(&last);
        }
        let at = Position { time: time.max(last.time), ..last };
        Reader::new(&at, at.time, &mut self.content, shared).with_frames(Framed::abandon);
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
        if self.halves[at.flow as usize].is_some()
            && std::mem::replace(&mut self.content.has_hung_up[at.flow as usize], true)
        {
            return;
        }
        shared.unread_websockets.closed(at.stream);
        let mut reader = Reader::new(at, at.time, &mut self.content, shared);
        match reader.content.nature {
            Nature::Http => reader.converse(|conversation, sink| conversation.hang_up(sink)),
            Nature::Framed => reader.with_frames(Framed::hang_up),
            Nature::Lines => reader.sink().emit(Route::Lines, Message::Hangup),
            _ => {}
        }
    }
}
