//! Which encrypted sockets stayed unread, and whose they were. The plaintext of a socket comes only after
//! its handshake, so the verdict waits.

use std::time::Duration;

use compact_str::CompactString;

use crate::{
    event::{Event, Pid, Position, StreamId},
    observation::{Observation, ProcessChange},
    record::{Gap, GapReason},
    table::{Evictions, Table},
    time::Time,
};

/// Longer than any handshake that succeeds in practice.
const PATIENCE: Duration = Duration::from_secs(10);
const MAX_SOCKETS: usize = 32_768;
const MAX_PROCESSES: usize = 16_384;

pub struct Encrypted {
    /// What to report for each socket, unless its plaintext comes.
    unread: Table<StreamId, Gap>,
    /// An eviction is routine: it matters only if the socket's stream is forgotten and met again.
    read: Table<StreamId, ()>,
    /// How many streams of plaintext each process has that could not be tied to a socket.
    untied: Table<Pid, u32>,
    names: Table<Pid, CompactString>,
}

impl Encrypted {
    pub fn new() -> Self {
        Self {
            unread: Table::new("encrypted sockets", MAX_SOCKETS),
            read: Table::new("decrypted sockets", MAX_SOCKETS),
            untied: Table::new("processes with untied plaintext", MAX_PROCESSES),
            names: Table::new("program names", MAX_PROCESSES),
        }
    }

    pub fn event(&mut self, event: &Event, observations: &mut Vec<Observation>) {
        match *event {
            Event::Running { pid, program, .. } => self.names.insert(pid, program.name.as_str().into()),
            Event::Forked { pid, parent, .. } => {
                self.untied.remove(&pid);
                if let Some(name) = self.names.touch(&parent).cloned() {
                    self.names.insert(pid, name);
                }
            }
            Event::Exited { pid, .. } => drop(self.names.remove(&pid)),
            Event::Decrypting { time, pid, socket, is_late } => {
                if let Some(socket) = socket {
                    self.unread.remove(&socket);
                    self.read.insert(socket, ());
                } else {
                    *self.untied.touch_or_default(pid) += 1;
                }
                if is_late {
                    observations.push(Observation::Gap(self.gap(GapReason::TlsBeforeAttach, time, pid)));
                    observations.push(Observation::Process(time, pid, ProcessChange::Unseen));
                }
            }
            _ => {}
        }
    }

    /// The stream has proved to carry TLS records.
    pub fn note(&mut self, at: &Position, observations: &mut Vec<Observation>) {
        if self.read.touch(&at.stream).is_some() || self.unread.get(&at.stream).is_some() {
            return;
        }
        if let Some((_, oldest)) = self.unread.make_room() {
            self.judge(oldest, observations);
        }
        self.unread.insert(at.stream, self.gap(GapReason::Tls, at.time, at.pid));
    }

    pub fn advance(&mut self, now: Time, observations: &mut Vec<Observation>) {
        while let Some((_, gap)) = self.unread.pop_if(|gap| gap.time + PATIENCE <= now) {
            self.judge(gap, observations);
        }
    }

    pub fn report(&self, evictions: &mut Evictions) {
        self.names.report(evictions);
        self.untied.report(evictions);
    }

    /// Each untied stream has had a gap of its own, and accounts for one of its process's sockets.
    fn judge(&mut self, gap: Gap, observations: &mut Vec<Observation>) {
        match gap.pid.and_then(|pid| self.untied.get_mut(&pid)) {
            Some(streams @ 1..) => *streams -= 1,
            _ => observations.push(Observation::Gap(gap)),
        }
    }

    fn gap(&self, reason: GapReason, time: Time, pid: Pid) -> Gap {
        Gap { reason, time, pid: Some(pid), program: self.names.get(&pid).cloned(), bytes: None }
    }
}
