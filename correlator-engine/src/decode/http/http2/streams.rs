//! Takes each frame to the exchange of its stream.

use std::collections::BTreeMap;

use super::{frames::Frame, table::Fields};
use crate::{
    decode::{
        buffer::{Budget, Reservation},
        http::exchange::OpenExchange,
        sink::Sink,
    },
    wire::{BodyEnd, Flow, GapReason, Time},
};

/// Servers mostly allow 100 to 1,000 at once.
const MAX_OPEN: usize = 4096;

/// What was seen of a connection's beginning.
pub enum Start {
    /// The client's preface, on this flow.
    Preface(Flow),
    /// An HTTP/1 request on this flow, which will be answered on stream 1.
    Upgrade(Flow, Box<OpenExchange>),
    Unseen,
}

#[derive(Clone, Copy, PartialEq)]
enum Response {
    Awaited,
    /// Its content type is unknown, so its first data must show whether it is a stream of events.
    Untyped,
    Begun,
}

struct Open {
    exchange: Box<OpenExchange>,
    response: Response,
    /// When its latest head came, indexed by flow.
    began: [Option<Time>; 2],
    /// Its status or its end may have been missed.
    is_in_doubt: bool,
    _reservation: Reservation,
}

pub struct Streams {
    open: BTreeMap<u32, Open>,
    /// The flow that carries requests: `Write` at a client.
    requests: Option<Flow>,
    last_requested: u32,
    /// If not, a stream that is not open may still be alive.
    has_seen_all: bool,
    has_reported_table: bool,
}

impl Streams {
    pub fn new(start: Start, budget: &Budget) -> Self {
        let (requests, first) = match start {
            Start::Preface(flow) => (Some(flow), None),
            Start::Upgrade(flow, exchange) => (Some(flow), Open::new(exchange, budget).ok()),
            Start::Unseen => (None, None),
        };
        Self {
            last_requested: first.is_some().into(),
            open: first.map(|first| (1, first)).into_iter().collect(),
            requests,
            has_seen_all: requests.is_some(),
            has_reported_table: false,
        }
    }

    pub fn frame(&mut self, id: u32, frame: Frame, sink: &mut Sink) {
        let began = self.open.get(&id).and_then(|open| open.began[sink.at.flow as usize]);
        sink.sighting.began = began.unwrap_or(sink.at.time);
        let is_request = self.requests == Some(sink.at.flow);
        match frame {
            Frame::Lost(reason, bytes) => sink.lost(reason, bytes),
            Frame::Adrift => self.drift(is_request, sink),
            // The server's pushes answer no request.
            _ if id.is_multiple_of(2) => {}
            Frame::Fields(fields, ends) => {
                self.fields(id, &fields, sink);
                if ends {
                    self.end(id, sink);
                }
            }
            Frame::Data(bytes) => self.data(id, bytes, sink),
            Frame::DataGap => {
                if let Some(open) = self.open.get_mut(&id) {
                    open.exchange.body_gap(is_request);
                }
            }
            Frame::End => self.end(id, sink),
            Frame::Reset => {
                sink.is_closed_here = sink.at.flow == Flow::Write;
                self.close(id, BodyEnd::Cut, sink);
            }
        }
    }

    pub fn hang_up(&mut self, sink: &mut Sink) {
        match self.requests {
            Some(Flow::Read) if sink.at.flow == Flow::Read => {
                self.open.values_mut().for_each(|open| open.exchange.deserted(sink));
            }
            Some(requests) if requests != sink.at.flow => self.abandon(BodyEnd::Cut, sink),
            _ => {}
        }
    }

    pub fn abandon(&mut self, ending: BodyEnd, sink: &mut Sink) {
        while let Some((&id, _)) = self.open.first_key_value() {
            self.close(id, ending, sink);
        }
    }

    fn fields(&mut self, id: u32, fields: &Fields, sink: &mut Sink) {
        if fields.is_partial {
            self.report_table(sink);
        }
        let flow = sink.at.flow;
        // Both are in the static table for their usual values, so a late attach soon learns which end it is.
        let shown = fields.get(":method").map(|_| flow).or(fields.get(":status").map(|_| flow.opposite()));
        self.requests = self.requests.or(shown);
        if self.requests == Some(flow) {
            // Trailers of a request say nothing of use.
            if id > self.last_requested {
                self.request(id, fields, sink);
            }
        } else if let Some(open) = self.responding(id, sink) {
            open.fields(fields, sink);
        }
    }

    fn request(&mut self, id: u32, fields: &Fields, sink: &mut Sink) {
        self.last_requested = id;
        // A WebSocket in one stream (RFC 8441) is not read.
        if fields.get(":protocol").is_some() && sink.shared.connections.claim_unreadable(sink.at) {
            sink.shared.gap(GapReason::Websocket, sink.at, None);
        }
        let mut headers = fields.headers();
        let mut head = httparse::Request::new(&mut headers);
        (head.method, head.path) = (fields.get(":method"), fields.get(":path"));
        // A write is seen when it returns, so another thread can be seen reading the response first.
        let early = self.open.remove(&id);
        let response = early.as_ref().map_or(Response::Awaited, |early| early.response);
        let mut exchange = OpenExchange::requested(&head, early.map(|early| *early.exchange), sink);
        exchange.set_stream(id, fields.is_partial);
        if fields.is_partial && sink.at.flow == Flow::Read {
            sink.shared.unseen(sink.at);
        }
        if let Some(open) = self.insert(id, exchange, sink) {
            (open.response, open.began[sink.at.flow as usize]) = (response, Some(sink.at.time));
        }
    }

    fn data(&mut self, id: u32, bytes: &[u8], sink: &mut Sink) {
        let flow = sink.at.flow;
        if self.requests.is_none() && is_event(bytes) {
            self.requests = Some(flow.opposite());
        }
        if self.requests == Some(flow) {
            if id > self.last_requested {
                self.fields(id, &Fields::UNKNOWN, sink);
            }
            if let Some(open) = self.open.get_mut(&id) {
                open.exchange.body(true, bytes, sink);
            }
            return;
        }
        if self.responding(id, sink).is_some_and(|open| open.response == Response::Awaited) {
            self.fields(id, &Fields::UNKNOWN, sink);
        }
        let Some(open) = self.open.get_mut(&id) else { return };
        if std::mem::replace(&mut open.response, Response::Begun) == Response::Untyped && is_event(bytes) {
            open.exchange.expect_events(sink);
        }
        open.exchange.body(false, bytes, sink);
    }

    fn end(&mut self, id: u32, sink: &mut Sink) {
        let Some(open) = self.open.get_mut(&id) else { return };
        if self.requests == Some(sink.at.flow) {
            open.exchange.end_request(BodyEnd::Whole, sink);
        } else {
            open.exchange.read_whole_response(sink);
            open.exchange.end_response(open.ending(BodyEnd::Whole), sink);
        }
        if open.exchange.is_done() {
            self.open.remove(&id);
        }
    }

    fn close(&mut self, id: u32, ending: BodyEnd, sink: &mut Sink) {
        if let (Some(mut open), Some(requests)) = (self.open.remove(&id), self.requests) {
            let ending = open.ending(ending);
            sink.on_flow(requests.opposite(), |sink| open.exchange.end_response(ending, sink));
        }
    }

    fn drift(&mut self, is_request: bool, sink: &mut Sink) {
        self.has_seen_all = false;
        for open in self.open.values_mut() {
            if !is_request {
                open.is_in_doubt = true;
                open.exchange.body_gap(false);
            } else if !open.exchange.is_orphan() && !open.exchange.is_requested() {
                open.exchange.end_request(BodyEnd::Lost, sink);
            }
        }
        self.open.retain(|_, open| !open.exchange.is_done());
    }

    /// Frames that were in flight when their stream was reset belong to nothing.
    fn responding(&mut self, id: u32, sink: &mut Sink) -> Option<&mut Open> {
        self.requests?;
        if !self.open.contains_key(&id) && (id > self.last_requested || !self.has_seen_all) {
            return self.insert(id, OpenExchange::orphan(sink), sink);
        }
        self.open.get_mut(&id)
    }

    fn insert(&mut self, id: u32, exchange: OpenExchange, sink: &mut Sink) -> Option<&mut Open> {
        if self.open.len() == MAX_OPEN
            && let Some((&oldest, open)) = self.open.first_key_value()
        {
            if !open.exchange.is_orphan() {
                sink.shared.gap(GapReason::TooManyExchanges, sink.at, Some(open.exchange.size()));
            }
            self.close(oldest, BodyEnd::Lost, sink);
        }
        let size = exchange.size();
        let open =
            Open::new(exchange.into(), &sink.shared.budget).inspect_err(|&reason| sink.lost(reason, size));
        Some(self.open.entry(id).insert_entry(open.ok()?).into_mut())
    }

    fn report_table(&mut self, sink: &mut Sink) {
        if !std::mem::replace(&mut self.has_reported_table, true)
            && sink.shared.connections.claim_unreadable(sink.at)
        {
            sink.shared.gap(GapReason::Http2HeaderTable, sink.at, None);
        }
    }
}

impl Open {
    fn new(exchange: Box<OpenExchange>, budget: &Budget) -> Result<Self, GapReason> {
        let _reservation = budget.reserve(size_of::<OpenExchange>() + size_of::<Self>())?;
        Ok(Self { exchange, response: Response::Awaited, began: [None; 2], is_in_doubt: false, _reservation })
    }

    /// The head of the response or its trailers. A gRPC error may have the two in one.
    fn fields(&mut self, fields: &Fields, sink: &mut Sink) {
        let status = fields.get(":status").and_then(|status| status.parse().ok());
        if matches!(status, Some(100..200)) {
            return;
        }
        let is_head = self.response == Response::Awaited;
        if is_head {
            let mut headers = fields.headers();
            let mut head = httparse::Response::new(&mut headers);
            head.code = status;
            self.exchange.response(&head, sink);
            let is_untyped = fields.is_partial && fields.get("content-type").is_none();
            self.response = if is_untyped { Response::Untyped } else { Response::Begun };
            self.began[sink.at.flow as usize] = Some(sink.at.time);
            self.is_in_doubt = status.is_none();
        }
        match fields.get("grpc-status") {
            Some(status) => {
                self.is_in_doubt = false;
                self.exchange.grpc_status(status, sink);
            }
            None => self.is_in_doubt |= fields.is_partial && self.exchange.is_grpc(),
        }
    }

    fn ending(&self, seen: BodyEnd) -> BodyEnd {
        if self.is_in_doubt { BodyEnd::Lost } else { seen }
    }
}

fn is_event(bytes: &[u8]) -> bool {
    ["data:", "event:", "id:", "retry:", ":"].iter().any(|field| bytes.starts_with(field.as_bytes()))
}
