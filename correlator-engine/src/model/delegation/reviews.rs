//! What a cancel concerns comes up for judgement again: when more is known, and when nothing more has come in time.

use super::errand::{Due, Errand, FORWARDING, Key, Owner, SETTLING};
use crate::{
    model::{
        change::{Change, Judge},
        state::{call::Call, process::ProcessId},
        world::World,
    },
    table::Handle,
    wire::{CallId, Time},
};

const MAX_WATCHED: usize = 256;
/// Of one errand.
const MAX_LATE_CALLS: usize = 64;
const MAX_DUE: usize = 16_384;

impl World {
    /// A call has been sent that may be for a threatened errand.
    pub(super) fn watch(&mut self, call: Handle<Call>, id: CallId, owner: &Owner) {
        if self.errands.watched.len() == MAX_WATCHED {
            // Writes matter most.
            let is_minor = |&call: &_| self.calls.get(call).is_none_or(|it| !it.request.writes_memory());
            self.errands.watched.remove(self.errands.watched.iter().position(is_minor).unwrap_or(0));
            self.errands.unwatched.add(1);
        }
        self.errands.watched.push_back(call);
        for &errand in &owner.errands {
            if let Some(errand) = self.errands.all.at_mut(errand) {
                if errand.late_calls.len() >= MAX_LATE_CALLS {
                    errand.late_calls.remove(0);
                }
                errand.late_calls.push(call);
            }
        }
        for wait in [FORWARDING, SETTLING] {
            self.show_at(self.now + wait, id, Due::Call(call));
        }
    }

    /// The errand has been cancelled, and the nearest tasks below it should be told.
    pub(super) fn await_forwarding(&mut self, cancelled: Handle<Errand>) {
        let below = self.below(vec![cancelled], |errand| errand.handle == cancelled || !errand.is_task());
        let left = below.iter().filter(|it| it.is_task() && it.finished.is_none() && it.cancel.is_none());
        for (call, task) in left.map(|it| (it.call, it.handle)).collect::<Vec<_>>() {
            self.show_at(self.now + SETTLING, call, Due::Abandoned(task));
        }
    }

    /// These errands and all that may be below them, as far as `goes_through` allows. Each comes once.
    fn below(&self, mut next: Vec<Handle<Errand>>, goes_through: impl Fn(&Errand) -> bool) -> Vec<&Errand> {
        let (mut all, mut seen) = (Vec::new(), ahash::HashSet::default());
        while let Some(handle) = next.pop() {
            if let Some(errand) = self.errands.all.at(handle).filter(|_| seen.insert(handle)) {
                all.push(errand);
                next.extend(self.errands.index.get(Key::Owner(handle)).filter(|_| goes_through(errand)));
            }
        }
        all
    }

    fn show_at(&mut self, time: Time, call: CallId, due: Due) {
        if self.errands.due.len() == MAX_DUE {
            self.errands.due.pop_first();
            self.errands.unwatched.add(1);
        }
        self.errands.due.insert((time, call), due);
    }

    /// Shows the rules the late calls below the errands of which something new is known.
    #[inline]
    pub(in crate::model) fn show_cancels(&mut self, judge: &mut impl Judge) {
        if self.errands.news.is_empty() {
            return;
        }
        let news = std::mem::take(&mut self.errands.news);
        let late = self.below(news, |_| true).into_iter().flat_map(|errand| &errand.late_calls);
        let mut calls: Vec<_> = late.filter_map(|&call| self.calls.get(call)).collect();
        calls.sort_by_key(|call| call.id);
        calls.dedup_by_key(|call| call.id);
        calls.into_iter().for_each(|call| judge.judge(self, Change::Late { call, is_settled: false }));
    }

    /// Time moves on to it, as far as `latest`. If that is too soon, observation is ending.
    pub(in crate::model) fn show_next_due(&mut self, latest: Time, judge: &mut impl Judge) {
        if let Some(((time, _), due)) = self.errands.due.pop_first() {
            self.now = self.now.max(time.min(latest));
            self.show(due, latest < time, judge);
        }
    }

    /// A worker that exits answers nothing more.
    pub(in crate::model) fn settle_in(&mut self, process: ProcessId, judge: &mut impl Judge) {
        if self.errands.listed(Key::Threatened(process)).next().is_none() {
            return;
        }
        let is_its = |due: &Due| match *due {
            Due::Call(call) => self.calls.get(call).is_some_and(|call| call.sender == Some(process)),
            Due::Abandoned(errand) => {
                self.errands.all.at(errand).is_some_and(|it| it.worker_id() == Some(process))
            }
        };
        let its: Vec<_> = self.errands.due.extract_if(.., |_, due| is_its(due)).collect();
        its.into_iter().for_each(|(_, due)| self.show(due, true, judge));
    }

    fn show(&self, due: Due, is_last: bool, judge: &mut impl Judge) {
        let change = match due {
            Due::Call(call) => (self.calls.get(call))
                .map(|call| Change::Late { call, is_settled: is_last || call.opened + SETTLING <= self.now }),
            Due::Abandoned(errand) => self.errands.all.at(errand).map(Change::Abandoned),
        };
        change.into_iter().for_each(|change| judge.judge(self, change));
    }
}
