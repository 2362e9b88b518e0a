//! From bytes to [`Observation`]s: order, framing, then protocol. No payload goes further than here.

mod buffer;
mod content;
mod digest;
pub mod formats;
mod framing;
mod http;
mod models;
pub mod naming;
mod protocols;
mod shared;
mod sink;
pub mod spans;
mod streams;
#[cfg(test)]
mod tests;

use std::{ops::RangeInclusive, time::Duration};

pub use framing::{framer::trim, json, protobuf};
use shared::Shared;
use streams::{MAX_STREAMS, descriptors::Descriptors, stream::Stream};

use crate::{
    table::{Ledger, Limit, Table},
    wire::{
        Context, Encoding, Event, Export, Gap, GapReason, Observation, Pid, Portion, Position, ProcessChange,
        Program, Skip, StreamId, Time,
    },
};

/// How long a stream outlives its last known descriptor, in case a duplicate carries on.
const LINGER: Duration = Duration::from_secs(1);

pub(crate) struct Decoder {
    streams: Table<StreamId, Box<Stream>>,
    descriptors: Descriptors,
    /// Those of the streams with pieces that came early, or with a write that is kept for its reader.
    waiting: ahash::HashSet<StreamId>,
    /// Those of the streams that were left with no descriptor, and when.
    unused: Table<StreamId, Time>,
    shared: Shared,
    has_met_32_bit: bool,
    /// Its own, since a recording keeps these counts and a replay does not decode.
    pub ledger: Ledger,
}

impl Decoder {
    pub fn new() -> Self {
        let mut ledger = Ledger::default();
        Self {
            streams: Table::new(ledger.live("streams", MAX_STREAMS)),
            descriptors: Descriptors::default(),
            waiting: Default::default(),
            unused: Table::new(Limit::cache(MAX_STREAMS)),
            shared: Shared::new(&mut ledger),
            has_met_32_bit: false,
            ledger,
        }
    }

    pub fn with_memory_tools(mut self, tools: &[(String, crate::wire::MemoryKind)]) -> Self {
        self.shared.interpreter.memory.extra_tools = tools.iter().cloned().collect();
        self
    }

    /// From now on, a request has a name for its session that other hosts have too.
    pub fn share_sessions(&mut self) {
        self.shared.interpreter.digester.shares_sessions = true;
    }

    pub fn event(&mut self, event: Event) {
        self.shared.programs.event(&event);
        self.shared.encrypted.event(&event, &self.shared.programs, &mut self.shared.observations);
        match event {
            Event::Data(at, name) if streams::io_uring::is_used(at) => {
                streams::io_uring::note(at, name, &mut self.shared);
            }
            Event::Data(at, bytes) => self.transfer(at, bytes, None, false),
            Event::Portion(at, portion, bytes) => self.transfer(at, bytes, Some(portion), false),
            Event::Dropped(at) => self.transfer(at, &[], None, false),
            Event::End(at) => self.transfer(at, &[], None, true),
            Event::Closed { time, pid, descriptors, replaced, reopened } => {
                if let Some(plaintext) = crate::wire::plaintext_of(&descriptors) {
                    self.close(time, pid, plaintext, reopened, !replaced);
                }
                self.close(time, pid, descriptors, reopened, !replaced);
            }
            Event::Forked { time, pid, parent } => self.process(time, pid, ProcessChange::Forked { parent }),
            Event::Running { time, pid, program, found } => {
                if found {
                    self.lose_streams(time, pid);
                }
                let change = if found { ProcessChange::Found } else { ProcessChange::Executed };
                self.process(time, pid, change(self.program(program)));
            }
            Event::Installed { time, pid, software } => {
                self.process(time, pid, ProcessChange::Installed(software));
            }
            Event::Exited { time, pid } => {
                self.close(time, pid, 0..=u32::MAX, None, true);
                self.shared.matcher.forget(pid);
                self.process(time, pid, ProcessChange::Exited);
            }
            Event::Decrypting { .. } | Event::Undecrypted { .. } | Event::Searched { .. } => {}
            Event::Named { time, place, names } => {
                place.learn(names);
                self.shared.observations.push(Observation::Named(time, Default::default(), place.clone()));
            }
            Event::Missed { time, pid, reason } => {
                self.shared.observations.push(Observation::Gap(self.shared.programs.gap(reason, time, pid)));
                self.process(time, pid, ProcessChange::Unseen);
            }
            Event::Released { time, pid } => self.process(time, pid, ProcessChange::Unseen),
            Event::Blind { time, reason } => self.blind(time, reason),
            Event::ClockStep { time, ahead } => {
                self.shared.observations.push(Observation::ClockStep(time, ahead));
            }
        }
    }

    /// Every event before `now` has been given.
    pub fn advance(&mut self, now: Time) {
        let Self { streams, shared, waiting, .. } = self;
        shared.encrypted.advance(now, &mut shared.observations);
        waiting.retain(|id| {
            let Some(stream) = streams.get_mut(id) else { return false };
            stream.expire_write(now, shared);
            stream.release(now, shared)
        });
        while let Some((id, _)) = self.unused.pop_if(|since| *since + LINGER <= now) {
            match self.streams.get(&id) {
                Some(stream) if !stream.users.is_empty() => {}
                Some(stream) if stream.awaits_echo(now) => self.unused.insert(id, now),
                _ => self.retire(id, now),
            }
        }
    }

    /// Reports what was lost from streams that were never recognised.
    pub fn finish(&mut self) {
        self.advance(Time::END);
        self.shared.encrypted.finish(&mut self.shared.observations);
        self.streams.values_mut().for_each(|stream| stream.settle_doubt(&mut self.shared));
    }

    pub fn has_no_readable_library(&self, pid: Pid) -> bool {
        self.shared.encrypted.has_no_readable_library(pid)
    }

    pub fn waiting_observations(&self) -> usize {
        self.shared.observations.len()
    }

    pub fn observations(&mut self) -> impl Iterator<Item = Observation> {
        self.shared.observations.drain(..)
    }

    /// Reads an export that did not come from capture.
    pub fn spans(&self, body: &[u8], encoding: Encoding) -> Option<Export> {
        spans::read(body, encoding, &self.shared.interpreter.digester)
    }

    pub fn processes_with_unread_tls(&mut self) -> impl Iterator<Item = Pid> {
        self.shared.encrypted.processes_with_unread_sockets()
    }

    pub fn processes_with_unread_websockets(&self) -> impl Iterator<Item = Pid> {
        self.shared.unread_websockets.processes()
    }

    pub fn next_skip(&mut self) -> Option<Skip> {
        self.shared.skips.pop()
    }

    fn transfer(&mut self, at: &Position, bytes: &[u8], portion: Option<Portion>, is_end: bool) {
        let stream = match self.streams.touch(&at.stream) {
            Some(stream) => stream,
            None => {
                if let Some((id, stream)) = self.streams.make_room() {
                    self.dispose(id, stream, at.time);
                }
                let stream = Box::new(Stream::new(at, &mut self.shared));
                self.streams.on_behalf_of(at.pid).touch_or_insert_with(at.stream, || stream)
            }
        };
        let shared = &mut self.shared;
        let has_bytes = portion.is_some() || !bytes.is_empty();
        let displaced = if has_bytes { self.descriptors.note(at, &mut stream.users) } else { None };
        match portion {
            Some(portion) => stream.transfer_portion(at, portion, bytes, shared),
            None => stream.transfer(at, bytes, shared),
        }
        if is_end {
            stream.end(at, shared);
        }
        if stream.is_waiting() {
            self.waiting.insert(at.stream);
        }
        if stream.users.is_empty() {
            self.note_unused(at.stream, at.time);
        }
        // The number was closed unseen, as `exec` does, and now names this stream.
        if let Some(old) = displaced {
            self.release(old, at.time, at.pid, at.descriptor, true);
        }
    }

    fn close(
        &mut self,
        time: Time,
        pid: Pid,
        range: RangeInclusive<u32>,
        reopened: Option<StreamId>,
        hangs_up: bool,
    ) {
        while let Some((descriptor, id)) = self.descriptors.take(pid, &range, reopened) {
            self.release(id, time, pid, descriptor, hangs_up);
        }
    }

    fn release(&mut self, id: StreamId, time: Time, pid: Pid, descriptor: u32, hangs_up: bool) {
        let Some(stream) = self.streams.get_mut(&id) else { return };
        let user = stream.users.remove(pid, descriptor);
        // A server that points its standard streams elsewhere has kept copies of them.
        if hangs_up && let Some(user) = user {
            stream.left_by(user, time, &mut self.shared);
            if stream.users.is_empty() {
                self.note_unused(id, time);
            }
        }
    }

    /// A process that is found again was no target for a while. Nothing has hung up, but what is known of its streams,
    /// such as a table of headers, no longer holds.
    fn lose_streams(&mut self, time: Time, pid: Pid) {
        let mut had_any = false;
        while let Some((descriptor, id)) = self.descriptors.take(pid, &(0..=u32::MAX), None) {
            had_any = true;
            self.release(id, time, pid, descriptor, false);
            if self.streams.get(&id).is_some_and(|stream| stream.users.is_empty()) {
                self.retire(id, time);
            }
        }
        if had_any {
            self.process(time, pid, ProcessChange::Unseen);
        }
    }

    fn note_unused(&mut self, id: StreamId, time: Time) {
        if self.unused.get(&id).is_none() {
            self.unused.insert(id, time);
        }
    }

    fn retire(&mut self, id: StreamId, time: Time) {
        if let Some(stream) = self.streams.remove(&id) {
            self.dispose(id, stream, time);
        }
    }

    fn dispose(&mut self, id: StreamId, mut stream: Box<Stream>, time: Time) {
        self.waiting.remove(&id);
        self.unused.remove(&id);
        self.descriptors.forget(id, &stream.users);
        self.shared.encrypted.closed(id, time, &mut self.shared.observations);
        stream.dispose(time, &mut self.shared);
        self.shared.unread_websockets.closed(id);
    }

    fn process(&mut self, time: Time, pid: Pid, change: ProcessChange) {
        self.shared.observations.push(Observation::Process(time, pid.into(), change));
    }

    fn program(&self, program: &crate::wire::RawProgram) -> Program {
        // An empty variable is an unset one.
        let traceparent = program.traceparent.as_deref().filter(|value| !value.is_empty());
        let command = naming::command::read(&program.arguments);
        let configured = naming::introductions::configured(program);
        Program {
            name: program.name.as_str().into(),
            is_configured: configured.is_some(),
            service: configured.or(command.name),
            language: command.language,
            is_worker: command.is_worker,
            parent: program.parent,
            cgroup: program.cgroup,
            place: program.place.clone(),
            command: self.shared.interpreter.digester.of((&program.name, &program.arguments)),
            context: traceparent.map(|parent| Context::parse(parent, program.tracestate.as_deref()).into()),
            is_complete: program.complete,
        }
    }

    fn blind(&mut self, time: Time, reason: GapReason) {
        if reason != GapReason::Program32Bit {
            self.shared.observations.push(Observation::Blind(time));
        } else if std::mem::replace(&mut self.has_met_32_bit, true) {
            return;
        }
        self.shared.observations.push(Observation::Gap(Gap::new(reason, time)));
    }
}
