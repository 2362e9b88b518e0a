//! One observed end of a pipe or connection, and a short text for all that is decoded from it.

use std::time::Duration;

use crate::{
    decode::Decoder,
    engine::Engine,
    record::Record,
    wire::{
        Address, Endpoints, Event, Flow, Message, Observation, Position, Protocol, Request, Route, StreamId,
        Time,
    },
};

/// The most that a probe copies into one event.
pub const PIECE: usize = 16 << 10;

/// What a client writes and reads, in order.
pub type Script = Vec<(Flow, Vec<u8>)>;

/// Keeps the offsets and the time of one end.
#[derive(Clone, Copy)]
pub struct End {
    pub at: Position,
    offsets: [u64; 2],
    missed: [u64; 2],
}

impl End {
    pub fn pipe() -> Self {
        Self::new(1, Endpoints::Pipe)
    }

    pub fn client() -> Self {
        Self::connection(0).0
    }

    /// The client's end and the server's.
    pub fn connection(number: u16) -> (Self, Self) {
        let [client, server] =
            [10_000 + number, 80].map(|port| Address::Tcp { ip: [127, 0, 0, 1].into(), port, namespace: 1 });
        let id = 2 + 2 * u32::from(number);
        (
            Self::new(id, Endpoints::Socket { local: client, peer: server }),
            Self::new(id + 1, Endpoints::Socket { local: server, peer: client }),
        )
    }

    fn new(id: u32, ends: Endpoints) -> Self {
        let at = Position {
            time: Time(1),
            pid: 100 + id % 2,
            thread: 100 + id % 2,
            descriptor: 10 + id,
            stream: StreamId(id.into()),
            ends,
            flow: Flow::Write,
            epoch: 1,
            offset: 0,
            missed: 0,
            in_flight: 0,
        };
        Self { at, offsets: [0; 2], missed: [0; 2] }
    }

    /// The position of the next `length` bytes.
    pub fn next(&mut self, flow: Flow, length: usize) -> Position {
        let (offset, missed) = (self.offsets[flow as usize], self.missed[flow as usize]);
        self.offsets[flow as usize] += length as u64;
        self.at.time = self.at.time + Duration::from_micros(1);
        Position { flow, offset, missed, ..self.at }
    }

    /// The position after `length` bytes that the ring had no room for.
    pub fn lose(&mut self, flow: Flow, length: usize) -> Position {
        self.next(flow, length);
        self.missed[flow as usize] += length as u64;
        self.next(flow, 0)
    }
}

pub struct Wire {
    pub decoder: Decoder,
    pub end: End,
}

impl Wire {
    pub fn new(end: End) -> Self {
        Self { decoder: Decoder::new(), end }
    }

    pub fn pipe() -> Self {
        Self::new(End::pipe())
    }

    pub fn client() -> Self {
        Self::new(End::client())
    }

    pub fn transfer(&mut self, flow: Flow, bytes: impl AsRef<[u8]>) -> &mut Self {
        for piece in bytes.as_ref().chunks(PIECE) {
            self.decoder.event(Event::Data(&self.end.next(flow, piece.len()), piece));
        }
        self
    }

    pub fn write(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.transfer(Flow::Write, bytes)
    }

    pub fn read(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.transfer(Flow::Read, bytes)
    }

    pub fn play(&mut self, script: &[(Flow, Vec<u8>)]) -> &mut Self {
        script.iter().fold(self, |wire, (flow, bytes)| wire.transfer(*flow, bytes))
    }

    pub fn lose(&mut self, flow: Flow, length: usize) -> &mut Self {
        self.decoder.event(Event::Dropped(&self.end.lose(flow, length)));
        self
    }

    pub fn close(&mut self, flow: Flow) -> &mut Self {
        self.decoder.event(Event::End(&self.end.next(flow, 0)));
        self
    }

    /// All that was decoded since the last look.
    pub fn seen(&mut self) -> Vec<String> {
        self.decoder.observations().filter_map(|observation| describe(&observation)).collect()
    }

    /// The same without the heads and ends of HTTP responses, and without the sizes of gaps.
    pub fn messages(&mut self) -> Vec<String> {
        let seen = self.seen().into_iter().filter(|text| !text.starts_with("http "));
        seen.map(|text| text.split(" of ").next().unwrap().to_owned()).collect()
    }

    pub fn routed(&mut self) -> Vec<(Route, Message)> {
        let messages = self.decoder.observations().filter_map(|observation| match observation {
            Observation::Message(_, route, message) => Some((route, message)),
            _ => None,
        });
        messages.collect()
    }

    pub fn request(&mut self) -> Request {
        let mut requests = self.routed().into_iter().filter_map(|(_, message)| match message {
            Message::Request(request) => Some(Request::clone(&request)),
            _ => None,
        });
        let request = requests.next().expect("a request");
        assert!(requests.next().is_none());
        request
    }
}

/// The whole engine, for what only shows in its records.
pub struct Judged(pub Engine);

impl Judged {
    pub fn new() -> Self {
        Self(Engine::new(Default::default()))
    }

    pub fn transfer(&mut self, end: &mut End, flow: Flow, bytes: impl AsRef<[u8]>) {
        self.0.event(Event::Data(&end.next(flow, bytes.as_ref().len()), bytes.as_ref()));
    }

    /// This end closes its descriptor.
    pub fn close(&mut self, end: &mut End) {
        let Position { time, pid, descriptor, .. } = end.next(Flow::Write, 0);
        let descriptors = descriptor..=descriptor;
        self.0.event(Event::Closed { time, pid, descriptors, replaced: false, reopened: None });
    }

    /// Each call's method, transport and outcome, and each finding's rule.
    pub fn records(&mut self) -> Vec<String> {
        self.0.finish(Time(1_000_000_000));
        let records = self.0.records().filter_map(|record| match record {
            Record::Call(call) => {
                Some(format!("{} {:?} {:?}", call.request.method, call.transport, call.outcome))
            }
            Record::Finding(finding) => Some(format!("{:?}", finding.rule)),
            _ => None,
        });
        records.collect()
    }
}

fn describe(observation: &Observation) -> Option<String> {
    let message = match observation {
        Observation::Message(_, _, message) => message,
        Observation::Gap(gap) => {
            let size = gap.bytes.map(|bytes| format!(" of {bytes}")).unwrap_or_default();
            return Some(format!("gap {:?}{size}", gap.reason));
        }
        _ => return None,
    };
    let words = |words: &[Option<String>]| words.iter().flatten().cloned().collect::<Vec<_>>().join(" ");
    Some(match message {
        Message::Request(request) => {
            let span = |name, context: &Option<std::rc::Rc<crate::wire::Context>>| {
                let parent = context.as_ref()?.parent;
                Some(parent.map_or(format!("{name}=invalid"), |it| format!("{name}={}", it.span.0[7])))
            };
            words(&[
                (request.protocol == Protocol::Http).then(|| "plain".into()),
                Some(request.method.to_string()),
                request.id.as_ref().map(|id| format!("#{id}")),
                request.tool.as_ref().map(ToString::to_string),
                request.message_id.as_ref().map(|id| format!("message={id}")),
                request.task_id.as_ref().map(|id| format!("task={id}")),
                span("meta", &request.meta),
                span("header", &request.header),
            ])
        }
        Message::Reply(reply) => words(&[
            Some(format!("{:?}", reply.outcome)),
            reply.id.as_ref().map(|id| format!("#{id}")),
            reply.task.as_ref().map(|task| format!("{}={}", task.id, task.state.name())),
        ]),
        Message::Cancel(id) => format!("cancel #{id}"),
        Message::Task(_, task) => format!("news {}={}", task.id, task.state.name()),
        Message::Response { status, session, .. } => format!("http {status} {session:?}"),
        Message::ExchangeEnd { ending, ends_session, .. } => {
            format!("http end {ending:?}{}", if *ends_session { " with session" } else { "" })
        }
        Message::Deserted => "http deserted".into(),
        Message::Hangup => "hangup".into(),
    })
}
