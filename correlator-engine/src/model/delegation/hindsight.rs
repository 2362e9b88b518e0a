//! What comes after a call can settle which errand it was for: spans, and the moment at which its sender hangs up.

use std::time::Duration;

use smallvec::SmallVec;

use super::{
    candidates::Candidate,
    errand::{Errand, Owner, Tie},
};
use crate::{model::world::World, table::Handle, wire::Request};

/// An agent drops a cancelled task's connections within this time of reporting the cancel.
const AT_ONCE: Duration = Duration::from_millis(250);
/// How many errands above a call are looked at again when spans come.
const MAX_REFINED: usize = 32;

impl World {
    pub(super) fn note_hang_up(&mut self, handle: Handle<Errand>) -> Option<()> {
        let errand = self.errands.all.at(handle)?;
        let is_being_cancelled = |it: &&Errand| {
            it.cancel.as_ref().is_some_and(|cancel| {
                let is_fresh = cancel.effective.map_or(!cancel.is_refused(), |it| self.now < it + AT_ONCE);
                errand.began < cancel.asked && is_fresh
            })
        };
        let cancelled = self.errands.of(errand.owner.as_ref()?).filter(is_being_cancelled);
        // Of several cancels in quick succession, it follows the last.
        let latest = cancelled.max_by_key(|it| it.cancel.as_ref().map(|cancel| cancel.asked))?.handle;
        self.errands.all.at_mut(handle)?.hung_up_for = Some(latest);
        self.errands.news.push(handle);
        Some(())
    }

    fn reassign(&mut self, handle: Handle<Errand>, owner: Owner) {
        if let Some(errand) = self.errands.all.at_mut(handle) {
            errand.owner = Some(owner);
            self.errands.news.push(handle);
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
                self.errands.news.extend(&refined.errands);
                self.errands.owners.insert(handle, refined);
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
        let only = self.by_ancestry(request, &candidates, owner.rival.is_some()).or_else(by_root)?.errand?;
        Some(Owner::only(only.handle, Tie::Ancestry))
    }
}
