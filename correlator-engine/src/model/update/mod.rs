//! Moves the world on, one step at a time, and shows the rules each change.

mod calls;
mod copies;
mod names;
mod processes;
mod refusals;
mod serving;
mod spans;
mod tasks;

use super::{
    change::Judge,
    step::{Source, Step},
    world::World,
};
use crate::wire::{Outcome, Time};

impl World {
    /// Judges what has waited until `until`. Time moves on with it, as far as `latest`.
    #[inline]
    pub(super) fn pass_time(&mut self, until: Time, latest: Time, judge: &mut impl Judge) {
        while let Some(due) = self.errands.next_due().filter(|&due| due <= until) {
            self.stop_waiting(due, latest, judge);
            self.show_next_due(latest, judge);
        }
        self.stop_waiting(until, latest, judge);
    }

    pub(super) fn apply(&mut self, time: Time, step: Step, judge: &mut impl Judge) {
        self.pass_time(time, time, judge);
        self.now = time;
        self.lapse_tasks(judge);
        match step {
            Step::Opened(call) => self.admit(call, judge),
            Step::SentLate(call, pid) => self.note_late_sender(call, pid),
            Step::Received { call, by, thread, request } => {
                if let Some(call) = self.read_as(call, (by, thread), &request, judge) {
                    self.receive(call, by, thread, &request, judge);
                }
            }
            Step::Released(call) => _ = self.release(call, judge),
            Step::Redirected(call) => self.dismiss_receiver(call, judge),
            Step::SessionAssigned(call, key) => self.assign_session(call, *key),
            Step::Reported(mut report) => {
                if let Source::Call(call) = &mut report.source {
                    *call = self.answered_as(*call, judge);
                }
                self.task_reported(*report, judge);
            }
            Step::Closed { call, outcome, at, reply, is_logged } => {
                let is_answered = matches!(outcome, Outcome::Ok | Outcome::Error);
                let answered = if is_answered { self.answered_as(call, judge) } else { call };
                let has_ended = self.close(answered, outcome, at, reply.as_deref(), judge) && !is_logged;
                match self.calls.get_mut(answered).filter(|_| has_ended) {
                    Some(call) if call.is_plain() => self.end_leg(answered, outcome, judge),
                    Some(call) => {
                        call.outcome = Some(outcome);
                        self.note_ended(answered);
                        self.calls.get(answered).into_iter().for_each(|call| judge.call_ended(self, call));
                    }
                    None => {}
                }
                self.calls.free_if_done(answered);
                self.discard_if_aside(call, at, judge);
            }
            Step::LateReply(call, outcome) => self.note_late_reply(call, outcome),
            Step::FailureRead(call) => self.note_failure_read(call),
            Step::Result(call, origin) => self.note_result(call, origin),
            Step::Model(pid, origin, event) => self.take_model_event(pid, origin, *event),
            Step::SessionEnded(key) => self.sessions.end(key, None, time),
            Step::SessionRefused(key, flow) => self.sessions.refuse(key, flow, time),
            Step::Process(pid, change) => self.change_process(pid, *change, judge),
            Step::Spans(export, source) => self.take_spans(*export, source, judge),
            Step::Card(card) => self.directory.add_card(*card),
            Step::Blind => self.lose_sight_of_all(),
        }
        self.show_causes(judge);
        self.show_cancels(judge);
    }
}
