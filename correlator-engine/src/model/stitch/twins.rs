//! Knowing one request from both of its ends.

use std::hash::BuildHasher;

use super::{
    pending::{Ended, Key, Pending, Twin},
    stitcher::Stitcher,
};
use crate::{
    table::{Handle, push_recent},
    wire::{Exchange, Flow, Request, Route, Sighting, Time},
};

const MAX_EQUAL_ENDED: usize = 64;
/// How many equal requests on other connections are looked at.
const MAX_EQUAL_OPEN: usize = 16;

impl Stitcher {
    /// What the other end has filed this request under, if it has seen it.
    pub(super) fn twin(&self, seen: &Sighting, route: &Route, request: &Request) -> Twin {
        let body = (&request.method, &request.id, &request.tool, request.content, &request.message_id);
        let fingerprint = match route {
            // One end may know headers that the other does not.
            Route::Http(Exchange { stream: Some(stream), .. }) => self.hasher.hash_one((stream, body)),
            _ => {
                let contexts =
                    [&request.meta, &request.header].map(|it| it.as_ref().map(|it| it.traceparent_key()));
                self.hasher.hash_one((body, contexts, request.spelling))
            }
        };
        Twin { channel: (!seen.is_untied).then_some(seen.channel), fingerprint, missing: seen.flow }
    }

    pub(super) fn await_twin(&mut self, handle: Handle<Pending>, own: Twin, seen: &Sighting) {
        let Some(pending) = self.open.calls.get_mut(handle) else { return };
        let twin = *pending.twin.insert(Twin { missing: seen.flow.opposite(), ..own });
        let mut file =
            |twin| self.open.index.insert(Key::Twin(twin), pending.id.0, handle, &mut pending.twin_links);
        file(twin);
        // The other end may not know its socket.
        if seen.tls && !seen.is_untied {
            file(Twin { channel: None, ..twin });
        }
    }

    pub(super) fn open_twin(&self, twin: Twin, seen: &Sighting) -> Option<Handle<Pending>> {
        let is_untied = |&call: &_| {
            self.open.calls.get(call).and_then(|it| it.twin).is_some_and(|it| it.channel.is_none())
        };
        self.open.first(Key::Twin(twin)).or_else(|| {
            let anywhere = seen.tls.then_some(Key::Twin(Twin { channel: None, ..twin }))?;
            self.open.index.get(anywhere).take(MAX_EQUAL_OPEN).find(is_untied)
        })
    }

    /// Keeps a call that has ended for the end that has yet to see it.
    pub(super) fn keep_for_twin(&mut self, handle: Handle<Pending>, at: Time) {
        let Some(pending) = self.open.calls.get_mut(handle) else { return };
        let Some(twin) = pending.twin else { return };
        self.open.index.remove(&mut pending.twin_links);
        let begun_by = match twin.missing {
            // An HTTP server can answer once it has the head.
            Flow::Read if pending.status != 0 => at,
            // Any other is seen to read all of a request before anyone is seen to get its reply.
            Flow::Read if pending.replies != 0 => return,
            _ => Time::END,
        };
        let ended = Ended { call: pending.call, opened: pending.opened, begun_by };
        push_recent(self.ended.touch_or_default(twin), MAX_EQUAL_ENDED, ended);
    }

    pub(super) fn take_ended_twin(&mut self, twin: &Twin, seen: &Sighting) -> Option<Ended> {
        let mut calls = self.ended.remove(twin)?;
        calls.retain(|call| seen.began <= call.begun_by);
        let oldest = (!calls.is_empty()).then(|| calls.remove(0));
        if !calls.is_empty() {
            self.ended.insert(*twin, calls);
        }
        oldest
    }
}
