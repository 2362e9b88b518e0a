//! What the engine hands to the outputs. The serialised names are the contract with users.

mod summary;

use std::{fmt, rc::Rc, time::Duration};

use compact_str::CompactString;
use serde::{Serialize, Serializer};
pub use summary::{LevelCounts, Summary, Survivor};

use crate::{
    context::{Context, Parent},
    event::Pid,
    observation::{Protocol, Request},
    rules::Rule,
    time::Time,
};

pub enum Record {
    Call(Call),
    Finding(Finding),
    Gap(Gap),
}

macro_rules! key {
    ($(#[$doc:meta])* $name:ident, $prefix:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        pub struct $name(pub u64);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                write!(f, concat!($prefix, "-{}"), self.0)
            }
        }

        impl Serialize for $name {
            fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }
    };
}

key!(
    /// Rises in the order in which calls are first seen.
    CallId,
    "call"
);
key!(
    /// Ours, and unrelated to the secret that the server issued.
    SessionId,
    "session"
);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    ToServer,
    ToClient,
}

impl Direction {
    pub fn reverse(self) -> Self {
        if self == Self::ToServer { Self::ToClient } else { Self::ToServer }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Transport {
    Stdio,
    Http,
    Sse,
    Grpc,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Ok,
    Error,
    Cancelled,
    Unanswered,
}

impl Outcome {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Error => "error",
            Self::Cancelled => "cancelled",
            Self::Unanswered => "unanswered",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    /// Later evidence has shown the traffic to be correct, or another finding has taken over.
    #[value(skip)]
    Withdrawn,
    Notice,
    Suspected,
    Confirmed,
}

impl Level {
    pub fn name(self) -> &'static str {
        match self {
            Self::Withdrawn => "withdrawn",
            Self::Notice => "notice",
            Self::Suspected => "suspected",
            Self::Confirmed => "confirmed",
        }
    }
}

/// A request that has ended, however many ends saw it.
pub struct Call {
    pub key: CallId,
    pub request: Rc<Request>,
    pub protocol: Protocol,
    pub direction: Direction,
    pub transport: Transport,
    pub tls: bool,
    pub session: Option<SessionId>,
    pub task_id: Option<CompactString>,
    pub client_pid: Option<Pid>,
    pub server_pid: Option<Pid>,
    pub client_program: Option<CompactString>,
    pub server_program: Option<CompactString>,
    pub server_address: Option<std::net::SocketAddr>,
    pub start: Time,
    pub duration: Duration,
    pub outcome: Outcome,
    pub suspicion: Option<Box<Suspicion>>,
}

impl Call {
    pub fn sender(&self) -> Option<Pid> {
        if self.direction == Direction::ToServer { self.client_pid } else { self.server_pid }
    }
}

/// What the rules hold against one call. The first rule speaks for all.
#[derive(Clone)]
pub struct Suspicion {
    pub rules: Vec<Rule>,
    /// The key of the first rule's finding.
    pub finding: Option<String>,
    pub level: Level,
    /// The carrier at fault.
    pub context: Option<Rc<Context>>,
    pub intended: Option<Parent>,
    /// The session or task that owns that context.
    pub lifecycle: Option<String>,
    pub is_quarantined: bool,
}

#[derive(Clone)]
pub struct Finding {
    pub key: String,
    pub rule: Rule,
    pub level: Level,
    pub count: u64,
    pub message: String,
    pub time: Time,
    pub context: Option<Rc<Context>>,
    pub intended: Option<Parent>,
    pub pid: Option<Pid>,
    pub program: Option<CompactString>,
    pub place: Option<Rc<crate::place::Place>>,
    pub lifecycle: Option<String>,
    pub calls: Vec<CallId>,
    /// Where those calls belong, if known. Spans can tell that after a call's own record has gone out.
    pub intended_parents: Vec<(CallId, Parent)>,
    pub evidence: Vec<Evidence>,
    pub revision: Revision,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Revision {
    First,
    LevelChanged,
    /// With the final count.
    Last,
}

#[derive(Clone, Serialize)]
pub struct Evidence {
    pub label: &'static str,
    pub text: String,
}

#[derive(Clone, Debug, Serialize)]
pub struct Gap {
    pub reason: GapReason,
    pub time: Time,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pid: Option<Pid>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub program: Option<CompactString>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bytes: Option<u64>,
    /// A suppression says that its program is no agent.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub excused: bool,
}

impl Gap {
    /// One that is no process's.
    pub fn new(reason: GapReason, time: Time) -> Self {
        Self { reason, time, pid: None, program: None, bytes: None, excused: false }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum GapReason {
    Dropped,
    Skipped,
    MessageTooLarge,
    BufferBudget,
    Malformed,
    TooManyExchanges,
    Tls,
    TlsBeforeAttach,
    #[serde(rename = "http2_header_table")]
    Http2HeaderTable,
    Websocket,
    ContentEncoding,
    DroppedUnrecognised,
    #[serde(rename = "program_32_bit")]
    Program32Bit,
    ProcessEventsLost,
    KernelMapFull,
    ProbeSkipped,
    RecordingIncomplete,
    CgroupReplaced,
}

impl GapReason {
    /// Whether it stands for a whole stream that could not be read, and not for a hole in one that could.
    pub fn is_unreadable_stream(self) -> bool {
        use GapReason::*;
        matches!(
            self,
            Tls | Http2HeaderTable | Websocket | ContentEncoding | DroppedUnrecognised | Program32Bit
        )
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::Dropped => {
                "bytes dropped by a full ring (raise --ring-size), or moved by splice or sendfile"
            }
            Self::Skipped => "bytes skipped while their stream looked like something else",
            Self::MessageTooLarge => "messages above the size limit",
            Self::BufferBudget => "messages that found the reassembly budget spent",
            Self::Malformed => "HTTP framing or compression that could not be followed",
            Self::TooManyExchanges => "HTTP requests given up because too many were open on one connection",
            Self::Tls => "encrypted connections",
            Self::TlsBeforeAttach => {
                "the start of TLS connections that began before the probes were attached"
            }
            Self::Http2HeaderTable => {
                "HTTP/2 connections whose header table is unknown, after a gap or a late attach"
            }
            Self::Websocket => "connections upgraded to another protocol",
            Self::ContentEncoding => "bodies compressed with neither gzip nor deflate",
            Self::DroppedUnrecognised => "streams that lost bytes before they were recognised",
            Self::Program32Bit => "32-bit programs",
            Self::ProcessEventsLost => "process events dropped by a full ring (raise --ring-size)",
            Self::KernelMapFull => "entries refused by a full kernel map",
            Self::ProbeSkipped => "system calls for which the kernel skipped the probe",
            Self::RecordingIncomplete => "places where a recording lacks lines, or is cut short",
            Self::CgroupReplaced => "the first moments of a watched cgroup that was made anew",
        }
    }
}
