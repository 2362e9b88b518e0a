//! The life of a call: it is sent, received, and closed.

use std::rc::Rc;

use smallvec::SmallVec;

use crate::{
    model::{
        change::{Change, Judge},
        state::{
            call::{Call, Stage},
            session::{FirstRequest, Opener, SessionKey},
        },
        world::World,
    },
    record,
    table::{Handle, push_recent},
    wire::{Digest, Direction, Format, HostPid, Outcome, Reply, Request, Role, TaskState, Time, Transport},
};

const MAX_STATEFUL: usize = 8;
const MAX_SESSIONLESS: usize = 256;

/// How a call stands to what its sender is serving.
#[derive(Default)]
struct Occasion {
    is_idle: bool,
    is_for_request: bool,
    is_borrowed: bool,
}

impl World {
    pub(super) fn open(&mut self, handle: Handle<Call>, judge: &mut impl Judge) {
        let Some(&Call { host, written, sender, .. }) = self.calls.get(handle) else { return };
        self.last_host = self.last_host.max(host);
        // One that was set aside has its sender already, who may have exited since.
        let sender =
            sender.or_else(|| written.map(|write| self.enter_process(host.pid(write.pid), write.pid).id));
        let Some(call) = self.calls.held_mut(handle) else { return };
        (call.stage, call.sender) = (Stage::Open, sender);
        call.task = self.tasks.named_by(call);
        let has_task = call.task.is_some();
        if !call.is_plain() {
            let client = if call.direction == Direction::ToServer { sender } else { None };
            let (session, is_new) =
                self.sessions.enter(call.session_key, client, first_request(call), call.request.role);
            (call.session, call.is_in_history) = (Some(session), true);
            if is_new
                && let SessionKey::Sessionless(server) = call.session_key
                && let Some(client) = client.and_then(|client| self.processes.get_mut(client))
                && client.sessionless.len() < MAX_SESSIONLESS
            {
                client.sessionless.push(server);
            }
            self.history.add(handle, self.now, &mut self.calls);
            self.name_ends(handle, is_new);
        }
        if has_task {
            self.enter_named_task(handle, judge);
        }
        self.follow_short_trace(handle);
        self.find_cause(handle);
        self.find_owner(handle);
        let Some(call) = self.calls.get(handle) else { return };
        judge.judge(self, Change::Sent(call));
        let occasion = self.note_in_sender(handle).unwrap_or_default();
        self.note_in_session(handle, occasion);
        if has_task {
            self.begin_turn(handle);
            self.note_waiting(handle);
            self.note_cancel_request(handle);
        }
    }

    pub(super) fn note_late_sender(&mut self, call: Handle<Call>, pid: HostPid) {
        if let Some(call) = self.calls.open_mut(call) {
            call.sender = self.processes.with_pid(pid).map(|process| process.id);
        }
    }

    /// An HTTP session's id first appears in the response to its opener.
    pub(super) fn assign_session(&mut self, handle: Handle<Call>, key: SessionKey) {
        let Some(call) = self.calls.open_mut(handle).filter(|call| call.session_key != key) else { return };
        let opener = call.session.and_then(|before| {
            let openers = &mut self.sessions.get_mut(before)?.openers;
            Some(openers.remove(openers.iter().position(|opener| opener.call == call.id)?))
        });
        let (session, _) = self.sessions.enter(key, None, first_request(call), Role::Opener);
        (call.session_key, call.session) = (key, Some(session));
        if let Some((session, opener)) = self.sessions.get_mut(session).zip(opener) {
            session.add_opener(opener);
        }
        self.name_ends(handle, true);
    }

    pub(super) fn receive(
        &mut self,
        handle: Handle<Call>,
        by: HostPid,
        thread: u32,
        request: &Rc<Request>,
        judge: &mut impl Judge,
    ) {
        let receiver = self.enter_process(by, by.pid).id;
        // A redirected call is read again, by the same process or another.
        let (mut id, mut is_from_client) = (None, true);
        if let Some(call) = self.calls.get(handle) {
            (id, is_from_client) = (Some(call.id), call.direction == Direction::ToServer);
            match call.receiver {
                Some(earlier) if earlier == receiver => return,
                Some(_) => self.dismiss_receiver(handle, judge),
                None => {}
            }
        }
        let is_served = matches!(request.role, Role::Operation | Role::Work | Role::Fetch);
        let mut counted = SmallVec::<[_; 2]>::new();
        for (parent, context) in request.offers() {
            let (_, used) = self.traces.enter(receiver, parent.trace);
            used.note_received(parent.span, context);
            if is_served && is_from_client && !counted.contains(&parent.trace) {
                counted.push(parent.trace);
                used.note_served(id, request.role);
            }
        }
        self.errand_read(handle, receiver, thread);
        // It may have been cancelled before it was read.
        let Some(call) = self.calls.open_mut(handle) else { return };
        (call.receiver, call.read_by) = (Some(receiver), Some(thread));
        self.name_server_after(handle, receiver);
        let Some(call) = self.calls.get(handle) else { return };
        judge.judge(self, Change::Received(call));
        let task = call.task;
        if (call.request.role, call.transport) == (Role::Opener, Transport::Stdio)
            && let Some(program) = self.processes.get(receiver).and_then(|it| it.program.as_ref())
            && let Some(session) = call.session.and_then(|session| self.sessions.get_mut(session))
            && let Some(opener) = session.openers.iter_mut().find(|opener| opener.call == call.id)
        {
            opener.server = program.command;
        }
        if is_served || (call.is_plain() && request.id.is_some()) {
            self.serve_request(receiver, handle);
            if is_from_client {
                self.begin_job(receiver, handle, request);
            }
        }
        if let Some(task) = task {
            self.assign_worker(task, handle);
        }
    }

    pub(super) fn dismiss_receiver(&mut self, handle: Handle<Call>, judge: &mut impl Judge) {
        self.release(handle, judge);
        self.calls.open_mut(handle).into_iter().for_each(|call| call.receiver = None);
    }

    /// Returns whether the call was open.
    #[inline]
    pub(super) fn close(
        &mut self,
        handle: Handle<Call>,
        outcome: Outcome,
        at: Time,
        reply: Option<&Reply>,
        judge: &mut impl Judge,
    ) -> bool {
        if let Some(name) = reply.and_then(|reply| reply.server_name.as_deref()) {
            self.introduce_server(handle, name);
        }
        if let Some((call, reply)) = self.calls.open(handle).zip(reply) {
            if let Some(session) = call.session.and_then(|session| self.sessions.get_mut(session)) {
                session.is_memory_server |= reply.is_from_memory_server;
            }
            judge.judge(self, Change::Answered(call, reply));
        }
        self.note_reception(handle, outcome, judge);
        self.note_cancel(handle, outcome);
        let sent = self.release(handle, judge);
        self.end_turn(handle, outcome);
        if let Some(state) = reply.and_then(|reply| reply.pauses) {
            self.pause(handle, state, sent.unwrap_or_default(), judge);
        }
        let Some(call) = self.calls.open_mut(handle) else { return false };
        call.stage = Stage::Ended(at);
        if call.task.is_some() {
            self.note_waiting(handle);
        }
        self.errand_closed(handle, outcome);
        true
    }

    /// Notes a call in its sender's traces and works, if the sender is observed.
    fn note_in_sender(&mut self, call: Handle<Call>) -> Option<Occasion> {
        let call = self.calls.get(call)?;
        let primary = if call.carries_work() { call.request.carriers().next() } else { None };
        let follows_reconnect =
            primary.is_some_and(|(parent, _)| self.before_reconnect(call, parent.trace).is_some());
        let sender = self.processes.get_mut(call.sender?)?;
        sender.writes_other_formats |= call.request.offers().any(|(_, it)| it.format != Format::W3c);
        let mut occasion = Occasion { is_idle: !sender.is_busy(), ..Occasion::default() };
        if !occasion.is_idle && !call.request.is_bare() {
            self.works.note_passed_on(sender.id, &call.request);
        }
        let mut previous = None;
        for (parent, context) in call.request.carriers() {
            let (_, used) = self.traces.enter(sender.id, parent.trace);
            if used.is_being_served() {
                self.works.credit(sender.id, parent, call);
                occasion.is_for_request = true;
            }
            occasion.is_borrowed |= used.has_borrowed(parent.span);
            if previous != Some(parent) {
                used.note_parent(parent.span);
            }
            // Two carriers in one trace are one request.
            if previous.replace(parent).is_some_and(|previous| previous.trace == parent.trace) {
                continue;
            }
            used.note_sent(call, occasion.is_idle);
            if primary.is_some_and(|(primary, _)| primary == parent) {
                used.note_state(call, context, follows_reconnect);
            }
            if call.is_operation()
                && let Some(task) = used.task.and_then(|key| self.tasks.get_mut(key))
            {
                task.worked_during_pause |= task.state == TaskState::Interrupted;
            }
        }
        if let Some((parent, context)) = primary.filter(|(_, context)| context.has_state()) {
            sender.stateful.retain(|earlier| earlier.trace() != Some(parent.trace));
            push_recent(&mut sender.stateful, MAX_STATEFUL, context.clone());
        }
        Some(occasion)
    }

    fn note_in_session(&mut self, call: Handle<Call>, occasion: Occasion) {
        let Some(call) = self.calls.get(call) else { return };
        let Some(session) = call.session.and_then(|session| self.sessions.get_mut(session)) else { return };
        session.was_used_while_idle |= occasion.is_idle && call.is_operation();
        session.is_memory_server |= call.request.memory.as_ref().is_some_and(|access| !access.is_generic);
        let is_stand_in = call.is_operation()
            && call.sender.is_some()
            && session.openers.iter().all(|opener| opener.is_stand_in && opener.sender != call.sender);
        if (is_stand_in || call.request.role == Role::Opener) && call.request.carriers().next().is_some() {
            session.add_opener(Opener {
                call: call.id,
                host: call.host,
                request: call.request.clone(),
                sender: call.sender,
                began: call.began,
                server: if call.transport == Transport::Stdio { Digest::default() } else { call.server },
                was_for_request: occasion.is_for_request,
                is_stand_in,
                is_borrowed: occasion.is_borrowed,
            });
        }
    }

    /// Of a call that has ended. It lacks only what the rules say of it.
    #[inline]
    pub fn record(&self, call: &Call) -> record::Call {
        let outcome = call.outcome.unwrap_or(Outcome::Unanswered);
        let (client, server) = match call.direction {
            Direction::ToServer => (call.sender, call.receiver),
            Direction::ToClient => (call.receiver, call.sender),
        };
        let program = |process| self.processes.get(process)?.name().cloned();
        let place = |process| self.processes.get(process)?.program.as_ref()?.place.as_ref();
        // The session remembers an end that has exited.
        let (caller, callee) = (self.client_of(call), self.server_of(call));
        record::Call {
            key: call.id,
            request: call.request.clone(),
            protocol: call.protocol,
            direction: call.direction,
            transport: call.transport,
            tls: call.tls,
            session: self.session(call).and_then(|session| session.real_id()),
            task_id: call
                .request
                .task_id
                .as_deref()
                .cloned()
                .or_else(|| self.tasks.get(call.task?)?.id.clone()),
            client_pid: client.map(|client| client.pid.shown()),
            server_pid: server.map(|server| server.pid.shown()),
            client_program: client.and_then(program),
            server_program: server.and_then(program),
            client_service: caller.and_then(|client| client.name()),
            server_service: callee.and_then(|server| server.name()),
            client_place: client.and_then(|client| place(client).or_else(|| caller?.place())).cloned(),
            server_place: server.and_then(|server| place(server).or_else(|| callee?.place())).cloned(),
            server_address: call.address(),
            start: call.began,
            duration: call.ended().since(call.began),
            outcome,
            failure: call.failure.filter(|_| outcome == Outcome::Error),
            suspicion: None,
            judgement: Default::default(),
            is_unsettled: false,
        }
    }
}

fn first_request(&Call { began, written, .. }: &Call) -> FirstRequest {
    FirstRequest { began, owner: written.map_or(0, |it| it.pid), thread: written.map(|it| it.thread) }
}
