//! A stream of events that a client resumes with `Last-Event-ID`, on which the server says things again.

use super::{
    pending::{Key, Pending},
    scope::Scope,
    stitcher::Stitcher,
};
use crate::{
    model::state::call::Calls,
    table::{Handle, only},
    wire::{Exchange, Flow, Request, Route, Sighting},
};

impl Stitcher {
    /// The server's open request that this one is, delivered again.
    pub(super) fn redelivered(
        &self,
        route: &Route,
        scope: Scope,
        id: u64,
        request: &Request,
    ) -> Option<Handle<Pending>> {
        let Route::Http(Exchange { resumes: Some(_), .. }) = route else { return None };
        let mut open = [Flow::Write, Flow::Read]
            .into_iter()
            .filter_map(|flow| self.open.first(Key::Id(scope, flow, id)));
        open.find(|&call| {
            self.open.calls.get(call).is_some_and(|it| !it.is_plain && request.repeats(&it.request))
        })
    }

    /// The call whose reply this is, with no session to find it in. Many clients may have the same id open.
    pub(super) fn resumed(
        &self,
        calls: &Calls,
        seen: &Sighting,
        exchange: &Exchange,
        id: u64,
    ) -> Option<Handle<Pending>> {
        let after = exchange.resumes?;
        let candidates = || {
            self.open.search(seen.pid, seen.flow.opposite(), id).filter(|(pending, leg)| {
                matches!(leg.scope, Scope::Exchange(_))
                    && calls.get(pending.call).is_some_and(|call| call.server == exchange.server.endpoint)
            })
        };
        let (pending, _) =
            candidates().find(|(_, leg)| leg.last_event == Some(after)).or_else(|| only(candidates()))?;
        Some(pending.handle)
    }
}
