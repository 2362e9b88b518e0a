//! Every way that a call or a session ends, other than by a reply or a cancellation.

use std::time::Duration;

use super::{
    pending::{Key, Leg, Pending},
    scope::Scope,
    stitcher::Stitcher,
};
use crate::{
    model::{
        state::{call::Calls, session::SessionKey},
        step::Step,
    },
    table::{Handle, push_recent},
    wire::{
        BodyEnd, CallId, Direction, Exchange, Flow, HostPid, LATE_WRITE, Outcome, Reply, Role, Route,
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
        seen: &Sighting,
        exchange: &Exchange,
        status: u16,
        is_stream: bool,
        news: SessionNews,
    ) {
        let session = self.peers.http_session(exchange).map(SessionKey::Http);
        for handle in self.open.index.get(Key::Exchange(exchange.id)) {
            let Some(pending) = self.open.calls.get_mut(handle).filter(|pending| !pending.is_closed) else {
                continue;
            };
            pending.status = status;
            let step = match session {
                Some(session) if news == SessionNews::Assigned => {
                    Step::SessionAssigned(pending.call, session.into())
                }
                _ if is_stream && pending.request.role == Role::Fetch => Step::Released(pending.call),
                _ => continue,
            };
            pending.latest = self.timeline.push(pending.latest.max(seen.time), step);
        }
        if let (Some(session), SessionNews::Deleted | SessionNews::Refused) = (session, news) {
            self.end_http_session(exchange, seen.time);
            if news == SessionNews::Refused {
                self.timeline.push(seen.time, Step::SessionRefused(session, seen.flow));
            }
        }
    }

    pub(super) fn deserted(&mut self, calls: &mut Calls, seen: &Sighting, exchange: &Exchange) {
        for handle in self.open.index.get(Key::Exchange(exchange.id)) {
            if let Some(pending) = self.open.calls.get_mut(handle) {
                pending.excuse_duplicate(calls, seen, false);
                pending.is_in_doubt = true;
            }
        }
    }

    pub(super) fn exchange_end(
        &mut self,
        calls: &mut Calls,
        seen: &Sighting,
        exchange: &Exchange,
        ending: BodyEnd,
        ends_session: bool,
    ) {
        let (side, time) = (seen.flow.opposite(), seen.time);
        for handle in self.open.all(Key::Exchange(exchange.id)) {
            let Some(pending) = self.open.calls.get_mut(handle) else { continue };
            pending.excuse_duplicate(calls, seen, false);
            let in_session =
                matches!(pending.legs[side as usize], Some(Leg { scope: Scope::Session(..), .. }));
            let outcome = match pending.status {
                400.. => Some(Outcome::Error),
                // The reply is due on the session's own stream.
                _ if in_session && pending.is_legacy_sse => continue,
                // A client can resume the stream, and get the reply on another connection.
                _ if in_session => {
                    pending.is_in_doubt = true;
                    self.release(handle, side, time);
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
                self.close(handle, outcome, time, None);
            }
            self.release(handle, side, time);
            self.drop_leg(handle, side, time);
        }
        if ends_session {
            self.end_http_session(exchange, time);
        }
    }

    pub(super) fn hang_up(&mut self, seen: &Sighting) {
        if let Some(requests) = self.peers.partner(seen.channel) {
            let flow = seen.flow.opposite();
            self.set_deadlines(Key::Scope(Scope::Channel(requests), flow), flow, seen.time);
        }
        self.timeline.push(seen.time, Step::SessionEnded(self.peers.session(seen.channel, &Route::Lines)));
        self.peers.close(seen.channel);
    }

    pub(super) fn exited(&mut self, time: Time, pid: HostPid) {
        for flow in [Flow::Read, Flow::Write] {
            self.set_deadlines(Key::Process(pid, flow), flow, time);
        }
    }

    pub fn expire(&mut self, now: Time) {
        while let Some(first) = self.deadlines.first_entry().filter(|first| first.key().0 <= now) {
            let ((.., flow), (handle, cause)) = first.remove_entry();
            self.drop_leg(handle, flow, cause);
        }
        while self.early_replies.pop_front_if(|(early, ..)| early.time + LATE_WRITE < now).is_some() {}
    }

    pub fn finish(&mut self, now: Time) {
        self.expire(Time::END);
        while let Some(pending) = self.open.calls.oldest().and_then(|oldest| self.open.calls.remove(oldest)) {
            self.evict(pending, now);
        }
    }

    pub(super) fn close(
        &mut self,
        handle: Handle<Pending>,
        outcome: Outcome,
        at: Time,
        reply: Option<Box<Reply>>,
    ) {
        let Some(pending) = self.open.calls.get_mut(handle).filter(|pending| !pending.is_closed) else {
            return;
        };
        pending.is_closed = true;
        self.timeline.push(pending.latest.max(at), Step::Closed { call: pending.call, outcome, at, reply });
        let Some(twin) = pending.twin else { return };
        self.open.index.remove(&mut pending.twin_links);
        // A receiver is always seen to read a request before anyone is seen to get its reply.
        if twin.missing == Flow::Write || pending.replies == 0 {
            push_recent(self.ended.touch_or_default(twin), MAX_EQUAL_ENDED, (pending.call, pending.opened));
        }
    }

    /// With its last leg, a call that is still open ends too.
    pub(super) fn drop_leg(&mut self, handle: Handle<Pending>, flow: Flow, time: Time) {
        let Some(pending) = self.open.calls.get_mut(handle) else { return };
        let Some(leg) = pending.legs[flow as usize].take() else { return };
        let (id, outcome, is_last) =
            (pending.id, pending.outcome_so_far(), pending.legs.iter().all(Option::is_none));
        self.forget_leg(id, flow, leg);
        if is_last {
            self.close(handle, outcome, time, None);
            self.open.calls.discard(handle);
        }
    }

    pub(super) fn evict(&mut self, mut pending: Pending, at: Time) {
        self.open.index.remove(&mut pending.twin_links);
        for flow in [Flow::Read, Flow::Write] {
            if let Some(leg) = pending.legs[flow as usize].take() {
                self.forget_leg(pending.id, flow, leg);
            }
        }
        if !pending.is_closed {
            let step =
                Step::Closed { call: pending.call, outcome: pending.outcome_so_far(), at, reply: None };
            self.timeline.push(pending.latest.max(at), step);
        }
    }

    fn end_http_session(&mut self, exchange: &Exchange, time: Time) {
        let Some(session) = self.peers.http_session(exchange) else { return };
        self.timeline.push(time, Step::SessionEnded(SessionKey::Http(session)));
        for direction in [Direction::ToServer, Direction::ToClient] {
            for flow in [Flow::Read, Flow::Write] {
                self.set_deadlines(Key::Scope(Scope::Session(session, direction), flow), flow, time);
            }
        }
    }

    /// No reply can be expected for these legs now, so each is given up after a grace.
    fn set_deadlines(&mut self, legs: Key, flow: Flow, time: Time) {
        for handle in self.open.all_of(legs) {
            let Some(pending) = self.open.calls.get_mut(handle) else { continue };
            let deadline = time + if pending.was_seen_by(Flow::Read) { GRACE } else { UNREAD_GRACE };
            let Some(leg) = pending.legs[flow as usize].as_mut().filter(|leg| leg.deadline.is_none()) else {
                continue;
            };
            (leg.deadline, pending.is_in_doubt) = (Some(deadline), true);
            self.deadlines.insert((deadline, pending.id, flow), (handle, time));
            self.release(handle, flow, time);
        }
    }

    fn release(&mut self, handle: Handle<Pending>, side: Flow, time: Time) {
        if side == Flow::Read
            && let Some(pending) = self.open.calls.get_mut(handle).filter(|pending| !pending.is_closed)
        {
            pending.latest = self.timeline.push(pending.latest.max(time), Step::Released(pending.call));
        }
    }

    fn forget_leg(&mut self, call: CallId, flow: Flow, mut leg: Leg) {
        self.open.index.remove(&mut leg.links);
        if let Some(deadline) = leg.deadline {
            self.deadlines.remove(&(deadline, call, flow));
        }
    }
}
