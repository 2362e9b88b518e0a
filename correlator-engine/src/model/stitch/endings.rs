//! Every way that a call or a session ends, other than by a reply or a cancellation.

use std::time::Duration;

use smallvec::SmallVec;

use super::{
    Stitcher,
    legs::{Leg, Pending, Scope},
    opposite, peers,
};
use crate::{
    model::step::{SessionKey, Step},
    table::push_recent,
    wire::{
        BodyEnd, CallId, Direction, Exchange, Flow, LATE_WRITE, Outcome, Pid, Reply, Role, Route,
        SessionNews, Sighting, Time,
    },
};

/// A hang-up is a hint, so a reply may still come this long after it.
const GRACE: Duration = Duration::from_secs(1);
/// A process may write a request and exit long before the server has started and read it.
const UNREAD_GRACE: Duration = Duration::from_secs(30);
const MAX_EQUAL_ENDED: usize = 64;

impl Stitcher {
    pub(super) fn response(
        &mut self,
        seen: Sighting,
        exchange: &Exchange,
        status: u16,
        is_stream: bool,
        news: SessionNews,
    ) {
        let session = peers::http_session(exchange, &self.hasher);
        for call in self.calls_in(exchange) {
            let Some(pending) = self.legs.calls.get_mut(&call).filter(|pending| !pending.is_closed) else {
                continue;
            };
            pending.status = status;
            let step = match session {
                Some(session) if news == SessionNews::Assigned => {
                    Step::SessionAssigned(call, SessionKey::Http(session))
                }
                _ if is_stream && pending.request.role == Role::Fetch => Step::Released(call),
                _ => continue,
            };
            pending.latest = self.timeline.push(pending.latest.max(seen.time), step);
        }
        if let (Some(session), SessionNews::Deleted | SessionNews::Refused) = (session, news) {
            self.end_http_session(exchange, seen.time);
            if news == SessionNews::Refused {
                self.timeline.push(seen.time, Step::SessionRefused(SessionKey::Http(session), seen.flow));
            }
        }
    }

    pub(super) fn deserted(&mut self, sighting: Sighting, exchange: &Exchange) {
        for call in self.calls_in(exchange) {
            self.excuse_duplicate(call, &sighting, false);
            if let Some(pending) = self.legs.calls.get_mut(&call) {
                pending.is_in_doubt = true;
            }
        }
    }

    pub(super) fn exchange_end(
        &mut self,
        sighting: Sighting,
        exchange: &Exchange,
        ending: BodyEnd,
        ends_session: bool,
    ) {
        let (side, time) = (opposite(sighting.flow), sighting.time);
        for call in self.calls_in(exchange) {
            self.excuse_duplicate(call, &sighting, false);
            let Some(pending) = self.legs.calls.get_mut(&call) else { continue };
            let in_session = pending.legs[side as usize]
                .as_ref()
                .is_some_and(|leg| matches!(leg.scope, Scope::Session(..)));
            let outcome = match pending.status {
                400.. => Some(Outcome::Error),
                // The reply is due on the session's own stream.
                _ if in_session && pending.is_legacy_sse => continue,
                // A client can resume the stream, and get the reply on another connection.
                _ if in_session => {
                    pending.is_in_doubt = true;
                    self.release(call, side, time);
                    continue;
                }
                _ if ending == BodyEnd::Cut && pending.request.is_stateless => Some(Outcome::Cancelled),
                _ if ending != BodyEnd::Whole => None,
                _ if pending.replies > 0 || pending.is_plain || pending.request.id.is_none() => {
                    Some(Outcome::Ok)
                }
                _ => None,
            };
            if let Some(outcome) = outcome {
                self.close(call, outcome, time, None);
            }
            self.release(call, side, time);
            self.drop_leg(call, side, time);
        }
        if ends_session {
            self.end_http_session(exchange, time);
        }
    }

    pub(super) fn hang_up(&mut self, sighting: Sighting) {
        if let Some(requests) = self.peers.partner(sighting.channel) {
            self.doom_scope(Scope::Channel(requests), opposite(sighting.flow), sighting.time);
        }
        let session = self.peers.session(sighting.channel, &Route::Lines, &self.hasher);
        self.timeline.push(sighting.time, Step::SessionEnded(session));
        self.peers.close(sighting.channel);
    }

    pub(super) fn exited(&mut self, time: Time, pid: Pid) {
        for (call, flow) in self.legs.of_process(pid).collect::<Vec<_>>() {
            self.doom(call, flow, time);
        }
    }

    pub fn expire(&mut self, now: Time) {
        while let Some(first) = self.doomed.first_entry().filter(|first| first.key().0 <= now) {
            let ((_, call, flow), cause) = first.remove_entry();
            self.drop_leg(call, flow, cause);
        }
        while self.held.pop_front_if(|(held, ..)| held.time + LATE_WRITE < now).is_some() {}
    }

    pub fn finish(&mut self, now: Time) {
        self.expire(Time::END);
        while let Some((call, pending)) = self.legs.calls.pop_if(|_| true) {
            self.evict(call, pending, now);
        }
    }

    pub(super) fn close(&mut self, call: CallId, outcome: Outcome, at: Time, reply: Option<Box<Reply>>) {
        let Some(pending) = self.legs.calls.get_mut(&call).filter(|pending| !pending.is_closed) else {
            return;
        };
        pending.is_closed = true;
        self.timeline.push(pending.latest.max(at), Step::Closed { call, outcome, at, reply });
        let Some(twin) = pending.twin else { return };
        // A receiver is always seen to read a request before anyone is seen to get its reply.
        if twin.2 == Flow::Write || pending.replies == 0 {
            push_recent(self.ended.touch_or_default(twin), MAX_EQUAL_ENDED, (call, pending.opened));
        }
        self.stop_awaiting(call, twin);
    }

    /// With its last leg, a call that is still open ends too.
    pub(super) fn drop_leg(&mut self, call: CallId, flow: Flow, time: Time) {
        let Some(pending) = self.legs.calls.get_mut(&call) else { return };
        let Some(leg) = pending.legs[flow as usize].take() else { return };
        let is_last = pending.legs.iter().all(Option::is_none);
        let outcome = if pending.replies > 0 { Outcome::Ok } else { Outcome::Unanswered };
        self.forget_leg(call, flow, &leg);
        if is_last {
            self.close(call, outcome, time, None);
            self.legs.calls.remove(&call);
        }
    }

    pub(super) fn evict(&mut self, call: CallId, pending: Pending, at: Time) {
        for (flow, leg) in [Flow::Read, Flow::Write].into_iter().zip(&pending.legs) {
            leg.iter().for_each(|leg| self.forget_leg(call, flow, leg));
        }
        if !pending.is_closed {
            let outcome = if pending.replies > 0 { Outcome::Ok } else { Outcome::Unanswered };
            self.timeline.push(pending.latest.max(at), Step::Closed { call, outcome, at, reply: None });
            pending.twin.into_iter().for_each(|twin| self.stop_awaiting(call, twin));
        }
    }

    /// A server alone can be seen to read an id's next use before it is seen to finish with the last.
    pub(super) fn excuse_duplicate(&mut self, call: CallId, ending: &Sighting, is_reply: bool) {
        let Some(pending) = self.legs.calls.get(&call) else { return };
        if let Some((later, opened, thread)) = pending.duplicated_by
            && !pending.was_seen_by(Flow::Write)
            && if is_reply { thread != ending.thread } else { ending.channel.reverse().is_some() }
            && let Some(opening) =
                self.timeline.opening(later, opened).filter(|_| ending.time <= opened + LATE_WRITE)
        {
            opening.duplicates = None;
        }
    }

    fn calls_in(&self, exchange: &Exchange) -> SmallVec<[CallId; 1]> {
        self.exchanges.get(&exchange.id).cloned().unwrap_or_default()
    }

    fn end_http_session(&mut self, exchange: &Exchange, time: Time) {
        let Some(session) = peers::http_session(exchange, &self.hasher) else { return };
        self.timeline.push(time, Step::SessionEnded(SessionKey::Http(session)));
        for direction in [Direction::ToServer, Direction::ToClient] {
            self.doom_scope(Scope::Session(session, direction), Flow::Read, time);
            self.doom_scope(Scope::Session(session, direction), Flow::Write, time);
        }
    }

    fn doom_scope(&mut self, scope: Scope, flow: Flow, time: Time) {
        for call in self.legs.in_scope(scope, flow).collect::<Vec<_>>() {
            self.doom(call, flow, time);
        }
    }

    fn doom(&mut self, call: CallId, flow: Flow, time: Time) {
        let Some(pending) = self.legs.calls.get_mut(&call) else { return };
        let grace = if pending.was_seen_by(Flow::Read) { GRACE } else { UNREAD_GRACE };
        let Some(leg) = pending.legs[flow as usize].as_mut().filter(|leg| !leg.is_doomed) else { return };
        (leg.is_doomed, pending.is_in_doubt) = (true, true);
        self.doomed.insert((time + grace, call, flow), time);
        self.release(call, flow, time);
    }

    fn release(&mut self, call: CallId, side: Flow, time: Time) {
        if let Some(pending) = self.legs.calls.get_mut(&call).filter(|it| side == Flow::Read && !it.is_closed)
        {
            pending.latest = self.timeline.push(pending.latest.max(time), Step::Released(call));
        }
    }

    fn forget_leg(&mut self, call: CallId, flow: Flow, leg: &Leg) {
        self.legs.unindex(call, flow, leg);
        if let Some(exchange) = leg.exchange {
            remove_from(&mut self.exchanges, exchange, call);
        }
    }

    fn stop_awaiting(&mut self, call: CallId, twin: super::Twin) {
        remove_from(&mut self.awaited, twin, call);
    }
}

fn remove_from<K: Eq + std::hash::Hash>(
    lists: &mut ahash::HashMap<K, SmallVec<[CallId; 1]>>,
    key: K,
    call: CallId,
) {
    if let std::collections::hash_map::Entry::Occupied(mut list) = lists.entry(key) {
        list.get_mut().retain(|other| *other != call);
        if list.get().is_empty() {
            list.remove();
        }
    }
}
