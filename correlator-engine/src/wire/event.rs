//! What capture hands to decoding: bytes at an offset of a stream, and the life of processes.

use std::{net::IpAddr, ops::RangeInclusive, rc::Rc};

pub use correlator_ebpf::Portion;
use correlator_ebpf::{CLOSED_MEANWHILE, PLAINTEXT, PLAINTEXT_STREAM, UNTIED};
use serde::{Deserialize, Serialize};

use super::{gap::GapReason, host::Pid, software::Software, time::Time};

/// The kernel's object: a pipe, or one end of a socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StreamId(pub u64);

impl StreamId {
    /// Whether it is this socket, or the plaintext inside it.
    pub fn is_carried_by(self, socket: Self) -> bool {
        self == socket || self.0 == socket.0 ^ PLAINTEXT_STREAM
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Flow {
    Read,
    Write,
}

impl Flow {
    pub fn opposite(self) -> Self {
        if self == Self::Read { Self::Write } else { Self::Read }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Address {
    /// Kernel addresses, good only for comparing: of the socket, and of the name that it is bound to.
    Unix { socket: u64, name: u64 },
    /// The network namespace is zero unless the address is a loopback one, which each has for itself.
    Tcp { ip: IpAddr, port: u16, namespace: u32 },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Endpoints {
    Pipe,
    Socket { local: Address, peer: Address },
}

/// A place in one flow of a stream, and who was there.
#[derive(Clone, Copy, Debug)]
pub struct Position {
    pub time: Time,
    pub pid: Pid,
    pub thread: u32,
    pub descriptor: u32,
    pub stream: StreamId,
    pub ends: Endpoints,
    pub flow: Flow,
    /// Offsets compare only within an epoch.
    pub epoch: u32,
    pub offset: u64,
    /// How many of the bytes before `offset` will never be delivered.
    pub missed: u64,
    /// How many bytes before this transfer other threads were still reporting. Their pieces may come later.
    pub in_flight: u32,
}

impl Position {
    /// Whether its descriptor still named the stream when the system call returned.
    pub fn has_descriptor(&self) -> bool {
        self.descriptor != CLOSED_MEANWHILE
    }

    /// Whether these bytes were taken from a TLS library, and not from a system call.
    pub fn is_decrypted(&self) -> bool {
        self.descriptor & PLAINTEXT != 0
    }

    /// Of TCP: this end's port, and its peer's. Otherwise zero.
    pub fn ports(&self) -> [u16; 2] {
        match self.ends {
            Endpoints::Socket { local: Address::Tcp { port: own, .. }, peer: Address::Tcp { port, .. } }
                if !self.is_untied() =>
            {
                [own, port]
            }
            _ => [0; 2],
        }
    }

    /// Whether they are plaintext whose socket is unknown, and so whose addresses are made up.
    pub fn is_untied(&self) -> bool {
        self.descriptor & UNTIED == UNTIED
    }
}

/// The descriptors of the plaintext that these sockets carry, which ends when they are closed.
pub fn plaintext_of(descriptors: &RangeInclusive<u32>) -> Option<RangeInclusive<u32>> {
    let last = !UNTIED;
    (*descriptors.start() <= last)
        .then(|| descriptors.start() | PLAINTEXT..=last.min(*descriptors.end()) | PLAINTEXT)
}

/// What a process runs, and the context that it was given.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct RawProgram {
    pub name: String,
    pub parent: Pid,
    pub cgroup: u64,
    #[serde(skip)]
    pub place: Option<Rc<super::place::Place>>,
    pub arguments: Vec<u8>,
    pub traceparent: Option<Vec<u8>>,
    pub tracestate: Option<Vec<u8>>,
    pub service_name: Option<Vec<u8>>,
    pub resource_attributes: Option<Vec<u8>>,
    /// If false, a missing variable proves nothing.
    pub complete: bool,
}

impl RawProgram {
    /// Keeps the first of each variable that matters, as `getenv` does.
    pub fn note_variable(&mut self, variable: &[u8]) {
        for (name, slot) in [
            ("TRACEPARENT=", &mut self.traceparent),
            ("TRACESTATE=", &mut self.tracestate),
            ("OTEL_SERVICE_NAME=", &mut self.service_name),
            ("OTEL_RESOURCE_ATTRIBUTES=", &mut self.resource_attributes),
        ] {
            if let Some(value) = variable.strip_prefix(name.as_bytes()) {
                slot.get_or_insert_with(|| value.into());
            }
        }
    }
}

pub enum Event<'a> {
    Data(&'a Position, &'a [u8]),
    /// Part of a write to a pipe, whose bytes come with only one of its ends. At the other, they are empty.
    Portion(&'a Position, Portion, &'a [u8]),
    /// The flow came this far, and its last bytes were dropped.
    Dropped(&'a Position),
    /// Nothing more will flow this way.
    End(&'a Position),
    /// Descriptors were closed or, with `replaced`, made to name something else.
    Closed {
        time: Time,
        pid: Pid,
        descriptors: RangeInclusive<u32>,
        replaced: bool,
        /// What the first of them names by now, whose bytes may have been seen already.
        reopened: Option<StreamId>,
    },
    Forked {
        time: Time,
        pid: Pid,
        parent: Pid,
    },
    /// A new program or, with `found`, one that ran before it was observed.
    Running {
        time: Time,
        pid: Pid,
        program: &'a RawProgram,
        found: bool,
    },
    /// The libraries that a process has on disk.
    Installed {
        time: Time,
        pid: Pid,
        software: Rc<Software>,
    },
    /// More is known of a place that programs have run in.
    Named {
        time: Time,
        place: &'a Rc<super::place::Place>,
        names: &'a super::place::PlaceNames,
    },
    Exited {
        time: Time,
        pid: Pid,
    },
    /// A TLS connection's plaintext will follow, as a stream of its own.
    Decrypting {
        time: Time,
        pid: Pid,
        /// The stream of its ciphertext, where that is known.
        socket: Option<StreamId>,
        /// It began before the process had its probes.
        is_late: bool,
    },
    /// Plaintext that could be given to no socket, so that a connection may be read only in part.
    Undecrypted {
        time: Time,
        pid: Pid,
    },
    /// A process's files have been searched for TLS libraries.
    Searched {
        pid: Pid,
        /// Whether plaintext can come from any of them.
        is_readable: bool,
    },
    /// Events of this process were missed.
    Missed {
        time: Time,
        pid: Pid,
        reason: GapReason,
    },
    /// It runs on, and is no longer a target.
    Released {
        time: Time,
        pid: Pid,
    },
    /// Something was missed, and the kernel cannot say whose it was.
    Blind {
        time: Time,
        reason: GapReason,
    },
    /// The wall clock was set, or the host was suspended, soon after this time.
    ClockStep {
        time: Time,
        /// How many nanoseconds the wall clock is ahead of event time now.
        ahead: i64,
    },
}

/// Asks capture not to copy a flow's bytes below an offset, until a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Skip {
    pub stream: StreamId,
    pub flow: Flow,
    pub epoch: u32,
    pub until_offset: u64,
    pub until_time: Time,
}
