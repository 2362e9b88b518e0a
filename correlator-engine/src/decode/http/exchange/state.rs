//! What is known of an exchange so far.

use crate::{
    decode::{
        buffer::Buffer,
        framing::headers::{header, mentions, size_of_headers},
        http::{body::Body, head::Head, servers},
        models::ModelExchange,
        sink::Sink,
    },
    wire::{Direction, Encoding, Exchange, ExchangeId, Flow, Message, Sighting, Time},
};

pub enum Early {
    Message(Message),
    /// It has no envelope, so only its request can tell what it means.
    Result(Buffer),
}

/// How the response's body is to be read.
#[derive(Clone, Copy, PartialEq)]
pub enum Expect {
    Nothing,
    JsonRpc,
    /// A GET may open a stream of MCP messages.
    Events,
    /// Replies with no envelope, which the protocol of the request reads.
    Replies,
    Model,
    AgentCard,
}

pub struct OpenExchange {
    pub(super) route: Exchange,
    /// Absent if the request has not been seen.
    pub(super) head: Option<Head>,
    first_seen: (Time, u32),
    pub(super) expect: Expect,
    /// The request is an export of spans.
    pub(super) export: Option<Encoding>,
    pub(super) request_body: Body,
    pub(super) response_body: Body,
    /// Whether the model has been told of the request.
    pub(super) is_announced: bool,
    pub(super) is_requested: bool,
    pub(super) has_lost_request_body: bool,
    pub(super) has_grpc_request: bool,
    pub(super) is_answered: bool,
    /// The server has seen its client go.
    pub(super) is_deserted: bool,
    /// Present if this end is the client of a model, or may be.
    pub(super) model: Option<Box<ModelExchange>>,
    pub(super) early: Vec<(Sighting, Early)>,
}

impl OpenExchange {
    /// A response whose request was lost, came before the attach, or is yet to be seen.
    pub fn orphan(sink: &mut Sink) -> Self {
        sink.shared.exchanges += 1;
        let server = servers::identify(
            sink.at,
            sink.at.flow == Flow::Write,
            None,
            "",
            &sink.shared.interpreter.digester,
        );
        let (id, direction) = (ExchangeId(sink.shared.exchanges), Direction::ToClient);
        Self {
            route: Exchange {
                id,
                direction,
                server,
                session: None,
                is_legacy_sse: false,
                is_grpc: false,
                stream: None,
                resumes: None,
            },
            head: None,
            first_seen: (sink.at.time, sink.at.thread),
            expect: Expect::JsonRpc,
            export: None,
            request_body: Body::IGNORED,
            response_body: Body::IGNORED,
            is_announced: false,
            is_requested: false,
            has_lost_request_body: false,
            has_grpc_request: false,
            is_answered: false,
            is_deserted: false,
            model: None,
            early: Vec::new(),
        }
    }

    pub fn is_grpc(&self) -> bool {
        self.route.is_grpc
    }

    pub fn is_requested(&self) -> bool {
        self.is_requested
    }

    pub fn is_orphan(&self) -> bool {
        self.head.is_none()
    }

    pub fn take_head(&mut self) -> Option<Head> {
        self.head.take()
    }

    pub fn first_seen(&self) -> (Time, u32) {
        self.first_seen
    }

    pub fn is_answered(&self) -> bool {
        self.is_answered
    }

    pub fn is_done(&self) -> bool {
        self.is_requested && self.is_answered
    }

    pub fn ignores_body(&self, is_request: bool) -> bool {
        if is_request { self.request_body.is_ignored() } else { self.response_body.is_ignored() }
    }

    pub fn body(&mut self, is_request: bool, bytes: &[u8], sink: &mut Sink) {
        if is_request { self.take_request_body(bytes, sink) } else { self.take_response_body(bytes, sink) }
    }

    pub fn body_gap(&mut self, is_request: bool) {
        self.has_lost_request_body |= is_request;
        if is_request { self.request_body.gap() } else { self.response_body.gap() }
    }

    /// What counts as lost if it is given up: at least its request's head.
    pub fn size(&self) -> u64 {
        self.head.as_ref().map_or(0, |head| head.size)
    }
}

/// A body that cannot be read is a gap, if it `is_awaited` or says that it is of a kind that holds messages.
pub fn new_body(headers: &[httparse::Header], is_awaited: bool, sink: &mut Sink) -> Body {
    Body::new(headers, &sink.shared.budget).unwrap_or_else(|reason| {
        let kind = header(headers, "content-type");
        if is_awaited || kind.is_none() || mentions(kind, "json") || mentions(kind, "text/event-stream") {
            let stated =
                header(headers, "content-length").and_then(|it| str::from_utf8(it).ok()?.parse().ok());
            let size = stated.map_or_else(|| size_of_headers(headers), |length: u32| length.into());
            sink.shared.gap(reason, sink.at, Some(size));
        }
        Body::IGNORED
    })
}
