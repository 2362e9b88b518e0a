//! Cancels are asked for and answered, and take effect.

use super::errand::{Answer, Cancel, Errand, Key};
use crate::{
    model::{state::call::Call, world::World},
    table::Handle,
    wire::{CallId, Outcome, Protocol, TaskState},
};

impl World {
    /// A call that names a task has been sent.
    pub(in crate::model) fn note_cancel_request(&mut self, call: Handle<Call>) {
        let Some(call) = self.calls.get(call).filter(|call| call.request.cancels_task()) else { return };
        let task = call.task.and_then(|key| self.tasks.get(key)).filter(|task| !task.state.is_terminal());
        let request = Some((call.id, call.request.clone()));
        let cancel = Cancel { asked: call.began, request, answer: None, effective: None };
        for handle in self.errands_of(task) {
            let Some(errand) = self.errands.all.at_mut(handle) else { continue };
            if errand.cancel.as_ref().is_none_or(|it| it.is_refused()) {
                errand.cancel = Some(cancel.clone().into());
                self.spread_threat(handle);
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
                    cancel.answer = Some((self.now, answer));
                    self.spread_threat(errand);
                }
            }
        }
    }

    pub(in crate::model) fn note_late_reply(&mut self, call: CallId, outcome: Outcome) {
        if let Some(Errand { handle, cancel: Some(cancel), .. }) = self.errands.all.get_mut(&call) {
            let answer = if outcome == Outcome::Ok { Answer::Success } else { Answer::Error };
            cancel.answer.get_or_insert((self.now, answer));
            self.errands.news.push(*handle);
        }
    }

    pub(super) fn take_effect(&mut self, handle: Handle<Errand>) {
        let Some(errand) = self.errands.all.at_mut(handle) else { return };
        errand.cancel.take_if(|cancel| cancel.is_refused());
        let unasked = || Cancel { asked: self.now, request: None, answer: None, effective: None }.into();
        let cancel = errand.cancel.get_or_insert_with(unasked);
        if cancel.effective.is_some() {
            return;
        }
        cancel.effective = Some(self.now);
        self.spread_threat(handle);
        self.await_forwarding(handle);
    }

    /// An errand's cancel has changed, and with it whether all that may be below it is threatened.
    fn spread_threat(&mut self, top: Handle<Errand>) {
        let errands = &mut self.errands;
        errands.has_threats = true;
        errands.news.push(top);
        let mut next = vec![top];
        while let Some(errand) = next.pop().and_then(|handle| errands.all.at(handle)) {
            let own = errand.cancel.iter().filter(|cancel| !cancel.is_refused()).map(|cancel| cancel.asked);
            let above = errand.owner.as_ref().and_then(|owner| errands.threat_to(owner));
            let (handle, threatened) = (errand.handle, own.chain(above).min());
            if let Some(errand) = errands.all.at_mut(handle).filter(|it| it.threatened != threatened) {
                errand.threatened = threatened;
                errands.file(handle);
                next.extend(errands.index.get(Key::Owner(handle)));
            }
        }
    }
}
