//! What decoding hands to the model: a message with who saw it and where, or news of a process.

use std::{hash::Hash, rc::Rc};

use compact_str::CompactString;

use super::{
    call::Direction,
    clues::{ModelEvent, Origin},
    context::Context,
    digest::Digest,
    event::{Flow, StreamId},
    gap::Gap,
    host::{Host, HostPid, Pid},
    message::{Message, Request},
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
    /// Of TCP: this end's port, and its peer's. Otherwise zero.
    pub ports: [u16; 2],
}

impl Sighting {
    /// Whether a request went over TCP, or may have. A recording of the first release has no ports.
    pub fn may_be_on_network(&self, route: &Route, request: &Request) -> bool {
        self.ports != [0; 2] || self.is_untied || route.address(request).is_some()
    }

    /// The port of the end that connected. Zero if it is unknown.
    pub fn client_port(&self, route: &Route, request: &Request) -> u16 {
        let direction = match route {
            Route::Http(exchange) => exchange.direction,
            Route::Events => Direction::ToClient,
            Route::Lines => match request.direction {
                Some(direction) => direction,
                None => return 0,
            },
        };
        let is_client = (direction == Direction::ToServer) == (self.flow == Flow::Write);
        self.ports[usize::from(!is_client)]
    }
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

impl Route {
    /// Of the server of a request that goes this way.
    pub fn address(&self, request: &Request) -> Option<std::net::SocketAddr> {
        match self {
            Self::Http(exchange) => exchange.server.address,
            _ => request.websocket()?.address,
        }
    }

    /// What both ends see of a request, whatever their addresses, and what a recording holds in the clear.
    pub fn outline<'a>(&self, request: &'a Request) -> impl Hash + use<'a> {
        let stream = if let Self::Http(exchange) = self { exchange.stream } else { None };
        // Over HTTP/2, one end may know headers that the other does not.
        let header = request.header.as_ref().filter(|_| stream.is_none());
        let contexts = [request.meta.as_ref(), header].map(|it| it.map(|context| context.traceparent_key()));
        (&request.method, &request.id, &request.tool, &request.message_id, &request.task_id, stream, contexts)
    }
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
