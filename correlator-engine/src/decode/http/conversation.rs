//! One end of an HTTP/1 connection: pairs each response with its request.

use std::collections::VecDeque;

use super::{exchange::OpenExchange, head::Head};
use crate::{
    decode::sink::Sink,
    wire::{BodyEnd, Flow, GapReason, LATE_WRITE},
};

const MAX_PIPELINED: usize = 1024;

pub struct Conversation {
    exchanges: VecDeque<OpenExchange>,
    /// The flow that carries requests: `Write` at a client.
    requests: Option<Flow>,
    /// A head may have been lost, so the next response need not answer the oldest request.
    has_lost_count: bool,
    /// A response with no request is not to be taken for the early answer to the next one.
    distrusts_orphan: bool,
    /// An interim response is in hand, whose end ends nothing.
    is_interim: bool,
}

impl Conversation {
    pub fn new() -> Self {
        Self {
            // Few clients pipeline, and there can be many connections.
            exchanges: VecDeque::with_capacity(1),
            requests: None,
            has_lost_count: false,
            distrusts_orphan: false,
            is_interim: false,
        }
    }

    pub fn request(&mut self, head: &httparse::Request, sink: &mut Sink) {
        self.requests = Some(sink.at.flow);
        // A write is seen when it returns, so another thread can be seen reading the response first.
        // Two such races in a row are less likely than that the first was a mistake.
        let orphan = self.exchanges.pop_back_if(|last| last.is_orphan());
        let may_claim = sink.at.flow == Flow::Write && !self.distrusts_orphan;
        let claimed = orphan.filter(|orphan| {
            let (time, thread) = orphan.first_seen();
            may_claim && thread != sink.at.thread && sink.at.time <= time + LATE_WRITE
        });
        self.distrusts_orphan = claimed.is_some();
        if self.exchanges.len() == MAX_PIPELINED {
            sink.shared.gap(GapReason::TooManyExchanges, sink.at, Some(self.exchanges[0].size()));
            self.abandon_oldest(BodyEnd::Lost, sink);
        }
        self.exchanges.push_back(OpenExchange::requested(head, claimed, sink));
    }

    /// Returns whether a body can follow.
    pub fn response(&mut self, head: &httparse::Response, sink: &mut Sink) -> bool {
        self.requests = Some(sink.at.flow.opposite());
        self.is_interim = matches!(head.code, Some(100 | 102..200));
        if self.is_interim {
            return false;
        }
        if std::mem::take(&mut self.has_lost_count) {
            while self.exchanges.len() > 1 {
                self.abandon_oldest(BodyEnd::Lost, sink);
            }
        }
        self.exchanges.pop_back_if(|last| last.is_orphan());
        if self.responding().is_none() {
            self.exchanges.push_back(OpenExchange::orphan(sink));
        }
        self.responding().is_some_and(|exchange| exchange.response(head, sink))
    }

    pub fn body(&mut self, bytes: &[u8], sink: &mut Sink) {
        if let Some((exchange, is_request)) = self.in_hand(sink.at.flow) {
            exchange.body(is_request, bytes, sink);
        }
    }

    pub fn body_gap(&mut self, flow: Flow) {
        if let Some((exchange, is_request)) = self.in_hand(flow) {
            exchange.body_gap(is_request);
        }
    }

    pub fn end(&mut self, ending: BodyEnd, sink: &mut Sink) {
        if self.requests != Some(sink.at.flow) && std::mem::take(&mut self.is_interim) {
            return;
        }
        match self.in_hand(sink.at.flow) {
            Some((exchange, true)) => exchange.end_request(ending, sink),
            Some((exchange, false)) => exchange.end_response(ending, sink),
            None => {}
        }
        while self.exchanges.pop_front_if(|first| first.is_done()).is_some() {}
    }

    pub fn hang_up(&mut self, sink: &mut Sink) {
        match self.requests {
            Some(Flow::Read) if sink.at.flow == Flow::Read => {
                self.exchanges.iter_mut().for_each(|exchange| exchange.deserted(sink));
            }
            Some(requests) if requests != sink.at.flow => self.abandon(BodyEnd::Cut, sink),
            _ => {}
        }
        // The stream lingers, and there can be many such.
        self.exchanges.shrink_to_fit();
    }

    pub fn abandon(&mut self, ending: BodyEnd, sink: &mut Sink) {
        while !self.exchanges.is_empty() {
            self.abandon_oldest(ending, sink);
        }
    }

    /// The exchange that an upgrade carries over to HTTP/2.
    pub fn take_upgraded(&mut self) -> Option<OpenExchange> {
        self.exchanges.pop_back()
    }

    /// The head of the request that is being answered with an upgrade to WebSocket.
    pub fn take_upgrading_head(&mut self) -> Option<Head> {
        self.responding()?.take_head()
    }

    pub fn lose_count(&mut self) {
        (self.has_lost_count, self.distrusts_orphan) = (true, true);
    }

    pub fn ignores_body(&self, flow: Flow) -> bool {
        let is_request = self.requests == Some(flow);
        let exchange = if is_request {
            self.exchanges.back()
        } else {
            self.exchanges.iter().find(|it| !it.is_answered())
        };
        exchange.is_some_and(|exchange| exchange.ignores_body(is_request))
    }

    fn abandon_oldest(&mut self, ending: BodyEnd, sink: &mut Sink) {
        let (Some(mut oldest), Some(requests)) = (self.exchanges.pop_front(), self.requests) else { return };
        // Whichever flow is in hand, it is the response that ends here.
        sink.on_flow(requests.opposite(), |sink| oldest.end_response(ending, sink));
    }

    fn responding(&mut self) -> Option<&mut OpenExchange> {
        self.exchanges.iter_mut().find(|exchange| !exchange.is_answered())
    }

    /// The exchange whose body is on this flow, and whether that is its request's.
    fn in_hand(&mut self, flow: Flow) -> Option<(&mut OpenExchange, bool)> {
        if self.requests == Some(flow) {
            Some((self.exchanges.back_mut()?, true))
        } else {
            Some((self.responding()?, false))
        }
    }
}
