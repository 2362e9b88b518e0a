//! A server that has forgotten a session should answer 404. Many answer 400 or a JSON-RPC error, as for any bad call.

use crate::{
    model::{
        change::{Change, Judge},
        state::{
            call::Call,
            session::{Refusal, SessionKey},
        },
        world::World,
    },
    table::Handle,
    wire::{Direction, Failure, Outcome},
};

impl World {
    /// The call is about to be closed.
    #[inline]
    pub(super) fn note_reception(&mut self, handle: Handle<Call>, outcome: Outcome, judge: &mut impl Judge) {
        let has_session_id = |call: &&Call| {
            matches!(call.session_key, SessionKey::Http(_)) && call.direction == Direction::ToServer
        };
        let Some(call) = self.calls.open(handle).filter(has_session_id) else { return };
        let Some((key, session)) = call.session.zip(self.session(call)) else { return };
        if outcome == Outcome::Ok || call.failure == Some(Failure::Tool) {
            let is_readmitted = session.refusal.as_ref().is_some_and(|refusal| refusal.sent < call.began);
            if is_readmitted {
                judge.judge(self, Change::Readmitted(session));
            }
            if let Some(session) = self.sessions.get_mut(key) {
                session.refusal.take_if(|_| is_readmitted);
                session.server = call.receiver;
            }
            return;
        }
        // A server that forks for each connection has a new process every time.
        let has_restarted = session.server.is_some_and(|server| self.processes.get(server).is_none())
            && session.refusal.as_ref().is_none_or(|refusal| refusal.by == call.receiver);
        let is_refusal =
            call.is_refused || (has_restarted && matches!(call.failure, Some(Failure::JsonRpc(_))));
        if outcome == Outcome::Error && is_refusal {
            judge.judge(self, Change::Refused(call));
            let (failure, request) = (call.failure, call.request.clone());
            let refusal =
                Refusal { call: call.id, request, failure, by: call.receiver, sent: self.now, read: None };
            self.sessions
                .get_mut(key)
                .into_iter()
                .for_each(|it| _ = it.refusal.get_or_insert(refusal.clone().into()));
        }
    }

    pub(super) fn note_failure_read(&mut self, call: Handle<Call>) {
        let Some(call) = self.calls.get(call) else { return };
        let refusal = call.session.and_then(|session| self.sessions.get_mut(session)?.refusal.as_mut());
        if let Some(refusal) = refusal.filter(|refusal| refusal.call == call.id) {
            refusal.read.get_or_insert(self.now);
        }
    }
}
