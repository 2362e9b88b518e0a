//! A request under an id that seems to be in use. Its earlier use may have been answered unseen, or given up.

use super::{
    peers::Class,
    pending::{Key, Pending},
    scope::Scope,
    stitcher::Stitcher,
};
use crate::{
    model::state::call::{Calls, QUICKEST_TIMEOUT},
    table::Handle,
    wire::{Exchange, Flow, Outcome, Reply, Sighting, Time},
};

impl Stitcher {
    pub(super) fn open_under_same_id(
        &mut self,
        scope: Scope,
        flow: Flow,
        id: u64,
        class: Class,
    ) -> Option<Handle<Pending>> {
        // Until a reply shows otherwise, a channel may be a log of requests, or its replies unread.
        if !class.is_paired && !matches!(scope, Scope::Session(..)) {
            return None;
        }
        let latest = self.open.index.get_reversed(Key::Id(scope, flow, id)).next()?;
        let latest = self.open.calls.get_mut(latest)?;
        if let Scope::Channel(channel) = scope {
            latest.is_in_doubt |= latest.opened <= self.peers.known(channel).last_stray;
        }
        (!latest.is_closed && !latest.is_in_doubt).then_some(latest.handle)
    }

    /// A reply that names no open request may be that of any.
    pub(super) fn note_stray(&mut self, calls: &mut Calls, seen: &Sighting, reply: &Reply) {
        let Some(requests) = self.peers.paired(seen.channel) else { return };
        // On a relayed way, the stretches end together, and only the client's own sighting is still awaited.
        if self
            .peers
            .known(requests)
            .origin
            .is_some_and(|origin| origin != requests || seen.flow == Flow::Write)
        {
            return;
        }
        self.peers.learn(requests, |known| known.last_stray = seen.time);
        if reply.id.is_none()
            && reply.outcome == Outcome::Error
            && let Some(only) = self.open.only_of(Key::Scope(Scope::Channel(requests), seen.flow.opposite()))
            && let Some(pending) = self.open.calls.get_mut(only)
        {
            pending.is_refused = true;
            calls.get_mut(pending.call).into_iter().for_each(|call| call.failure = reply.failure);
        }
    }

    /// Over HTTP, it may be that of the requests of its exchange.
    pub(super) fn note_stray_in(&mut self, exchange: &Exchange) {
        for handle in self.open.index.get(Key::Exchange(exchange.id)) {
            self.open.calls.get_mut(handle).into_iter().for_each(|pending| pending.is_in_doubt = true);
        }
    }

    /// The call that a reply is for, given the oldest with its id. One in doubt makes way for a later one, or else
    /// each reply from then on would go to the call before its own.
    pub(super) fn skip_doubtful(&mut self, mut oldest: Handle<Pending>, flow: Flow) -> Handle<Pending> {
        while let Some((next, replaced)) = self.successor_if_doubtful(oldest, flow) {
            self.drop_leg(oldest, flow, replaced);
            oldest = next;
        }
        oldest
    }

    fn successor_if_doubtful(&self, call: Handle<Pending>, flow: Flow) -> Option<(Handle<Pending>, Time)> {
        let (pending, leg) = self.open.leg(call, flow).filter(|(pending, _)| pending.is_in_doubt)?;
        let key = Key::Id(leg.scope, flow, self.id_key(pending.request.id.as_ref()));
        let next = self.open.index.get(key).nth(1).filter(|&next| next != call)?;
        Some((next, self.open.calls.get(next)?.opened))
    }

    /// A call is being answered whose id has been used again.
    pub(super) fn answer_duplicated(&mut self, calls: &mut Calls, handle: Handle<Pending>, flow: Flow) {
        let Some((pending, leg)) = self.open.leg(handle, flow) else { return };
        let Some(later) = pending.duplicated_by.and_then(|(later, _)| calls.get_mut(later)) else { return };
        later.duplicates_answered = true;
        // If this call had been given up, the reply is really the latest one's.
        let key = Key::Id(leg.scope, flow, self.id_key(pending.request.id.as_ref()));
        let latest = self.open.index.get_reversed(key).next();
        if pending.opened + QUICKEST_TIMEOUT <= later.opened
            && let Some(latest) = latest.and_then(|latest| self.open.calls.get_mut(latest))
        {
            latest.is_in_doubt = true;
        }
    }
}
