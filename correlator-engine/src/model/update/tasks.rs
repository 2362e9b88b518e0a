//! How turns and reports move a task, and with it what its worker is serving.

use std::time::Duration;

use compact_str::CompactString;
use smallvec::SmallVec;

use super::serving::SentParents;
use crate::{
    model::{
        change::{Change, Judge},
        state::{
            call::Call,
            process::ProcessId,
            task::{Task, TaskKey},
        },
        step::{Report, Source},
        world::World,
    },
    table::{Handle, push_recent},
    wire::{CallId, Digest, Flow, Outcome, Pid, Role, TaskReport, TaskState},
};

/// A task that nobody asks about ends unseen. After this long in silence it no longer counts as served.
const LAPSE: Duration = Duration::from_secs(600);
const MAX_STATUSES: usize = 64;

impl World {
    /// An operation may name a task that began before it was observed.
    pub(super) fn enter_named_task(&mut self, call: Handle<Call>, judge: &mut impl Judge) {
        let Some(call) = self.calls.get(call).filter(|call| call.is_operation()) else { return };
        if let Some((key, id)) = call.task.zip(call.request.task_id.as_deref().cloned())
            && self.tasks.get(key).is_none_or(|task| reopens(call, task))
        {
            self.create_task(key, Some(id), call.written.map_or(0, |write| write.pid), judge);
        }
    }

    /// An operation that names a task starts a new turn of it.
    pub(super) fn begin_turn(&mut self, call: Handle<Call>) {
        let Some(call) = self.calls.get(call).filter(|call| call.is_operation()) else { return };
        let Some(task) = call.task.and_then(|key| self.tasks.get_mut(key)) else { return };
        if !task.state.is_terminal() {
            let is_retry =
                task.turns.last().is_some_and(|last| last.follows_pause && last.is_retried_by(&call.request));
            task.add_turn(call.id, &call.request, task.state == TaskState::Interrupted || is_retry);
            (task.state, task.since) = (TaskState::Active, self.now);
            let (call, key) = (call.handle, task.key);
            self.errand_named(call, key);
        }
    }

    /// Tells the task and the traces of a turn who is serving it.
    pub(super) fn assign_worker(&mut self, key: TaskKey, call: Handle<Call>) {
        let Some((call, task)) = self.calls.get(call).zip(self.tasks.get_mut(key)) else { return };
        // Any process on the port can answer a poll or a cancel, and the work stays where it is.
        if call.is_operation() || task.turns.is_empty() {
            task.worker = call.receiver.or(task.worker);
        }
        task.turns
            .iter_mut()
            .filter(|turn| turn.call == call.id)
            .for_each(|turn| turn.worker = call.receiver);
        call.sender.into_iter().for_each(|client| self.tasks.add_party(key, client, false));
        call.receiver.into_iter().for_each(|worker| self.tasks.add_party(key, worker, true));
        let Some(worker) = call.receiver else { return };
        if !call.is_operation() {
            return;
        }
        for trace in call.request.offered_traces() {
            let (_, used) = self.traces.enter(worker, trace);
            used.tasks += u32::from(used.task.replace(key) != Some(key));
        }
        if let Some(work) = self.works.get_mut(worker, call.id) {
            work.task = Some(key);
        }
    }

    pub(super) fn task_reported(&mut self, news: Report, judge: &mut impl Judge) {
        let Some(key) = self.reported_task(&news) else { return };
        let Report { source, report, seen_by, .. } = news;
        let call = if let Source::Call(call) = source { Some(call) } else { None };
        let open = call.and_then(|call| self.calls.get(call));
        if self.tasks.get(key).is_none_or(|task| open.is_some_and(|call| reuses_id(call, task))) {
            self.create_task(key, Some(report.id.clone()), seen_by.pid, judge);
        }
        let is_first_report = call.is_some_and(|call| self.link(key, call));
        // Two hosts have different digests of one id.
        if let Some(task) = self.tasks.get_mut(key).filter(|task| task.conversation_host != seen_by.host) {
            (task.conversation, task.conversation_host) = (None, seen_by.host);
        }
        let (Some(task), call) = (self.tasks.get(key), call.and_then(|call| self.calls.get(call))) else {
            return;
        };
        judge.judge(self, Change::Reported(task, &report, call));

        let is_outdated = call.is_some_and(|call| is_outdated(&report, task, call, is_first_report));
        let is_news = !task.state.is_terminal() && !is_outdated && report.state != TaskState::Unknown;
        let Some(task) = self.tasks.get_mut(key) else { return };
        if !task.statuses.contains(&report.status) {
            push_recent(&mut task.statuses, MAX_STATUSES, report.status);
        }
        if task.conversation.is_none()
            || call.is_some_and(|call| task.may_be_namesake(call.id, &call.request))
        {
            task.conversation = report.conversation().map(|id| (id, call.map(|call| call.id)));
        }
        if is_news && report.state != task.state {
            (task.state, task.since, task.told_by) = (report.state, self.now, call.map(|call| call.id));
            (task.teller, task.was_told_by_snapshot) =
                (call.and_then(|call| call.receiver), report.is_snapshot);
            task.worked_during_pause &= report.state != TaskState::Interrupted;
        }
        let state = task.state;
        if state.is_terminal() {
            self.end_errands(self.errands_of(self.tasks.get(key)), state);
        } else if report.state == TaskState::Active {
            self.note_at_work(key);
        }
        match state {
            TaskState::Unknown => {}
            TaskState::Active if self.serve_task(key) => self.tasks.active.insert(key, self.now),
            TaskState::Active => {}
            _ => self.stop_serving(key, judge),
        }
        if state.is_terminal() {
            self.tasks.retire(key, seen_by.host);
        }
    }

    /// A result that asks for input interrupts its call, which the client may then repeat.
    pub(super) fn pause(
        &mut self,
        handle: Handle<Call>,
        state: Digest,
        sent: SentParents,
        judge: &mut impl Judge,
    ) {
        let Some(call) = self.calls.open(handle) else { return };
        let key = self.tasks.round_trip_key(call, state);
        // What was sent during a later round is with that round's own task.
        let sent =
            if call.task.and_then(|key| self.tasks.get(key)).is_some() { SmallVec::new() } else { sent };
        self.create_task(key, None, call.written.map_or(0, |write| write.pid), judge);
        self.link(key, handle);
        if let Some(task) = self.tasks.get_mut(key) {
            task.state = TaskState::Interrupted;
            task.turns.iter_mut().for_each(|turn| turn.sent.clone_from(&sent));
        }
    }

    /// A turn that was refused leaves its task as it was, and a round trip ends with its reply.
    pub(super) fn end_turn(&mut self, call: Handle<Call>, outcome: Outcome) {
        let Some(call) = self.calls.open(call).filter(|call| !call.has_reported_task) else { return };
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

    #[inline]
    pub(super) fn lapse_tasks(&mut self, judge: &mut impl Judge) {
        while let Some((key, _)) = self.tasks.active.pop_if(|&heard| heard + LAPSE <= self.now) {
            for (worker, call) in turns_served(self.tasks.get(key)) {
                self.update_work(worker, call, |work| work.is_task_active = false, judge);
            }
        }
    }

    fn create_task(&mut self, key: TaskKey, id: Option<CompactString>, owner: Pid, judge: &mut impl Judge) {
        let evicted = self.tasks.create(key, id, owner, self.now);
        self.end_errands(self.errands_of(evicted.as_ref()), TaskState::Unknown);
        for (worker, call) in turns_served(evicted.as_ref()) {
            self.update_work(worker, call, |work| work.is_task_active = false, judge);
        }
    }

    fn reported_task(&self, Report { source, report, seen_by, flow }: &Report) -> Option<TaskKey> {
        let key = match *source {
            Source::Call(call) => {
                let call = self.calls.open(call)?;
                let is_about_tasks = call.is_operation() || call.request.task_id.is_some();
                return is_about_tasks.then(|| self.tasks.key_in(call, &report.id));
            }
            Source::McpNotification(session, direction) => {
                self.tasks.key(session, direction, (Digest::default(), &report.id))
            }
            Source::Push => {
                let party = self.processes.with_pid(*seen_by)?.id;
                self.tasks.of_party(party, *flow == Flow::Write, &report.id)?
            }
        };
        // If the worker is observed, what its client reads is old news.
        (*flow == Flow::Write || self.tasks.get(key).is_none_or(|task| task.worker.is_none())).then_some(key)
    }

    /// A task's first turn learns its id from a reply. Returns whether this is the call's first report.
    fn link(&mut self, key: TaskKey, handle: Handle<Call>) -> bool {
        let Some(call) = self.calls.open_mut(handle).filter(|call| !call.has_reported_task) else {
            return false;
        };
        call.has_reported_task = true;
        if call.task.replace(key) != Some(key)
            && call.is_operation()
            && let Some(task) = self.tasks.get_mut(key)
        {
            task.add_turn(call.id, &call.request, false);
            self.tasks.add_to_server(key, call);
            self.errand_named(handle, key);
        }
        self.assign_worker(key, handle);
        true
    }

    fn stop_serving(&mut self, key: TaskKey, judge: &mut impl Judge) {
        self.tasks.active.remove(&key);
        for (worker, call) in turns_served(self.tasks.get(key)) {
            self.update_work(
                worker,
                call,
                |work| (work.is_task_active, work.is_request_open) = (false, false),
                judge,
            );
        }
    }
}

fn turns_served(task: Option<&Task>) -> SmallVec<[(ProcessId, CallId); 2]> {
    task.iter().flat_map(|task| &task.turns).filter_map(|turn| Some((turn.worker?, turn.call))).collect()
}

/// A reply to an older request can cross a change, and a resumed stream opens with the task as it was.
fn is_outdated(report: &TaskReport, task: &Task, call: &Call, is_first_report: bool) -> bool {
    match report.state {
        TaskState::Active => {
            task.state == TaskState::Interrupted && call.began < task.since && task.told_by != Some(call.id)
        }
        TaskState::Interrupted if call.request.role == Role::Poll => call.began < task.since,
        TaskState::Interrupted => {
            let resumes = task.turns.last().is_some_and(|turn| turn.follows_pause && turn.call == call.id);
            resumes && is_first_report && report.is_snapshot && call.request.streams
        }
        _ => false,
    }
}

/// In A2A 0.1, a new message takes up a task that has ended.
fn reopens(call: &Call, task: &Task) -> bool {
    task.state.is_terminal() && call.request.method.starts_with("tasks/send")
}

/// Whether a new message is given the id of an older task, as by a restarted server that counts its ids.
fn reuses_id(call: &Call, task: &Task) -> bool {
    let is_anothers = task.worker.zip(call.receiver).is_some_and(|(worker, receiver)| worker != receiver);
    call.is_operation()
        && call.task.is_none()
        && (task.state.is_terminal() || is_anothers)
        && task.since < call.began
        && !task.turns.iter().any(|turn| turn.is_retried_by(&call.request))
}
