//! Moves the world on, one step at a time, and shows the rules each change.

mod calls;
mod processes;
mod serving;
mod spans;
mod tasks;

use super::{change::Judge, step::Step, world::World};
use crate::wire::Time;

impl World {
    pub(super) fn apply(&mut self, time: Time, step: Step, judge: &mut impl Judge) {
        self.now = time;
        self.lapse_tasks(judge);
        match step {
            Step::Opened(call) => self.open(call, judge),
            Step::SentLate(call, pid) => self.note_late_sender(call, pid),
            Step::Received { call, by, thread, request } => self.receive(call, by, thread, &request, judge),
            Step::Released(call) => _ = self.release(call, judge),
            Step::SessionAssigned(call, key) => self.assign_session(call, *key),
            Step::Reported(report) => self.task_reported(*report, judge),
            Step::Closed { call, outcome, at, reply } => {
                self.close(call, outcome, at, reply.as_deref(), judge);
            }
            Step::SessionEnded(key) => self.sessions.end(key, None, time),
            Step::SessionRefused(key, flow) => self.sessions.refuse(key, flow, time),
            Step::Process(pid, change) => self.change_process(pid, *change, judge),
            Step::Spans(export, source) => self.take_spans(*export, source, judge),
            Step::Blind => self.lose_sight_of_all(),
        }
    }
}
