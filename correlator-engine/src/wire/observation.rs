//! What decoding hands to the model: a message with who saw it and where, or news of a process.

use std::rc::Rc;

use compact_str::CompactString;

use super::{
    call::Direction,
    clues::{ModelEvent, Origin},
    context::Context,
    digest::Digest,
    event::{Flow, StreamId},
    gap::Gap,
    host::{Host, HostPid, Pid},
    message::Message,
    software::{AgentCard, Language, Software},
    span::Export,
    time::Time,
};

/// One direction of a pipe or connection, named alike from both of its ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Channel {
    Pipe(StreamId),
    Socket { connection: u64, backward: bool },
}

impl Channel {
    /// A pipe's counterpart can only be learnt from the replies on it.
    pub fn reverse(self) -> Option<Self> {
        match self {
            Self::Pipe(_) => None,
            Self::Socket { connection, backward } => Some(Self::Socket { connection, backward: !backward }),
        }
    }
}

/// Who saw a message go by, and where.
#[derive(Clone, Copy, Debug)]
pub struct Sighting {
    /// Of its first byte.
    pub began: Time,
    /// Of its last byte.
    pub time: Time,
    pub pid: HostPid,
    pub thread: u32,
    pub stream: StreamId,
    pub flow: Flow,
    pub channel: Channel,
    pub tls: bool,
    /// It is plaintext whose socket is unknown, so the other end has another name for its channel.
    pub is_untied: bool,
    /// It was written as standard output.
    pub is_printed: bool,
}

/// One HTTP request and its response, as one end saw them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ExchangeId(pub u64);

/// What carried a message.
#[derive(Clone, Debug)]
pub enum Route {
    Lines,
    /// An event of a stream whose HTTP head was not seen.
    Events,
    Http(Exchange),
}

#[derive(Clone, Debug)]
pub struct Exchange {
    pub id: ExchangeId,
    /// Whether the message is in the request or the response.
    pub direction: Direction,
    pub server: Server,
    pub session: Option<Digest>,
    /// The session is of the 2024 transport, whose replies come on a stream of their own.
    pub is_legacy_sse: bool,
    pub is_grpc: bool,
    /// Its number on an HTTP/2 connection, which both ends know.
    pub stream: Option<u32>,
    /// The `Last-Event-ID` after which it resumes a stream.
    pub resumes: Option<Digest>,
}

#[derive(Clone, Debug)]
pub struct Server {
    /// Host and port.
    pub authority: Digest,
    /// Host, port and path.
    pub endpoint: Digest,
    /// Absent for a Unix socket.
    pub address: Option<std::net::SocketAddr>,
}

#[derive(Clone, Debug)]
pub struct Program {
    pub name: CompactString,
    /// By its variables, else by what its interpreter or launcher runs.
    pub service: Option<CompactString>,
    /// Its variables name it.
    pub is_configured: bool,
    pub language: Option<Language>,
    /// It works for its parent, and goes by that name.
    pub is_worker: bool,
    pub parent: Pid,
    /// Zero if unknown.
    pub cgroup: u64,
    pub place: Option<Rc<super::place::Place>>,
    /// Of the whole command line.
    pub command: Digest,
    pub context: Option<Rc<Context>>,
    /// If false, a missing variable proves nothing.
    pub is_complete: bool,
}

#[derive(Clone, Debug)]
pub enum ProcessChange {
    Forked {
        parent: Pid,
    },
    Executed(Program),
    /// It ran before it was observed.
    Found(Program),
    /// Some of its traffic was missed, so what it is serving is unknown.
    Unseen,
    /// It has these libraries on disk.
    Installed(Rc<Software>),
    /// Its requests name these.
    Announced(Rc<Software>),
    /// It has begun this test, or ended its last.
    Testing(Option<CompactString>),
    Exited,
}

#[derive(Debug)]
pub enum Observation {
    Message(Sighting, Route, Message),
    Process(Time, HostPid, ProcessChange),
    /// A step of the exchange with a model that has this number.
    Model(Time, HostPid, Origin, ModelEvent),
    /// An OTLP export, as its sender or its receiver saw it.
    Spans(Sighting, Export),
    Card(Time, Box<AgentCard>),
    /// The place has more names than it had.
    Named(Time, Host, Rc<super::place::Place>),
    /// Traffic was missed, and it may have been anyone's.
    Blind(Time),
    Gap(Gap),
    /// From this time on, the wall clock is so many nanoseconds ahead of event time.
    ClockStep(Time, i64),
}
