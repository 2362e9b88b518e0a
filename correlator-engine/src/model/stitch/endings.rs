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
    table::Handle,
    wire::{
        BodyEnd, CallId, Digest, Direction, Exchange, Failure, Flow, HostPid, LATE_WRITE, Outcome, Protocol,
        Reply, Role, Route, SessionNews, Sighting, Time,
    },
};

/// A hang-up is a hint, so a reply may still come this long after it.
const GRACE: Duration = Duration::from_secs(1);
/// A process may write a request and exit long before the server has started and read it.
const UNREAD_GRACE: Duration = Duration::from_secs(30);
/// How long a reply with no session is awaited on another stream than its request's.
const ELSEWHERE: Duration = Duration::from_secs(600);
const ACCEPTED: u16 = 202;
const BAD_REQUEST: u16 = 400;

impl Stitcher {
    pub(super) fn response(
        &mut self,
        calls: &mut Calls,
        seen: &Sighting,
        exchange: &Exchange,
        status: u16,
        is_stream: bool,
        news: SessionNews,
    ) {
        let session = self.peers.http_session(exchange).map(SessionKey::Http);
        for handle in self.open.all(Key::Exchange(exchange.id)) {
            let Some(pending) = self.open.calls.get_mut(handle).filter(|pending| !pending.is_closed) else {
                continue;
            };
            pending.status = status;
            if let Some(call) = calls.get_mut(pending.call) {
                call.is_unfinished = status == ACCEPTED || (is_stream && pending.request.role == Role::Fetch);
                call.is_refused = status == BAD_REQUEST;
            }
            if status >= 300 {
                // A client acts on the head, and may send the request again before the body has come.
                pending.excuse_duplicate(calls, seen, false);
                pending.is_in_doubt = true;
                calls
                    .get_mut(pending.call)
                    .into_iter()
                    .for_each(|call| call.failure = Some(Failure::Http(status)));
            }
            if pending.is_redirected() {
                self.await_follow_up(handle, seen, exchange);
                continue;
            }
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
                (pending.is_in_doubt, pending.is_deserted) = (true, true);
            }
        }
    }

    pub(super) fn exchange_end(
        &mut self,
        calls: &mut Calls,
        seen: &Sighting,
        exchange: &Exchange,
        ending: BodyEnd,
        last_event: Option<Digest>,
    ) {
        let (side, time) = (seen.flow.opposite(), seen.time);
        for handle in self.open.all(Key::Exchange(exchange.id)) {
            let Some(pending) = self.open.calls.get_mut(handle) else { continue };
            pending.excuse_duplicate(calls, seen, false);
            let in_session =
                matches!(pending.legs[side as usize], Some(Leg { scope: Scope::Session(..), .. }));
            let request = &pending.request;
            let is_due_elsewhere = request.protocol == Protocol::Mcp
                && !request.is_stateless
                && !pending.is_closed
                && (last_event.is_some() || pending.status == ACCEPTED);
            match pending.status {
                _ if pending.is_redirected() => continue,
                400.. => self.close(handle, Outcome::Error, time, None),
                // The reply is due on the session's own stream.
                _ if in_session && pending.is_legacy_sse => continue,
                // A client can resume the stream, and get the reply on another connection.
                _ if in_session || is_due_elsewhere => {
                    pending.is_in_doubt = true;
                    pending.legs[side as usize].iter_mut().for_each(|leg| leg.last_event = last_event);
                    if !in_session {
                        self.give_up_after(ELSEWHERE, handle, side, time);
                    }
                    self.release(handle, side, time);
                    continue;
                }
                _ => {
                    if let Some(outcome) = outcome_of_exchange(pending, side, ending) {
                        self.close(handle, outcome, time, None);
                    }
                }
            }
            self.release(handle, side, time);
            self.drop_leg(handle, side, time);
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
        (pending.is_closed, pending.has_failed) = (true, outcome == Outcome::Error);
        let is_logged = outcome == Outcome::Unanswered && self.peers.known(pending.channel).is_log();
        let step = Step::Closed { call: pending.call, outcome, at, reply, is_logged };
        pending.latest = self.timeline.push(pending.latest.max(at), step);
        if pending.twin.is_some() {
            self.keep_for_twin(handle, at);
        }
    }

    /// With its last leg, a call that is still open ends too.
    pub(super) fn drop_leg(&mut self, handle: Handle<Pending>, flow: Flow, time: Time) {
        let Some(pending) = self.open.calls.get_mut(handle) else { return };
        let Some(leg) = pending.legs[flow as usize].take() else { return };
        let (id, outcome, is_last) =
            (pending.id, pending.outcome_so_far(), pending.legs.iter().all(Option::is_none));
        let is_failure_read =
            flow == Flow::Write && pending.has_failed && matches!(leg.scope, Scope::Session(..));
        if is_failure_read {
            self.timeline.push(pending.latest.max(time), Step::FailureRead(pending.call));
        }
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
            let (outcome, is_logged) = (pending.outcome_so_far(), self.peers.known(pending.channel).is_log());
            let step = Step::Closed { call: pending.call, outcome, at, reply: None, is_logged };
            self.timeline.push(pending.latest.max(at), step);
        }
    }

    pub(super) fn end_http_session(&mut self, exchange: &Exchange, time: Time) {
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
            let grace = if pending.was_seen_by(Flow::Read) { GRACE } else { UNREAD_GRACE };
            pending.is_in_doubt = true;
            if self.give_up_after(grace, handle, flow, time) {
                self.release(handle, flow, time);
            }
        }
    }

    /// Returns whether that is sooner than the leg would have been given up.
    pub(super) fn give_up_after(
        &mut self,
        grace: Duration,
        handle: Handle<Pending>,
        flow: Flow,
        time: Time,
    ) -> bool {
        let (deadline, Some(Pending { id, legs, .. })) = (time + grace, self.open.calls.get_mut(handle))
        else {
            return false;
        };
        let Some(leg) =
            legs[flow as usize].as_mut().filter(|leg| leg.deadline.is_none_or(|it| deadline < it))
        else {
            return false;
        };
        let earlier = leg.deadline.replace(deadline).and_then(|it| self.deadlines.remove(&(it, *id, flow)));
        self.deadlines.insert((deadline, *id, flow), earlier.unwrap_or((handle, time)));
        true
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

/// What the end of its response says of a call that no reply has ended, if anything.
fn outcome_of_exchange(pending: &Pending, side: Flow, ending: BodyEnd) -> Option<Outcome> {
    let is_streaming =
        (pending.replies > 0 || (pending.request.streams && pending.status != 0)) && !pending.is_complete;
    // A client knows better than its server which of them broke off.
    let is_left_to_client =
        side == Flow::Read && !pending.is_deserted && pending.legs[Flow::Write as usize].is_some();
    match ending {
        BodyEnd::Whole if pending.replies > 0 || pending.is_plain || pending.request.id.is_none() => {
            Some(Outcome::Ok)
        }
        _ if is_left_to_client => None,
        BodyEnd::Cut if is_streaming || pending.request.is_stateless => Some(Outcome::Cancelled),
        BodyEnd::Broken if is_streaming => Some(Outcome::Error),
        _ => None,
    }
}
