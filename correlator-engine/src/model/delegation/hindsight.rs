//! What comes after a call can settle which errand it was for: spans, and the moment at which its sender hangs up.

use smallvec::SmallVec;

use super::{
    cancels::FORWARDING,
    candidates::Candidate,
    errand::{Errand, Owner, Tie},
};
use crate::{model::world::World, table::Handle, wire::Request};

/// How many errands above a call are looked at again when spans come.
const MAX_REFINED: usize = 32;

impl World {
    pub(super) fn refine_by_hang_up(&mut self, handle: Handle<Errand>) -> Option<()> {
        let errand = self.errands.all.at(handle)?;
        let owner = errand.owner.as_ref().filter(|owner| owner.errands.len() > 1)?;
        let is_being_cancelled = |it: &&Errand| {
            it.cancel
                .as_ref()
                .is_some_and(|cancel| errand.began < cancel.asked && self.now < cancel.asked + FORWARDING)
        };
        let cancelled: SmallVec<[_; 2]> =
            self.errands.of(owner).filter(is_being_cancelled).map(|it| it.handle).collect();
        let [only] = cancelled[..] else { return None };
        let tie = if owner.tie == Tie::Guess { Tie::Guess } else { Tie::HangUp };
        self.reassign(handle, Owner::only(only, tie));
        Some(())
    }

    fn reassign(&mut self, handle: Handle<Errand>, owner: Owner) {
        if let Some(errand) = self.errands.all.at_mut(handle) {
            (errand.owner, self.errands.has_news) = (Some(owner), true);
            self.errands.file(handle);
        }
    }

    /// Spans have come, which may settle whose the watched calls and the errands above them are.
    pub(in crate::model) fn refine_owners(&mut self) {
        for index in 0..self.errands.watched.len() {
            let handle = self.errands.watched[index];
            let Some((call, owner)) = self.calls.get(handle).zip(self.errands.owners.get(handle)) else {
                continue;
            };
            let mut above: SmallVec<[_; 8]> = owner.errands.iter().copied().collect();
            if let Some(refined) = self.refined(&call.request, owner) {
                self.errands.owners.insert(handle, refined);
                self.errands.has_news = true;
            }
            for _ in 0..MAX_REFINED {
                let Some(handle) = above.pop() else { break };
                let Some(Errand { request, owner: Some(owner), .. }) = self.errands.all.at(handle) else {
                    continue;
                };
                above.extend(owner.errands.iter().copied());
                self.refined(request, owner).into_iter().for_each(|refined| self.reassign(handle, refined));
            }
        }
    }

    fn refined(&self, request: &Request, owner: &Owner) -> Option<Owner> {
        let is_open = owner.tie > Tie::Ancestry
            && (owner.errands.len() > 1 || owner.rival.is_some() || owner.tie > Tie::Trace);
        let (parent, _) = request.carriers().next().filter(|_| is_open)?;
        self.forest.get(parent)?;
        let candidates: SmallVec<[_; 2]> = self.errands.of(owner).map(Candidate::of).collect();
        // A request that brought no context has the trace of the server's span for it.
        let by_root = || {
            let worker = candidates.first()?.errand?.worker_id()?;
            let served = self.request_with_trace(worker, parent.trace)?;
            candidates.iter().copied().find(|it| it.call == served && it.request.traces().next().is_none())
        };
        let only = self.by_ancestry(request, &candidates).or_else(by_root)?.errand?;
        Some(Owner::only(only.handle, Tie::Ancestry))
    }
}
