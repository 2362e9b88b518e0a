//! Which encrypted sockets stayed unread, and whose they were. A connection can lie idle after its handshake
//! for any time, so the verdict waits until it has been used or closed, unless its process has no readable library.

use std::time::Duration;

use super::{MAX_STREAMS, programs::Programs};
use crate::{
    table::{Ledger, Limit, Table},
    wire::{Event, Flow, Gap, GapReason, Observation, Pid, Position, ProcessChange, StreamId, Time},
};

/// Longer than any handshake that succeeds in practice, and than plaintext lags behind its socket.
const PATIENCE: Duration = Duration::from_secs(10);
/// Long enough for a library that has just been loaded to get its probes.
const PROMPT: Duration = Duration::from_millis(500);
const MAX_SOCKETS: usize = 32_768;
const MAX_PROCESSES: usize = 16_384;

const HANDSHAKE: u8 = 0x16;
const APPLICATION_DATA: u8 = 0x17;

pub struct Encrypted {
    /// The sockets whose client has sent only its hello, which hides nothing. Pools give up many such connections.
    /// It has room for every stream.
    greeting: Table<StreamId, Greeting>,
    /// What to report for each socket that may have carried no more than a handshake.
    idle: Table<StreamId, Doubt>,
    /// What to report for each other socket, and when, unless its plaintext comes.
    unread: Table<StreamId, (Time, Doubt)>,
    /// An eviction is routine: it matters only if the socket's stream is forgotten and met again.
    read: Table<StreamId, ()>,
    untied: Table<Pid, Untied>,
    /// The processes with no readable library, and each new socket with when to look for its process among them.
    /// An eviction only delays a report.
    unreadable: Table<Pid, ()>,
    new: Table<StreamId, (Time, Pid)>,
    /// The sockets that are still open and have given no plaintext.
    open: Table<StreamId, Pid>,
}

struct Doubt {
    gap: Gap,
    /// The stream is itself plaintext, as that of the TLS to a proxy.
    is_nested: bool,
}

/// A process's streams of plaintext that could not be tied to a socket.
#[derive(Default)]
struct Untied {
    /// Each has had a gap of its own, and accounts for one of the process's sockets.
    late: u32,
    /// Their hellos were on no socket, so each can account only for TLS inside TLS.
    whole: u32,
}

struct Greeting {
    client: Flow,
    is_answered: bool,
}

impl Encrypted {
    pub fn new(ledger: &mut Ledger) -> Self {
        Self {
            greeting: Table::new(Limit::cache(MAX_STREAMS)),
            idle: Table::new(ledger.recent("idle encrypted sockets", MAX_SOCKETS)),
            unread: Table::new(ledger.recent("encrypted sockets", MAX_SOCKETS)),
            read: Table::new(ledger.recent("decrypted sockets", MAX_SOCKETS)),
            untied: Table::new(ledger.live("processes with untied plaintext", MAX_PROCESSES)),
            unreadable: Table::new(Limit::cache(MAX_PROCESSES)),
            open: Table::new(Limit::cache(MAX_STREAMS)),
            new: Table::new(Limit::cache(MAX_SOCKETS)),
        }
    }

    pub fn event(&mut self, event: &Event, programs: &Programs, observations: &mut Vec<Observation>) {
        match *event {
            Event::Forked { pid, .. } => drop(self.untied.remove(&pid)),
            Event::Searched { pid, is_readable: true } => drop(self.unreadable.remove(&pid)),
            Event::Searched { pid, is_readable: false } => self.unreadable.insert(pid, ()),
            Event::Undecrypted { time, pid } => {
                observations.push(Observation::Gap(programs.gap(GapReason::Tls, time, pid)));
                observations.push(Observation::Process(time, pid.into(), ProcessChange::Unseen));
            }
            Event::Decrypting { time, pid, socket, is_late } => {
                self.unreadable.remove(&pid);
                if let Some(socket) = socket {
                    self.greeting.remove(&socket);
                    self.open.remove(&socket);
                    self.idle.remove(&socket);
                    self.unread.remove(&socket);
                    self.read.insert(socket, ());
                } else {
                    let untied = self.untied.touch_or_default(pid);
                    *if is_late { &mut untied.late } else { &mut untied.whole } += 1;
                }
                if is_late {
                    observations.push(Observation::Gap(programs.gap(GapReason::TlsBeforeAttach, time, pid)));
                    observations.push(Observation::Process(time, pid.into(), ProcessChange::Unseen));
                }
            }
            _ => {}
        }
    }

    /// The stream has proved to carry TLS records.
    pub fn note(
        &mut self,
        at: &Position,
        bytes: &[u8],
        programs: &Programs,
        observations: &mut Vec<Observation>,
    ) {
        if bytes.first() == Some(&HANDSHAKE) && self.read.get(&at.stream).is_none() {
            self.greeting.insert(at.stream, Greeting { client: at.flow, is_answered: false });
        } else {
            self.watch(at, programs, observations);
        }
    }

    /// Whether the socket's next bytes are still needed.
    pub fn is_greeting(&self, socket: StreamId) -> bool {
        self.greeting.get(&socket).is_some()
    }

    fn watch(&mut self, at: &Position, programs: &Programs, observations: &mut Vec<Observation>) {
        let is_noted = self.idle.get(&at.stream).is_some() || self.unread.get(&at.stream).is_some();
        if self.read.touch(&at.stream).is_some() || is_noted {
            return;
        }
        if let Some((_, oldest)) = self.idle.make_room() {
            self.judge(oldest, observations);
        }
        let gap = programs.gap(GapReason::Tls, at.time, at.pid);
        self.idle.insert(at.stream, Doubt { gap, is_nested: at.is_decrypted() });
        self.open.insert(at.stream, at.pid);
        self.new.insert(at.stream, (at.time + PROMPT, at.pid));
    }

    pub fn used(
        &mut self,
        at: &Position,
        bytes: &[u8],
        programs: &Programs,
        observations: &mut Vec<Observation>,
    ) {
        if let Some(greeting) = self.greeting.get_mut(&at.stream) {
            greeting.is_answered |= at.flow != greeting.client;
            // An alert, or a change of cipher by itself.
            let is_empty = matches!(bytes, [0x15, 3, _, 0, 2, _, _] | [0x14, 3, 3, 0, 1, 1]);
            let goes_on = greeting.is_answered || bytes.starts_with(&[APPLICATION_DATA, 3, 3]);
            if at.flow == greeting.client && goes_on && !is_empty {
                self.greeting.remove(&at.stream);
                self.watch(at, programs, observations);
            }
        } else if self.idle.get(&at.stream).is_some_and(|it| it.gap.time + PATIENCE <= at.time) {
            self.expect_plaintext(at.stream, at.time, observations);
        }
    }

    pub fn closed(&mut self, socket: StreamId, now: Time, observations: &mut Vec<Observation>) {
        self.greeting.remove(&socket);
        self.open.remove(&socket);
        self.expect_plaintext(socket, now, observations);
    }

    pub fn has_no_readable_library(&self, pid: Pid) -> bool {
        self.unreadable.get(&pid).is_some()
    }

    pub fn processes_with_unread_sockets(&mut self) -> impl Iterator<Item = Pid> {
        self.open.values_mut().map(|pid| *pid)
    }

    /// Whatever the socket carried should have shown by now, or will in a moment.
    fn expect_plaintext(&mut self, socket: StreamId, now: Time, observations: &mut Vec<Observation>) {
        let Some(doubt) = self.idle.remove(&socket) else { return };
        if let Some((_, (_, oldest))) = self.unread.make_room() {
            self.judge(oldest, observations);
        }
        self.unread.insert(socket, (now + PATIENCE, doubt));
    }

    pub fn advance(&mut self, now: Time, observations: &mut Vec<Observation>) {
        while let Some((socket, (_, pid))) = self.new.pop_if(|(due, _)| *due <= now) {
            if self.unreadable.get(&pid).is_some()
                && let Some(Doubt { gap, .. }) =
                    self.idle.remove(&socket).or_else(|| Some(self.unread.remove(&socket)?.1))
            {
                observations.push(Observation::Gap(gap));
            }
        }
        while let Some((_, (_, doubt))) = self.unread.pop_if(|(due, _)| *due <= now) {
            self.judge(doubt, observations);
        }
    }

    pub fn finish(&mut self, observations: &mut Vec<Observation>) {
        self.advance(Time::END, observations);
        while let Some((_, doubt)) = self.idle.pop_if(|_| true) {
            self.judge(doubt, observations);
        }
    }

    fn judge(&mut self, Doubt { gap, is_nested }: Doubt, observations: &mut Vec<Observation>) {
        match gap.pid.and_then(|pid| self.untied.get_mut(&pid)) {
            Some(Untied { whole: streams @ 1.., .. }) if is_nested => *streams -= 1,
            Some(Untied { late: streams @ 1.., .. }) => *streams -= 1,
            _ => observations.push(Observation::Gap(gap)),
        }
    }
}
