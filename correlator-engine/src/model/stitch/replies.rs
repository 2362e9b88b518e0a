//! Finding the call that a reply or a cancellation belongs to.

use super::{Stitcher, legs::Scope, opposite, thread};
use crate::{
    model::step::{Report, Source, Step},
    wire::{CallId, Direction, Exchange, Flow, Outcome, Reply, Route, RpcId, Sighting},
};

/// An early reply is rare, and waits only briefly.
const MAX_HELD: usize = 256;

impl Stitcher {
    pub(super) fn reply(&mut self, sighting: Sighting, route: &Route, mut reply: Reply) {
        let side = opposite(sighting.flow);
        let Some(call) = self.answered(&sighting, route, reply.id.as_ref()) else {
            // In one HTTP exchange, decoding itself repeats a reply that came early.
            let can_be_early = !matches!(route, Route::Http(Exchange { is_legacy_sse: false, .. }));
            if sighting.flow == Flow::Read && can_be_early && reply.id.is_some() {
                if self.held.len() == MAX_HELD {
                    self.held.pop_front();
                }
                self.held.push_back((sighting, route.clone(), reply));
            }
            return;
        };
        let Some(pending) = self.legs.calls.get_mut(&call) else { return };
        let Some(leg) = pending.legs[side as usize].as_mut().filter(|_| !pending.is_plain) else { return };
        leg.replies += 1;
        // Of the two ends, the first to see each event of a stream tells of it.
        let is_news = leg.replies > pending.replies && !pending.is_closed;
        let goes_on = pending.request.streams && leg.exchange.is_some() && reply.outcome == Outcome::Ok;
        pending.replies = pending.replies.max(leg.replies);
        if let Some(report) = reply.task.take().filter(|_| is_news) {
            let report = Report {
                source: Source::Call(call),
                report,
                seen_by: thread(&sighting),
                flow: sighting.flow,
            };
            pending.latest =
                self.timeline.push(pending.latest.max(sighting.time), Step::Reported(report.into()));
        }
        if !goes_on {
            let outcome = if pending.status >= 400 { Outcome::Error } else { reply.outcome };
            let says_more =
                reply.pauses.is_some() || reply.is_from_memory_server || pending.request.memory.is_some();
            self.excuse_duplicate(call, &sighting, true);
            self.close(call, outcome, sighting.time, says_more.then(|| reply.into()));
            self.drop_leg(call, side, sighting.time);
        }
    }

    pub(super) fn cancel(&mut self, sighting: Sighting, route: &Route, id: &RpcId) {
        let id = self.id_key(Some(id));
        let own = match self.scope(&sighting, route, true) {
            // With no session, only the client knows which of a server's requests are its own.
            Scope::Exchange(_) if sighting.flow == Flow::Write => {
                let found = self.legs.search(sighting.pid, sighting.flow, id);
                only(found.filter(|(.., leg)| matches!(leg.scope, Scope::Exchange(_))).map(|(call, ..)| call))
            }
            scope => self.legs.with_id(scope, sighting.flow, id).next(),
        };
        // A server ends a subscription by cancelling its client's request.
        let subscription = || {
            let scope = Scope::Channel(self.peers.partner(sighting.channel)?);
            let call = self.legs.with_id(scope, opposite(sighting.flow), id).next()?;
            self.legs
                .calls
                .get(&call)
                .filter(|pending| pending.request.method == "subscriptions/listen")
                .map(|_| call)
        };
        let Some(call) = own.or_else(subscription) else { return };
        self.excuse_duplicate(call, &sighting, false);
        self.close(call, Outcome::Cancelled, sighting.time, None);
        // Its reply may never come, and its id may be used again.
        self.drop_leg(call, Flow::Read, sighting.time);
        self.drop_leg(call, Flow::Write, sighting.time);
    }

    fn answered(&mut self, sighting: &Sighting, route: &Route, id: Option<&RpcId>) -> Option<CallId> {
        let (side, hash) = (opposite(sighting.flow), self.id_key(id));
        let within = |scope| self.legs.with_id(scope, side, hash).next();
        match route {
            // A REST reply has no id, and an error may lack one.
            Route::Http(exchange) if id.is_none() => only(self.exchanges.get(&exchange.id)?.iter().copied()),
            Route::Http(exchange) => {
                let asked = Exchange { direction: exchange.direction.reverse(), ..exchange.clone() };
                let scope = Scope::of(&asked, true, &self.hasher);
                if asked.direction == Direction::ToClient {
                    return within(scope).or_else(|| within(Scope::Headless(sighting.pid)));
                }
                // Should a client reuse an open id, each reply still goes to the request of its own exchange.
                let own = self.exchanges.get(&exchange.id).and_then(|calls| only(calls.iter().copied()));
                let has_id =
                    |call: &CallId| self.legs.calls.get(call).is_some_and(|it| it.request.id.as_ref() == id);
                own.filter(has_id).or_else(|| within(Scope::Exchange(exchange.id))).or_else(|| within(scope))
            }
            Route::Lines => {
                let paired = self.peers.paired(sighting.channel);
                if let Some(reverse) = sighting.channel.reverse().filter(|&reverse| Some(reverse) != paired)
                    && let Some(call) = within(Scope::Channel(reverse))
                {
                    self.peers.pair(reverse, sighting.channel);
                    return Some(call);
                }
                match paired {
                    Some(partner) => within(Scope::Channel(partner)),
                    None => self.find_channel(sighting, hash),
                }
            }
            Route::Events => match self.peers.adopted(sighting.channel) {
                Some(scope) => within(scope),
                None => self.find_session(sighting, hash),
            },
        }
    }

    /// Nothing joins a session's two streams but the first reply that can answer only one request.
    fn find_channel(&mut self, sighting: &Sighting, id: u64) -> Option<CallId> {
        let found = self.legs.search(sighting.pid, opposite(sighting.flow), id);
        let candidates: smallvec::SmallVec<[_; 2]> = found
            .filter_map(|(call, _, leg)| match leg.scope {
                Scope::Channel(channel) if self.peers.paired(channel).is_none() => {
                    Some((leg.stream.0.abs_diff(sighting.stream.0), call, channel))
                }
                _ => None,
            })
            .filter(|&(distance, ..)| distance != 0)
            .collect();
        // Streams made together have neighbouring inodes, which is a good guess and no proof.
        let &(_, call, channel) = candidates.iter().min()?;
        if candidates.iter().all(|candidate| candidate.2 == channel) {
            self.peers.pair(channel, sighting.channel);
        }
        Some(call)
    }

    fn find_session(&mut self, sighting: &Sighting, id: u64) -> Option<CallId> {
        let found = self.legs.search(sighting.pid, opposite(sighting.flow), id);
        let (call, pending, leg) = only(found.filter(|(.., leg)| !matches!(leg.scope, Scope::Channel(_))))?;
        if pending.is_legacy_sse {
            self.peers.adopt(sighting.channel, leg.scope);
        }
        Some(call)
    }
}

fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}
