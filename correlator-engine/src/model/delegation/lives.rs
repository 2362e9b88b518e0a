//! Errands begin, are waited for, and end.
//!
//! A message is an errand from the start. Any other operation becomes one only when something is sent for it, or when
//! it is cancelled, so that a plain tool server pays nothing.

use std::time::Duration;

use smallvec::SmallVec;

use super::errand::Errand;
use crate::{
    model::{
        state::{
            call::Call,
            process::ProcessId,
            task::{Task, TaskKey},
        },
        world::World,
    },
    table::{Handle, Links},
    wire::{Outcome, Role, TaskState, Time},
};

/// A client that has asked about a task is taken to ask again within this time.
const POLLING: Duration = Duration::from_secs(30);
/// An agent may drop its connections this long before it reports a cancel that was not seen to come.
const WINDING_DOWN: Duration = Duration::from_secs(1);

impl World {
    pub(super) fn enter_errand(&mut self, handle: Handle<Call>) -> Option<Handle<Errand>> {
        let call = self.calls.get_mut(handle)?;
        if std::mem::replace(&mut call.is_errand, true) {
            return self.errands.all.handle(&call.id);
        }
        let owner = self.errands.owners.get(handle).cloned();
        let threatened = owner.as_ref().and_then(|owner| self.errands.threat_to(owner));
        self.errands.all.on_behalf_of(call.written.map_or(0, |write| write.pid));
        let errand = self.errands.insert(call.id, |handle| Errand {
            handle,
            call: call.id,
            sent: call.handle,
            request: call.request.clone(),
            worker: call.receiver.map(|receiver| self.processes.party(receiver)),
            began: call.began,
            thread: call.read_by,
            task: None,
            owner,
            hung_up_for: None,
            awaited_until: Some(Time::END),
            late_calls: Default::default(),
            last_at_work: Time::default(),
            finished: None,
            cancel: None,
            threatened,
            guessed_writes: 0,
            is_in_pattern: false,
            links: Links::default(),
        });
        self.errands.file(errand);
        Some(errand)
    }

    pub(in crate::model) fn errand_read(&mut self, call: Handle<Call>, worker: ProcessId, thread: u32) {
        let Some(errand) = self.errand_of(call).and_then(|it| self.errands.all.at_mut(it)) else { return };
        (errand.worker, errand.thread) = (Some(self.processes.party(worker)), Some(thread));
        let handle = errand.handle;
        self.errands.file(handle);
    }

    /// The call is known to be a turn of this task.
    pub(in crate::model) fn errand_named(&mut self, call: Handle<Call>, key: TaskKey) {
        let Some(id) = self.tasks.get(key).and_then(|task| task.id.clone()) else { return };
        let Some(errand) = self.enter_errand(call).and_then(|it| self.errands.all.at_mut(it)) else { return };
        let (handle, was_listed) = (errand.handle, errand.is_task());
        errand.task = Some((key, id));
        if !was_listed {
            self.errands.file(handle);
        }
    }

    /// Its worker no longer seems to serve the call, but may go on with it if the caller has only hung up.
    #[inline]
    pub(in crate::model) fn errand_released(&mut self, handle: Handle<Call>) {
        if self.calls.open(handle).is_some_and(|call| self.errands.may_be_late(call)) {
            self.enter_errand(handle);
        }
    }

    #[inline]
    pub(in crate::model) fn errand_closed(&mut self, call: Handle<Call>, outcome: Outcome) {
        let Some(errand) = self.errand_of(call).and_then(|it| self.errands.all.at_mut(it)) else { return };
        let is_answered = matches!(outcome, Outcome::Ok | Outcome::Error);
        let task = errand.task_key().and_then(|key| self.tasks.get(key));
        let goes_on = task.is_some_and(|task| !task.state.is_terminal() && has_turn(task, errand));
        let is_only_promised =
            !errand.request.streams && task.is_some_and(|task| task.state == TaskState::Active);
        errand.awaited_until = match is_answered {
            true if is_only_promised => None,
            true => Some(self.now),
            false => Some(self.now + WINDING_DOWN),
        };
        if is_answered && !goes_on && errand.cancel.is_none() {
            errand.finished.get_or_insert(self.now);
        }
        let handle = errand.handle;
        if !is_answered {
            self.note_hang_up(handle);
        }
        if !goes_on {
            self.errands.retire(handle);
        }
    }

    /// A call that asks about a task, or follows it, has been sent or has ended.
    pub(in crate::model) fn note_waiting(&mut self, call: Handle<Call>) {
        let Some(call) = self.calls.get(call) else { return };
        let follows = call.request.streams || call.request.method == "tasks/result";
        let until = match call.request.role {
            Role::Poll => self.now + POLLING,
            Role::Other if follows && call.ended() == Time::END => Time::END,
            Role::Other if follows => self.now + WINDING_DOWN,
            _ => return,
        };
        for handle in self.errands_of(call.task.and_then(|key| self.tasks.get(key))) {
            let owners = self.errands.all.at(handle).and_then(|errand| errand.owner.as_ref());
            // Anyone may look a task up.
            let is_delegator =
                owners.is_some_and(|it| self.errands.of(it).any(|owner| owner.worker_id() == call.sender));
            if let Some(errand) = self.errands.all.at_mut(handle).filter(|_| is_delegator) {
                let is_poll = call.request.role == Role::Poll;
                errand.awaited_until =
                    if is_poll { errand.awaited_until.max(Some(until)) } else { Some(until) };
                // It is still wanted.
                errand.hung_up_for.take_if(|_| call.ended() == Time::END);
                self.errands.all.touch_at(handle);
            }
        }
    }

    pub(in crate::model) fn note_at_work(&mut self, key: TaskKey) {
        for handle in self.errands_of(self.errands.has_threats.then(|| self.tasks.get(key)).flatten()) {
            self.errands.all.at_mut(handle).into_iter().for_each(|errand| errand.last_at_work = self.now);
        }
    }

    /// The task is in a terminal state, or is being forgotten.
    pub(in crate::model) fn end_errands(&mut self, turns: Turns, state: TaskState) {
        for handle in turns {
            match self.errands.all.at_mut(handle) {
                Some(_) if state == TaskState::Cancelled => self.take_effect(handle),
                Some(errand) if state.is_terminal() => _ = errand.finished.get_or_insert(self.now),
                _ => {}
            }
            self.errands.retire(handle);
        }
    }

    pub(in crate::model) fn errands_of(&self, task: Option<&Task>) -> Turns {
        task.iter()
            .flat_map(|task| &task.turns)
            .filter_map(|turn| self.errands.all.handle(&turn.call))
            .collect()
    }

    #[inline]
    fn errand_of(&self, call: Handle<Call>) -> Option<Handle<Errand>> {
        self.errands.all.handle(&self.calls.get(call).filter(|call| call.is_errand)?.id)
    }
}

pub type Turns = SmallVec<[Handle<Errand>; 2]>;

fn has_turn(task: &Task, errand: &Errand) -> bool {
    task.turns.iter().any(|turn| turn.call == errand.call)
}
