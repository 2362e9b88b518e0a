//! Finding the call that a reply or a cancellation belongs to.

use smallvec::SmallVec;

use super::{
    pending::{Key, Pending},
    relays::credit_server,
    scope::Scope,
    stitcher::Stitcher,
};
use crate::{
    model::{
        state::call::Calls,
        step::{Report, Source, Step},
    },
    table::{Handle, only, push_recent},
    wire::{Direction, Exchange, Failure, Flow, Outcome, Reply, Route, RpcId, Sighting, TaskState},
};

/// An early reply is rare, and waits only briefly.
const MAX_EARLY: usize = 256;
/// Of one id at one process, on different sessions.
const MAX_CANCELLED_ALIKE: usize = 64;
/// JSON-RPC's codes for bad text, an unknown method and bad parameters.
const MALFORMED: [i32; 3] = [-32700, -32601, -32602];

impl Stitcher {
    pub(super) fn reply(&mut self, calls: &mut Calls, seen: &Sighting, route: &Route, mut reply: Reply) {
        let side = seen.flow.opposite();
        let Some(mut handle) = self.answered(calls, seen, route, reply.id.as_ref()) else {
            match route {
                Route::Lines => {
                    self.note_stray(calls, seen, &reply);
                    self.note_logged_reply(calls, seen, self.id_key(reply.id.as_ref()));
                }
                Route::Http(exchange) => self.note_stray_in(exchange),
                Route::Events => {}
            }
            self.note_late_reply(seen, route, &reply);
            return self.hold_reply(seen, route, reply);
        };
        let Some((pending, leg)) = self.open.leg(handle, side) else { return };
        if pending.is_in_doubt && !matches!(route, Route::Http(exchange) if leg.exchange == Some(exchange.id))
        {
            handle = self.skip_doubtful(handle, side);
        }
        let Some(pending) = self.open.calls.get_mut(handle).filter(|it| !it.is_plain && !it.is_redirected())
        else {
            return;
        };
        let Some(leg) = &mut pending.legs[side as usize] else { return };
        leg.replies += 1;
        if let Some(origin) = reply.origin {
            self.timeline.push(pending.latest.max(seen.time), Step::Result(pending.call, origin));
        }
        // Of the two ends, the first to see each event of a stream tells of it.
        let is_news = leg.replies > pending.replies && !pending.is_closed;
        let goes_on = pending.request.streams && leg.exchange.is_some() && reply.outcome == Outcome::Ok;
        pending.replies = pending.replies.max(leg.replies);
        if is_news {
            pending.is_complete =
                match reply.task.as_ref().filter(|task| !task.is_of_message()).map(|task| task.state) {
                    Some(TaskState::Unknown) => pending.is_complete,
                    Some(state) => state != TaskState::Active,
                    // A stream may be one message, with no task.
                    None => pending.is_complete || pending.replies == 1,
                };
        }
        // A message begins no task.
        reply.task.take_if(|task| task.is_of_message() && pending.request.task_id.is_none());
        if is_news && let Some(report) = reply.task.take() {
            let report =
                Report { source: Source::Call(pending.call), report, seen_by: seen.pid, flow: seen.flow };
            pending.latest = self.timeline.push(pending.latest.max(seen.time), Step::Reported(report.into()));
        }
        if side == Flow::Read && matches!(route, Route::Lines) {
            credit_server(calls, pending.call);
        }
        if goes_on {
            return;
        }
        let outcome = if pending.status >= 400 { Outcome::Error } else { reply.outcome };
        let mut says_more = reply.pauses.is_some()
            || reply.is_from_memory_server
            || reply.server_name.is_some()
            || pending.request.memory.is_some();
        if is_news && let Some(call) = calls.get_mut(pending.call) {
            call.failure = reply.failure.or(call.failure);
            let is_about_the_call =
                matches!(reply.failure, Some(Failure::JsonRpc(code)) if MALFORMED.contains(&code));
            call.is_refused = reply.blames_session || (call.is_refused && !is_about_the_call);
            says_more |= call.duplicates_answered;
        }
        pending.excuse_duplicate(calls, seen, true);
        let is_relayed = pending.stretches.is_some() && matches!(route, Route::Lines);
        if is_news && pending.duplicated_by.is_some() {
            self.answer_duplicated(calls, handle, side);
        }
        self.close(handle, outcome, seen.time, (says_more || is_relayed).then(|| reply.into()));
        if is_relayed {
            self.end_stretches(calls, handle, Some(seen.channel), outcome, seen);
        }
        self.drop_leg(handle, side, seen.time);
    }

    pub(super) fn cancel(&mut self, calls: &mut Calls, seen: &Sighting, route: &Route, id: &RpcId) {
        let id = self.id_key(Some(id));
        let own = match self.peers.scope(seen, route, true) {
            // With no session, only the client knows which of a server's requests are its own.
            Scope::Exchange(_) if seen.flow == Flow::Write => {
                let found = self.open.search(seen.pid, seen.flow, id);
                only(found.filter(|(_, leg)| matches!(leg.scope, Scope::Exchange(_))))
                    .map(|(it, _)| it.handle)
            }
            scope => self.open.first(Key::Id(scope, seen.flow, id)),
        };
        // A server ends a subscription by cancelling its client's request.
        let subscription = || {
            let scope = Scope::Channel(self.peers.partner(seen.channel)?);
            let pending =
                self.open.calls.get(self.open.first(Key::Id(scope, seen.flow.opposite(), id))?)?;
            (pending.request.method == "subscriptions/listen").then_some(pending.handle)
        };
        let Some(pending) = own.or_else(subscription).and_then(|it| self.open.calls.get(it)) else { return };
        let handle = pending.handle;
        pending.excuse_duplicate(calls, seen, false);
        for (flow, leg) in [Flow::Read, Flow::Write].into_iter().zip(&pending.legs) {
            if let Some(leg) = leg {
                let alike = self.cancelled.touch_or_default((leg.pid, flow, id));
                push_recent(alike, MAX_CANCELLED_ALIKE, (leg.scope, pending.id));
            }
        }
        self.close(handle, Outcome::Cancelled, seen.time, None);
        // Its reply may never come, and its id may be used again.
        self.drop_leg(handle, Flow::Read, seen.time);
        self.drop_leg(handle, Flow::Write, seen.time);
    }

    /// A reply that answers no open call may be that of one which was cancelled.
    fn note_late_reply(&mut self, seen: &Sighting, route: &Route, reply: &Reply) {
        let key = (seen.pid, seen.flow.opposite(), self.id_key(reply.id.as_ref()));
        let Some(alike) = self.cancelled.get_mut(&key) else { return };
        let fits = |&(scope, _): &(Scope, _)| match (route, scope) {
            (Route::Lines, Scope::Channel(requests)) => {
                self.peers.paired(seen.channel).is_none_or(|it| it == requests)
            }
            (Route::Http(exchange), Scope::Exchange(own)) => exchange.id == own,
            (Route::Http(exchange), _) => {
                self.peers.http_scope(exchange, exchange.direction.reverse(), true) == scope
            }
            (Route::Events, _) => self.peers.adopted(seen.channel).is_none_or(|adopted| adopted == scope),
            (Route::Lines, _) => false,
        };
        if let Some((_, call)) = alike.iter().rposition(fits).map(|index| alike.remove(index)) {
            self.timeline.push(seen.time, Step::LateReply(call, reply.outcome));
        }
    }

    /// Keeps a reply whose request may yet be seen.
    fn hold_reply(&mut self, seen: &Sighting, route: &Route, reply: Reply) {
        // In one HTTP exchange, decoding itself repeats a reply that came early.
        let can_be_early = !matches!(route, Route::Http(Exchange { is_legacy_sse: false, .. }));
        if seen.flow == Flow::Read && can_be_early && reply.id.is_some() {
            if self.early_replies.len() == MAX_EARLY {
                self.early_replies.pop_front();
                self.dropped_replies.add(1);
            }
            self.early_replies.push_back((*seen, route.clone(), reply));
        }
    }

    fn answered(
        &mut self,
        calls: &Calls,
        seen: &Sighting,
        route: &Route,
        id: Option<&RpcId>,
    ) -> Option<Handle<Pending>> {
        let id_key = self.id_key(id);
        let within = |scope| self.open.first(Key::Id(scope, seen.flow.opposite(), id_key));
        match route {
            // A REST reply has no id, and an error may lack one.
            Route::Http(exchange) if id.is_none() => only(self.open.index.get(Key::Exchange(exchange.id))),
            Route::Http(exchange) => {
                let asked = exchange.direction.reverse();
                let scope = self.peers.http_scope(exchange, asked, true);
                if asked == Direction::ToClient {
                    return within(scope).or_else(|| within(Scope::Headless(seen.pid)));
                }
                // Should a client reuse an open id, each reply still goes to the request of its own exchange.
                let own = only(self.open.index.get(Key::Exchange(exchange.id)));
                let has_id =
                    |&call: &_| self.open.calls.get(call).is_some_and(|it| it.request.id.as_ref() == id);
                (own.filter(has_id).or_else(|| within(Scope::Exchange(exchange.id))))
                    .or_else(|| within(scope))
                    .or_else(|| self.resumed(calls, seen, exchange, id_key))
            }
            Route::Lines => {
                let paired = self.peers.paired(seen.channel);
                if let Some(reverse) = seen.channel.reverse().filter(|&reverse| Some(reverse) != paired)
                    && let Some(call) = within(Scope::Channel(reverse))
                {
                    self.peers.pair(reverse, seen.channel);
                    return Some(call);
                }
                let Some(partner) = paired else { return self.find_channel(seen, id_key) };
                let found = within(Scope::Channel(partner));
                if found
                    .and_then(|it| self.open.leg(it, seen.flow.opposite()))
                    .is_some_and(|(_, leg)| leg.pid == seen.pid)
                {
                    return found;
                }
                let origin = self.peers.known(partner).origin;
                origin.and_then(|origin| self.relayed_call(origin, seen, id_key)).or(found)
            }
            Route::Events => match self.peers.adopted(seen.channel) {
                Some(scope) => within(scope),
                None => self.find_session(seen, id_key),
            },
        }
    }

    /// Nothing joins a session's two streams but the first reply that can answer only one request.
    fn find_channel(&mut self, seen: &Sighting, id: u64) -> Option<Handle<Pending>> {
        let mut candidates = SmallVec::<[_; 2]>::new();
        for (pending, leg) in self.open.search(seen.pid, seen.flow.opposite(), id) {
            if let Scope::Channel(channel) = leg.scope
                && leg.stream != seen.stream
                // The other end may have seen the reply on another channel, with a relay between the two.
                && let is_paired = self.peers.paired(channel).is_some()
                && (!is_paired || pending.is_closed)
            {
                candidates.push((is_paired, leg.stream.0.abs_diff(seen.stream.0), pending.handle, channel));
            }
        }
        // Streams made together have neighbouring inodes, which is a good guess and no proof.
        let &(is_paired, _, call, channel) =
            candidates.iter().min_by_key(|&&(is_paired, distance, ..)| (is_paired, distance))?;
        if candidates
            .iter()
            .all(|&(other_is_paired, .., other)| other == channel || other_is_paired != is_paired)
        {
            self.peers.pair_one_way(seen.channel, channel);
            self.peers.pair_one_way(channel, seen.channel);
        }
        Some(call)
    }

    fn find_session(&mut self, seen: &Sighting, id: u64) -> Option<Handle<Pending>> {
        let found = self.open.search(seen.pid, seen.flow.opposite(), id);
        let (pending, leg) = only(found.filter(|(_, leg)| !matches!(leg.scope, Scope::Channel(_))))?;
        if pending.is_legacy_sse {
            self.peers.adopt(seen.channel, leg.scope);
        }
        Some(pending.handle)
    }
}
