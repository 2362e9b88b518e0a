//! How turns and reports move a task, and with it what its worker is serving.

use std::time::Duration;

use compact_str::CompactString;
use smallvec::SmallVec;

use super::{
    Call, Change, Judge, ProcessId, Task, TaskKey, Turn, World,
    step::{Report, Source},
};
use crate::{
    table::push_recent,
    wire::{CallId, Digest, Flow, Host, Outcome, Role, TaskState},
};

/// A task that nobody asks about ends unseen. After this long in silence it no longer counts as served.
const LAPSE: Duration = Duration::from_secs(600);
const MAX_TURNS: usize = 16;
const MAX_STATUSES: usize = 64;

impl World {
    /// An operation that names a task starts a new turn of it.
    pub(super) fn begin_turn(&mut self, call: CallId) {
        let Some(call) = self.calls.get(&call).filter(|call| call.is_operation()) else { return };
        let Some(task) = call.task.and_then(|key| self.tasks.get_mut(key)) else { return };
        if !task.state.is_terminal() {
            let follows_pause = task.state == TaskState::Interrupted
                || task
                    .turns
                    .last()
                    .is_some_and(|last| last.follows_pause && last.is_retried_by(&call.request));
            let turn =
                Turn { call: call.id, request: call.request.clone(), follows_pause, sent: SmallVec::new() };
            push_recent(&mut task.turns, MAX_TURNS, turn);
            (task.state, task.since) = (TaskState::Active, self.now);
        }
    }

    /// Tells the task and the traces of a turn who is serving it.
    pub(super) fn assign_worker(&mut self, key: TaskKey, call: CallId) {
        let Some(call) = self.calls.get(&call) else { return };
        let Some(task) = self.tasks.get_mut(key) else { return };
        task.worker = call.receiver.or(task.worker);
        let id = task.id.clone();
        for (party, is_worker) in [(call.sender, false), (call.receiver, true)] {
            if let Some((party, id)) = party.zip(id.clone()) {
                self.tasks.parties.insert((party, is_worker, id), key);
            }
        }
        let Some(worker) = call.receiver.filter(|_| call.is_operation()) else { return };
        for trace in call.request.traces() {
            let used = self.traces.touch_or_default((worker, trace));
            used.tasks += u32::from(used.task.replace(key) != Some(key));
        }
        if let Some(process) = self.processes.get_mut(&worker.pid) {
            process.serving.update(call.id, |work| work.task = Some(key));
        }
    }

    pub(super) fn task_reported(
        &mut self,
        Report { source, report, seen_by, flow }: Report,
        judge: &mut impl Judge,
    ) {
        let Some((key, call)) = self.reported_task(&source, &report.id, self.process_id(seen_by.pid), flow)
        else {
            return;
        };
        let open = call.and_then(|call| self.calls.get(&call));
        if self.tasks.get(key).is_none_or(|task| open.is_some_and(|call| reuses_id(call, task))) {
            self.create_task(key, Some(&report.id), judge);
        }
        let is_first_report = call.is_some_and(|call| self.link(key, call));
        let (Some(task), call) = (self.tasks.get(key), call.and_then(|call| self.calls.get(&call))) else {
            return;
        };
        judge.judge(self, Change::Reported(task, &report, call));

        let latest_turn = task.turns.last();
        let resumes =
            latest_turn.is_some_and(|turn| turn.follows_pause && Some(turn.call) == call.map(|call| call.id));
        // A reply to an older request can cross a change, and a resumed stream opens with the task as it was.
        let is_outdated = call.is_some_and(|call| match report.state {
            TaskState::Active => {
                task.state == TaskState::Interrupted
                    && call.began < task.since
                    && task.told_by != Some(call.id)
            }
            TaskState::Interrupted if call.request.role == Role::Poll => call.began < task.since,
            TaskState::Interrupted => {
                resumes && is_first_report && report.is_snapshot && call.request.streams
            }
            _ => false,
        });
        let (was, told_by) = (task.state, call.map(|call| call.id));
        let state = if was.is_terminal() || is_outdated || report.state == TaskState::Unknown {
            was
        } else {
            report.state
        };
        let Some(task) = self.tasks.get_mut(key) else { return };
        if !task.statuses.contains(&report.status) {
            push_recent(&mut task.statuses, MAX_STATUSES, report.status);
        }
        if state != was {
            (task.state, task.since, task.told_by) = (state, self.now, told_by);
            task.was_told_by_snapshot = report.is_snapshot;
            task.worked_during_pause &= state != TaskState::Interrupted;
        }
        match state {
            TaskState::Active => self.activate(key),
            TaskState::Unknown => {}
            _ => self.stop_serving(key, judge),
        }
        if state.is_terminal() {
            self.tasks.retire(key, Host::of(seen_by.pid));
        }
    }

    /// A result that asks for input interrupts its call, which the client may then repeat.
    pub(super) fn pause(&mut self, call: CallId, state: Digest, judge: &mut impl Judge) {
        let Some(key) = self.calls.get(&call).map(|call| self.tasks.round_trip_key(call, state)) else {
            return;
        };
        self.release(call, judge);
        let sent = self
            .last_sent
            .take()
            .filter(|(ended, _)| *ended == call)
            .map(|(_, sent)| sent)
            .unwrap_or_default();
        self.create_task(key, None, judge);
        self.link(key, call);
        if let Some(task) = self.tasks.get_mut(key) {
            task.state = TaskState::Interrupted;
            task.turns.iter_mut().for_each(|turn| turn.sent = sent.clone());
        }
    }

    /// A turn that was refused leaves its task as it was, and a round trip ends with its reply.
    pub(super) fn end_turn(&mut self, call: CallId, outcome: Outcome) {
        let Some(call) = self.calls.get(&call).filter(|call| call.reports == 0) else { return };
        let Some(task) = call.task.and_then(|key| self.tasks.get_mut(key)) else { return };
        if task.state != TaskState::Active || task.turns.last().is_none_or(|turn| turn.call != call.id) {
            return;
        }
        if outcome == Outcome::Error && task.id.is_some() {
            let follows_pause = task.turns.pop().is_some_and(|turn| turn.follows_pause);
            let is_retry = task.turns.last().is_some_and(|turn| turn.is_retried_by(&call.request));
            task.state = if follows_pause && !is_retry { TaskState::Interrupted } else { TaskState::Active };
        } else if task.id.is_none() {
            task.state = TaskState::Completed;
            let key = task.key;
            self.tasks.retire(key, call.host);
        }
    }

    pub(super) fn lapse_tasks(&mut self, judge: &mut impl Judge) {
        while let Some((key, _)) = self.tasks.active.pop_if(|&heard| heard + LAPSE <= self.now) {
            for (worker, call) in self.turns_served(self.tasks.get(key)) {
                self.update_work(worker, call, |work| work.is_task_active = false, judge);
            }
        }
    }

    pub(super) fn create_task(&mut self, key: TaskKey, id: Option<&CompactString>, judge: &mut impl Judge) {
        let evicted = self.tasks.create(key, id, self.now);
        for (worker, call) in self.turns_served(evicted.as_ref()) {
            self.update_work(worker, call, |work| work.is_task_active = false, judge);
        }
    }

    fn reported_task(
        &self,
        source: &Source,
        id: &CompactString,
        seen_by: Option<ProcessId>,
        flow: Flow,
    ) -> Option<(TaskKey, Option<CallId>)> {
        let key = match *source {
            Source::Call(call) => {
                let open = self.calls.get(&call)?;
                let is_about_tasks = open.is_operation() || open.request.task_id.is_some();
                return is_about_tasks.then(|| (self.tasks.key(open.session, id), Some(call)));
            }
            Source::McpNotification(session) => self.tasks.key(session, id),
            Source::Push => *self.tasks.parties.get(&(seen_by?, flow == Flow::Write, id.clone()))?,
        };
        // If the worker is observed, what its client reads is old news.
        (flow == Flow::Write || self.tasks.get(key).is_none_or(|task| task.worker.is_none()))
            .then_some((key, None))
    }

    /// A task's first turn learns its id from a reply. Returns whether this is the call's first report.
    fn link(&mut self, key: TaskKey, id: CallId) -> bool {
        let Some(call) = self.calls.get_mut(&id) else { return false };
        call.reports += 1;
        if call.reports > 1 {
            return false;
        }
        if call.task.replace(key) != Some(key)
            && call.is_operation()
            && let Some(task) = self.tasks.get_mut(key)
        {
            let turn =
                Turn { call: id, request: call.request.clone(), follows_pause: false, sent: SmallVec::new() };
            push_recent(&mut task.turns, MAX_TURNS, turn);
        }
        self.assign_worker(key, id);
        true
    }

    fn activate(&mut self, key: TaskKey) {
        let Some(task) = self.tasks.get(key) else { return };
        let Some((worker, turn)) = task.worker.zip(task.turns.last()) else { return };
        if let Some(process) = self.processes.get_mut(&worker.pid).filter(|process| process.id == worker) {
            process.serving.begin(turn.call, &turn.request, Some(key), false).is_task_active = true;
            self.tasks.active.insert(key, self.now);
        }
    }

    fn stop_serving(&mut self, key: TaskKey, judge: &mut impl Judge) {
        self.tasks.active.remove(&key);
        for (worker, call) in self.turns_served(self.tasks.get(key)) {
            self.update_work(
                worker,
                call,
                |work| (work.is_task_active, work.is_request_open) = (false, false),
                judge,
            );
        }
    }

    fn turns_served(&self, task: Option<&Task>) -> SmallVec<[(ProcessId, CallId); 2]> {
        let turns = task
            .into_iter()
            .flat_map(|task| task.turns.iter().filter_map(|turn| Some((task.worker?, turn.call))));
        turns.collect()
    }
}

/// Whether a new message is given the id of a task that had ended, as by a restarted server that counts its ids.
fn reuses_id(call: &Call, task: &Task) -> bool {
    call.is_operation()
        && call.task.is_none()
        && task.state.is_terminal()
        && task.since < call.began
        && !task.turns.iter().any(|turn| turn.is_retried_by(&call.request))
}
