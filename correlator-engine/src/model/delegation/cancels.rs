//! Cancels are asked for and answered, and what they concern comes up for judgement: at once, when more is known, and
//! when nothing more has come in time.

use std::time::Duration;

use smallvec::SmallVec;

use super::errand::{Answer, Cancel, Due, Errand, Key};
use crate::{
    model::{
        change::{Change, Judge},
        state::{call::Call, process::ProcessId},
        world::World,
    },
    table::Handle,
    wire::{CallId, Outcome, Protocol, TaskState, Time},
};

/// How long an agent may take to pass a cancel on.
pub const FORWARDING: Duration = Duration::from_secs(1);
/// What has not come after this long is taken not to come: the answer to a cancelled call, or the report of a cancel.
pub const SETTLING: Duration = Duration::from_secs(10);
const MAX_WATCHED: usize = 256;
const MAX_DUE: usize = 16_384;

impl World {
    /// A call that names a task has been sent.
    pub(in crate::model) fn note_cancel_request(&mut self, call: Handle<Call>) {
        let Some(call) = self.calls.get(call).filter(|call| call.request.cancels_task()) else { return };
        let task = call.task.and_then(|key| self.tasks.get(key)).filter(|task| !task.state.is_terminal());
        let request = Some((call.id, call.request.clone()));
        let cancel = Cancel { asked: call.began, request, answer: None, effective: None };
        for handle in self.errands_of(task) {
            let Some(errand) = self.errands.all.at_mut(handle) else { continue };
            if errand.cancel.as_ref().is_none_or(|it| it.answer.is_some_and(|(_, it)| it == Answer::Error)) {
                errand.cancel = Some(cancel.clone().into());
                self.threaten(handle, cancel.asked);
            }
        }
    }

    /// A call is about to be closed. It may be a cancel, or have been cancelled itself.
    #[inline]
    pub(in crate::model) fn note_cancel(&mut self, handle: Handle<Call>, outcome: Outcome) {
        let Some(call) = self.calls.open(handle) else { return };
        // To drop the stream of a task does not cancel it.
        if outcome == Outcome::Cancelled && call.is_operation() && call.protocol == Protocol::Mcp {
            self.enter_errand(handle).into_iter().for_each(|errand| self.take_effect(errand));
        } else if call.task.is_some() && call.request.cancels_task() {
            let (id, task) = (call.id, call.task.and_then(|key| self.tasks.get(key)));
            let is_too_late =
                task.is_some_and(|it| it.state.is_terminal() && it.state != TaskState::Cancelled);
            let answer = if outcome == Outcome::Ok && !is_too_late { Answer::Success } else { Answer::Error };
            for errand in self.errands_of(task) {
                let cancel = self.errands.all.at_mut(errand).and_then(|errand| errand.cancel.as_mut());
                if let Some(cancel) = cancel.filter(|it| it.request.as_ref().is_some_and(|it| it.0 == id)) {
                    (cancel.answer, self.errands.has_news) = (Some((self.now, answer)), true);
                }
            }
        }
    }

    pub(in crate::model) fn note_late_reply(&mut self, call: CallId, outcome: Outcome) {
        if let Some(cancel) = self.errands.all.get_mut(&call).and_then(|errand| errand.cancel.as_mut()) {
            let answer = if outcome == Outcome::Ok { Answer::Success } else { Answer::Error };
            cancel.answer.get_or_insert((self.now, answer));
            self.errands.has_news = true;
        }
    }

    pub(super) fn take_effect(&mut self, handle: Handle<Errand>) {
        let Some(errand) = self.errands.all.at_mut(handle) else { return };
        let unasked = || Cancel { asked: self.now, request: None, answer: None, effective: None }.into();
        let cancel = errand.cancel.get_or_insert_with(unasked);
        if cancel.effective.is_some() {
            return;
        }
        cancel.effective = Some(self.now);
        let asked = cancel.asked;
        self.threaten(handle, asked);
        let children = self.errands.listed(Key::Owner(handle));
        let left = children.filter(|it| it.is_task() && it.finished.is_none() && it.cancel.is_none());
        for (call, child) in left.map(|it| (it.call, it.handle)).collect::<SmallVec<[_; 2]>>() {
            self.show_at(self.now + SETTLING, call, Due::Abandoned(child));
        }
    }

    /// Marks an errand, and all that may be below it.
    fn threaten(&mut self, top: Handle<Errand>, time: Time) {
        (self.errands.has_threats, self.errands.has_news) = (true, true);
        let mut next = vec![top];
        while let Some(handle) = next.pop() {
            if let Some(errand) = self.errands.all.at_mut(handle).filter(|it| it.threatened.is_none()) {
                errand.threatened = Some(time);
                self.errands.file(handle);
                next.extend(self.errands.index.get(Key::Owner(handle)));
            }
        }
    }

    /// A call has been sent that may be for a threatened errand.
    pub(super) fn watch(&mut self, call: Handle<Call>, id: CallId) {
        if self.errands.watched.len() == MAX_WATCHED {
            // Writes matter most.
            let is_minor = |&call: &_| self.calls.get(call).is_none_or(|it| !it.request.writes_memory());
            self.errands.watched.remove(self.errands.watched.iter().position(is_minor).unwrap_or(0));
            self.errands.unwatched.add(1);
        }
        self.errands.watched.push_back(call);
        for wait in [FORWARDING, SETTLING] {
            self.show_at(self.now + wait, id, Due::Call(call));
        }
    }

    fn show_at(&mut self, time: Time, call: CallId, due: Due) {
        if self.errands.due.len() == MAX_DUE {
            self.errands.due.pop_first();
            self.errands.unwatched.add(1);
        }
        self.errands.due.insert((time, call), due);
    }

    /// Shows the rules the watched calls, if something new is known of a cancel or an owner.
    #[inline]
    pub(in crate::model) fn show_cancels(&mut self, judge: &mut impl Judge) {
        if std::mem::take(&mut self.errands.has_news) {
            self.errands.watched.retain(|&call| self.calls.get(call).is_some());
            for call in self.errands.watched.iter().filter_map(|&call| self.calls.get(call)) {
                judge.judge(self, Change::Late { call, is_settled: false });
            }
        }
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
