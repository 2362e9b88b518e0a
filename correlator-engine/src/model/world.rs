//! The state that the rules ask about, moved on one step at a time.

use std::rc::Rc;

use smallvec::SmallVec;

use super::{
    Call, Change, Judge, Process, ProcessId, Session, Task, TaskKey, Work,
    forest::Forest,
    history::History,
    session::{Departed, Sessions},
    step::{Opening, SessionKey, Step, Thread},
    succession::Succession,
    task::Tasks,
    trace_use::{Stateful, TraceUse},
};
use crate::{
    record::{self},
    table::{Evictions, Table, push_recent},
    wire::{
        CallId, Direction, Host, Outcome, Parent, Pid, ProcessChange, Protocol, Reply, Request, Role, SpanId,
        TaskState, Time, TraceId, Transport,
    },
};

const MAX_PROCESSES: usize = 32_768;
/// How many pairs of a process and a trace are remembered.
const MAX_TRACES: usize = 32_768;
const MAX_STATEFUL: usize = 8;
const MAX_SESSIONLESS: usize = 256;

pub struct World {
    pub now: Time,
    pub forest: Forest,
    pub(super) history: History,
    /// Bounded by the stitcher, which closes every call that it opens.
    pub(super) calls: ahash::HashMap<CallId, Call>,
    pub(super) processes: Table<Pid, Box<Process>>,
    pub(super) traces: Table<(ProcessId, TraceId), TraceUse>,
    pub(super) tasks: Tasks,
    /// The parent ids sent during the work that ended last.
    pub(super) last_sent: Option<(CallId, SmallVec<[SpanId; 2]>)>,
    sessions: Sessions,
    succession: Succession,
    pub(super) last_host: Host,
    serial: u64,
}

/// What the rules may ask.
impl World {
    pub fn process(&self, id: ProcessId) -> Option<&Process> {
        self.processes.get(&id.pid).map(|process| &**process).filter(|process| process.id == id)
    }

    pub fn sender(&self, call: &Call) -> Option<&Process> {
        self.process(call.sender?)
    }

    pub fn call(&self, id: CallId) -> Option<&Call> {
        self.calls.get(&id)
    }

    pub fn session(&self, call: &Call) -> Option<&Session> {
        self.sessions.get(&call.session)
    }

    /// The ended session whose opener had this context.
    pub fn departed(&self, host: Host, parent: Parent) -> Option<&Departed> {
        self.sessions.departed(host, parent)
    }

    pub fn trace_use(&self, process: ProcessId, trace: TraceId) -> Option<&TraceUse> {
        self.traces.get(&(process, trace))
    }

    pub fn task(&self, key: TaskKey) -> Option<&Task> {
        self.tasks.get(key)
    }

    /// The cancelled task of a trace whose worker is this process or its nearest ancestor.
    pub fn cancelled_task(&self, process: &Process, trace: TraceId) -> Option<&Task> {
        self.tasks.cancelled_in(trace).next()?;
        process.lineage().find_map(|id| self.tasks.cancelled_in(trace).find(|task| task.worker == Some(id)))
    }

    /// What the sender last sent with a `tracestate` in this trace, on a session that this call's replaces.
    pub fn before_reconnect(&self, call: &Call, trace: TraceId) -> Option<&Stateful> {
        let before = self.trace_use(call.sender?, trace)?.stateful.as_deref()?;
        let is_same_server = before.server == call.server
            || (before.transport, call.transport) == (Transport::Stdio, Transport::Stdio);
        let has_ended = before.session != call.session && self.sessions.get(&before.session)?.ended.is_some();
        (is_same_server && has_ended).then_some(before)
    }
}

impl World {
    pub(super) fn new() -> Self {
        Self {
            now: Time::default(),
            forest: Forest::new(),
            history: History::new(),
            calls: Default::default(),
            processes: Table::new("processes", MAX_PROCESSES),
            traces: Table::new("traces", MAX_TRACES),
            tasks: Tasks::new(),
            last_sent: None,
            sessions: Sessions::new(),
            succession: Succession::new(),
            last_host: Host::default(),
            serial: 0,
        }
    }

    pub(super) fn apply(&mut self, time: Time, step: Step, judge: &mut impl Judge) {
        self.now = time;
        self.lapse_tasks(judge);
        if let Some(pid) = step.actor() {
            self.traces.on_behalf_of(pid);
            self.processes.on_behalf_of(pid);
            self.sessions.live.on_behalf_of(pid);
            self.tasks.live.on_behalf_of(pid);
        }
        match step {
            Step::Opened(opening) => self.open(*opening, judge),
            Step::SentLate(call, pid) => {
                let sender = self.process_id(pid);
                self.calls.entry(call).and_modify(|call| call.sender = sender);
            }
            Step::Received(call, thread, request) => self.receive(call, thread, &request, judge),
            Step::Released(call) => self.release(call, judge),
            Step::SessionAssigned(call, key) => {
                self.calls.entry(call).and_modify(|call| self.sessions.assign(call, key));
            }
            Step::Reported(report) => self.task_reported(*report, judge),
            Step::Closed { call, outcome, at, reply } => {
                self.close(call, outcome, at, reply.as_deref(), judge);
            }
            Step::SessionEnded(key) => self.sessions.end(key, time),
            Step::SessionRefused(key, flow) => self.sessions.refuse(key, flow, time),
            Step::Process(pid, change) => self.change_process(pid, *change, judge),
            Step::Spans(export, bearer) => self.take_spans(*export, bearer, judge),
            Step::Blind => self.processes.values_mut().for_each(|process| lose_sight(process, time)),
        }
    }

    pub(super) fn report(&self, evictions: &mut Evictions) {
        self.processes.report(evictions);
        self.sessions.report(evictions);
        self.tasks.report(evictions);
        self.forest.report(evictions);
        if self.history.missed != 0 {
            evictions.insert("calls that await their spans", self.history.missed);
        }
        if self.history.late_spans != 0 {
            evictions.insert("calls of spans that came late", self.history.late_spans);
        }
    }

    pub(super) fn process_id(&self, pid: Pid) -> Option<ProcessId> {
        self.processes.get(&pid).map(|process| process.id)
    }

    fn known_process(&mut self, pid: Pid) -> &mut Process {
        self.processes.touch_or_insert_with(pid, || {
            self.serial += 1;
            Process::found(ProcessId { pid, serial: self.serial }, self.now).into()
        })
    }

    fn open(&mut self, opening: Opening, judge: &mut impl Judge) {
        let Opening {
            call: id,
            request,
            protocol,
            direction,
            transport,
            tls,
            mut session,
            server,
            address,
            began,
            host,
            sender,
            duplicates,
        } = opening;
        self.last_host = self.last_host.max(host);
        let process = sender.map(|(thread, _)| self.known_process(thread.pid).id);
        if let SessionKey::Sessionless { client, .. } = &mut session {
            *client = process.filter(|_| direction == Direction::ToServer);
        }
        let mut call = Call {
            id,
            request,
            protocol,
            direction,
            transport,
            tls,
            server,
            address,
            began,
            host,
            session,
            duplicates,
            sender: process,
            receiver: None,
            written: sender,
            read_by: None,
            task: None,
            reports: 0,
            place: (protocol != Protocol::Http).then(|| self.history.open(id, self.now)),
        };
        if !call.is_plain()
            && self.sessions.enter(session, call.request.role)
            && let SessionKey::Sessionless { client: Some(client), .. } = session
            && let Some(client) =
                self.processes.get_mut(&client.pid).filter(|it| it.sessionless.len() < MAX_SESSIONLESS)
        {
            client.sessionless.push(session);
        }
        call.task = self.tasks.named_by(&call);
        if let Some((key, id)) = call.task.zip(call.request.task_id.as_ref())
            && call.is_operation()
            && self.tasks.get(key).is_none()
        {
            self.create_task(key, Some(id), judge);
        }
        judge.judge(self, Change::Sent(&call));
        self.note_sent(&call);
        self.calls.insert(id, call);
        self.begin_turn(id);
    }

    fn note_sent(&mut self, call: &Call) {
        let context = call.request.carriers().next().filter(|_| call.carries_work());
        let follows_reconnect =
            context.is_some_and(|(parent, _)| self.before_reconnect(call, parent.trace).is_some());
        let Some(process) = call.sender.and_then(|sender| self.processes.get_mut(&sender.pid)) else {
            return self.sessions.note_request(call, false, None, false);
        };
        let is_idle = !process.serving.is_busy();
        let (mut work, mut is_borrowed) = (None, false);
        let mut previous = None;
        for (parent, carrier) in call.request.carriers() {
            process.serving.credit(parent, call);
            let used = self.traces.touch_or_default((process.id, parent.trace));
            is_borrowed |= used.borrowed.contains(&parent.span);
            if previous != Some(parent) {
                used.note_parent(parent.span);
            }
            // Two carriers in one trace are one request.
            if previous.replace(parent).is_some_and(|previous| previous.trace == parent.trace) {
                continue;
            }
            work = work.or_else(|| process.serving.within(parent.trace).next().map(|work| work.call));
            used.note_sent(call, is_idle);
            if context.is_some_and(|(primary, _)| primary == parent) {
                used.note_state(call, carrier, follows_reconnect);
            }
            if let Some(task) =
                used.task.filter(|_| call.is_operation()).and_then(|key| self.tasks.get_mut(key))
            {
                task.worked_during_pause |= task.state == TaskState::Interrupted;
            }
        }
        if let Some((parent, context)) = context.filter(|(_, context)| context.has_state()) {
            process.stateful.retain(|earlier| earlier.trace() != Some(parent.trace));
            push_recent(&mut process.stateful, MAX_STATEFUL, context.clone());
        }
        if !call.is_plain() {
            self.sessions.note_request(call, is_idle, work, is_borrowed);
        }
    }

    fn receive(&mut self, id: CallId, thread: Thread, request: &Rc<Request>, judge: &mut impl Judge) {
        let receiver = self.known_process(thread.pid).id;
        let is_served = matches!(request.role, Role::Operation | Role::Work | Role::Fetch);
        let mut previous = None;
        for (parent, context) in request.carriers() {
            let used = self.traces.touch_or_default((receiver, parent.trace));
            used.note_received(parent.span, context);
            if is_served && previous.replace(parent.trace) != Some(parent.trace) {
                used.served = used.served.saturating_add(1);
            }
        }
        // It may have been cancelled before it was read.
        let Some(call) = self.calls.get_mut(&id) else { return };
        (call.receiver, call.read_by) = (Some(receiver), Some(thread));
        let call = &self.calls[&id];
        judge.judge(self, Change::Received(call));
        if let Some(process) = self
            .processes
            .get_mut(&thread.pid)
            .filter(|_| is_served || call.is_plain() && request.id.is_some())
        {
            process.serving.begin_request(call);
        }
        if let Some(key) = call.task {
            self.assign_worker(key, id);
        }
    }

    pub(super) fn release(&mut self, call: CallId, judge: &mut impl Judge) {
        if let Some(receiver) = self.calls.get(&call).and_then(|call| call.receiver) {
            self.update_work(receiver, call, |work| work.is_request_open = false, judge);
        }
    }

    pub(super) fn update_work(
        &mut self,
        id: ProcessId,
        call: CallId,
        change: impl FnOnce(&mut Work),
        judge: &mut impl Judge,
    ) {
        let Some(work) = self.processes.get_mut(&id.pid).and_then(|it| it.serving.update(call, change))
        else {
            return;
        };
        if let Some(process) = self.process(id) {
            judge.judge(self, Change::Served(process, &work));
        }
        let turns =
            work.task.and_then(|key| self.tasks.get_mut(key)).into_iter().flat_map(|task| &mut task.turns);
        match turns.rev().find(|turn| turn.call == call) {
            Some(turn) => turn.sent = work.sent,
            None => self.last_sent = Some((call, work.sent)),
        }
    }

    fn close(
        &mut self,
        id: CallId,
        outcome: Outcome,
        at: Time,
        reply: Option<&Reply>,
        judge: &mut impl Judge,
    ) {
        if let Some((call, reply)) = self.calls.get(&id).zip(reply) {
            if let Some(session) = self.sessions.get_mut(&call.session) {
                session.is_memory_server |= reply.is_from_memory_server;
            }
            judge.judge(self, Change::Answered(call, reply));
        }
        self.release(id, judge);
        self.end_turn(id, outcome);
        if let Some(state) = reply.and_then(|reply| reply.pauses) {
            self.pause(id, state, judge);
        }
        let Some(call) = self.calls.remove(&id) else { return };
        let (sender, receiver) = (call.sender, call.receiver);
        let ends =
            if call.direction == Direction::ToServer { [sender, receiver] } else { [receiver, sender] };
        let [client_pid, server_pid] = ends.map(|process| Some(process?.pid));
        let [client_program, server_program] = ends.map(|process| self.process(process?)?.name().cloned());
        judge.call_ended(record::Call {
            key: id,
            session: self.session(&call).filter(|session| session.is_real).map(|session| session.id),
            task_id: call.request.task_id.clone().or_else(|| self.task(call.task?)?.id.clone()),
            protocol: call.protocol,
            direction: call.direction,
            transport: call.transport,
            tls: call.tls,
            client_pid,
            server_pid,
            client_program,
            server_program,
            server_address: call.address,
            start: call.began,
            duration: at.since(call.began),
            outcome,
            suspicion: None,
            request: call.request.clone(),
        });
        self.history.close(call, at);
    }

    fn change_process(&mut self, pid: Pid, change: ProcessChange, judge: &mut impl Judge) {
        match change {
            ProcessChange::Forked { parent } => {
                self.serial += 1;
                let mut child = Process::found(ProcessId { pid, serial: self.serial }, self.now);
                (child.attached, child.is_copy) = (None, true);
                if let Some(parent) = self.processes.get(&parent) {
                    child.descend_from(parent);
                    child.program = parent.program.clone();
                }
                self.processes.insert(pid, child.into());
            }
            ProcessChange::Executed(program) => {
                let predecessors = self.succession.predecessors(&program);
                let process = self.known_process(pid);
                (process.program, process.predecessors) = (Some(program.into()), predecessors);
                (process.attached, process.is_copy) = (None, false);
                process.serving.forget();
                if let Some(process) = self.processes.get(&pid) {
                    judge.judge(self, Change::Started(process));
                }
            }
            ProcessChange::Found(program) => {
                let id = self.known_process(pid).id;
                let Some(mut process) = self.processes.remove(&id.pid) else { return };
                if let Some(parent) = self.processes.get(&program.parent) {
                    process.descend_from(parent);
                }
                process.program = Some(program.into());
                self.processes.insert(pid, process);
            }
            ProcessChange::Unseen => {
                if let Some(process) = self.processes.get_mut(&pid) {
                    lose_sight(process, self.now);
                }
            }
            ProcessChange::Exited => {
                self.forest.forget_process(pid);
                let Some(process) = self.processes.remove(&pid) else { return };
                self.succession.note_exit(&process);
                process.sessionless.iter().for_each(|&key| self.sessions.end(key, self.now));
            }
        }
    }
}

fn lose_sight(process: &mut Process, time: Time) {
    process.last_gap = Some(time);
    process.serving.forget();
}
