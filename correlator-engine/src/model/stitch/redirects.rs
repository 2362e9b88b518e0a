//! A request that is redirected, and sent again, is one call.

use std::{hash::BuildHasher, time::Duration};

use super::{
    pending::{Key, Pending},
    stitcher::Stitcher,
};
use crate::{
    model::{
        state::call::{Call, Calls},
        step::Step,
    },
    table::Handle,
    wire::{Exchange, Flow, Request, Route, Sighting},
};

/// How long a client may take to connect to the new place.
const FOLLOWING: Duration = Duration::from_secs(3);

impl Stitcher {
    /// One end has seen the redirect. If nothing follows, the call has failed.
    pub(super) fn await_follow_up(&mut self, handle: Handle<Pending>, seen: &Sighting, exchange: &Exchange) {
        let side = seen.flow.opposite();
        let Some(key) = self.open.calls.get(handle).map(|it| self.redirect_key(&it.request, exchange)) else {
            return;
        };
        if let Some(Pending { id, legs, .. }) = self.open.calls.get_mut(handle)
            && let Some(leg) = &mut legs[side as usize]
        {
            self.open.index.insert(key, id.0, handle, &mut leg.links);
            self.has_met_redirect = true;
        }
        self.give_up_after(FOLLOWING, handle, side, seen.time);
    }

    /// The call that this request goes on with, if it follows a redirect.
    pub(super) fn follow_redirect(
        &mut self,
        calls: &mut Calls,
        seen: &Sighting,
        route: &Route,
        request: &Request,
    ) -> Option<Handle<Call>> {
        let (Route::Http(exchange), true) = (route, self.has_met_redirect) else { return None };
        let is_own = |pending: &&mut Pending| {
            let sender = pending.legs[Flow::Write as usize].as_ref().filter(|_| seen.flow == Flow::Write);
            !pending.is_closed && sender.is_none_or(|sender| sender.pid == seen.pid)
        };
        let alike = self.open.all(self.redirect_key(request, exchange));
        let handle = alike.into_iter().find(|&it| self.open.calls.get_mut(it).filter(is_own).is_some())?;
        let pending = self.open.calls.get_mut(handle)?;
        let call = calls.get_mut(pending.call)?;
        (pending.is_closed, call.failure) = (true, None);
        if call.address() != exchange.server.address {
            call.address = exchange.server.address.map(Box::new);
            self.timeline.push(pending.latest.max(seen.time), Step::Redirected(call.handle));
        }
        if !pending.is_legacy_sse {
            self.peers.note_redirect(call.server, exchange.server.endpoint);
        }
        self.keep_for_twin(handle, seen.time);
        self.drop_leg(handle, Flow::Read, seen.time);
        self.drop_leg(handle, Flow::Write, seen.time);
        Some(call.handle)
    }

    /// The header's context is left out, since an instrumented client makes a span for each attempt.
    fn redirect_key(&self, request: &Request, exchange: &Exchange) -> Key {
        let Request { method, id, tool, content, message_id, task_id, meta, .. } = request;
        let parent = meta.as_ref().map(|meta| meta.parent);
        Key::Redirected(self.hasher.hash_one((
            method,
            id,
            tool,
            content,
            message_id,
            task_id,
            parent,
            exchange.session,
        )))
    }
}
