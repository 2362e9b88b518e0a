//! Lifecycles that outlast a call: A2A tasks, MCP tasks, and MCP calls that pause for input.

use std::{num::NonZeroU64, rc::Rc};

use compact_str::CompactString;
use smallvec::SmallVec;

use super::process::ProcessId;
use crate::{
    record::Lifecycle,
    table::{Ledger, Table, push_recent},
    wire::{CallId, Digest, Host, Pid, Request, SpanId, TaskState, Time, TraceId},
};

const MAX_TASKS: usize = 16_384;
/// How many ended tasks are remembered.
const MAX_ENDED: usize = 8192;
const MAX_TURNS: usize = 16;
/// An id this long is taken to be unique; a shorter one means something only to its owner.
pub const UNIQUE_ID: usize = 16;

/// Not a handle, since a call can name a task before anything is known of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TaskKey(pub(super) NonZeroU64);

pub struct Turn {
    pub call: CallId,
    pub request: Rc<Request>,
    pub follows_pause: bool,
    /// Of several processes on one port, each turn can go to another.
    pub worker: Option<ProcessId>,
    /// The parent ids that the worker sent during it. Known once it has ended.
    pub sent: SmallVec<[SpanId; 2]>,
}

impl Turn {
    pub fn is_in(&self, trace: TraceId) -> bool {
        self.request.is_continued_by(trace)
    }

    /// Whether the request is this turn's message, sent again.
    pub fn is_retried_by(&self, request: &Request) -> bool {
        request.message_id.is_some() && request.message_id == self.request.message_id
    }
}

pub struct Task {
    pub key: TaskKey,
    /// Absent for a call that paused for input, which has no id of its own.
    pub id: Option<CompactString>,
    /// Who read its latest turn or, with none seen, who was first asked about it.
    pub worker: Option<ProcessId>,
    pub state: TaskState,
    /// When it was first seen in that state, and in the reply to which call.
    pub since: Time,
    pub told_by: Option<CallId>,
    pub teller: Option<ProcessId>,
    /// That was the whole task as it stood, which a replay of its history may follow.
    pub was_told_by_snapshot: bool,
    /// The latest last.
    pub turns: SmallVec<[Turn; 1]>,
    /// The worker sent operations in one of its traces while it was interrupted.
    pub worked_during_pause: bool,
    /// The statuses that it has reported.
    pub statuses: SmallVec<[Digest; 2]>,
    /// The `contextId` that it was first reported with, and in the reply to which call.
    pub conversation: Option<(Digest, Option<CallId>)>,
    /// Whose digest that is.
    pub(in crate::model) conversation_host: Host,
}

impl Task {
    pub fn lifecycle(&self) -> Lifecycle {
        match &self.id {
            Some(id) => Lifecycle::Task(id.clone()),
            None => Lifecycle::RoundTrip(self.turns.first().map(|first| first.call)),
        }
    }

    /// Whether a new message has been given its id, which is too short to be unique, and so may begin another task.
    pub fn may_be_namesake(&self, call: CallId, request: &Request) -> bool {
        request.task_id.is_none()
            && self.id.as_ref().is_some_and(|id| id.len() < UNIQUE_ID)
            && self.conversation.is_some_and(|(_, told_by)| told_by != Some(call))
    }

    pub(in crate::model) fn add_turn(&mut self, call: CallId, request: &Rc<Request>, follows_pause: bool) {
        push_recent(
            &mut self.turns,
            MAX_TURNS,
            Turn { call, request: request.clone(), follows_pause, worker: None, sent: SmallVec::new() },
        );
    }
}

pub struct Tasks {
    /// Those that have ended are set aside.
    tasks: Table<TaskKey, Task>,
    /// By the hash of a host and an id.
    ended_by_id: Table<u64, TaskKey>,
    /// A push notification names no server, so it is known by the hash of who sends or gets it, and its id.
    /// It is nobody's if that fits two tasks.
    parties: Table<u64, Option<TaskKey>>,
    /// A2A tasks by the hash of their server and id, with whether they were made over JSON-RPC.
    pub(super) by_server: Table<u64, (TaskKey, bool)>,
    /// When each task that is being served was last heard of.
    pub(in crate::model) active: Table<TaskKey, Time>,
    pub(super) hasher: ahash::RandomState,
}

impl Tasks {
    pub fn new(ledger: &mut Ledger) -> Self {
        Self {
            tasks: Table::with_side(ledger.live("tasks", MAX_TASKS), ledger.recent("ended tasks", MAX_ENDED)),
            ended_by_id: Table::new(ledger.recent("ended task ids", MAX_ENDED)),
            parties: Table::new(ledger.recent("task parties", MAX_TASKS)),
            by_server: Table::new(ledger.recent("task servers", MAX_TASKS)),
            active: Table::new(ledger.live("active tasks", MAX_TASKS)),
            hasher: Default::default(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.tasks.is_empty()
    }

    pub fn get(&self, key: TaskKey) -> Option<&Task> {
        self.tasks.get(&key)
    }

    /// The last to end with this id, on whichever server.
    pub fn ended_named(&self, host: Host, id: &CompactString) -> Option<&Task> {
        self.get(*self.ended_by_id.get(&self.hasher.hash_one((host, id)))?)
            .filter(|task| task.state.is_terminal())
    }
}

impl Tasks {
    pub(in crate::model) fn get_mut(&mut self, key: TaskKey) -> Option<&mut Task> {
        self.tasks.touch(&key)
    }

    pub(in crate::model) fn add_party(&mut self, key: TaskKey, party: ProcessId, is_worker: bool) {
        if let Some(Task { id: Some(id), .. }) = self.tasks.get(&key) {
            let known =
                self.parties.touch_or_insert_with(self.hasher.hash_one((party, is_worker, id)), || Some(key));
            known.take_if(|known| *known != key && id.len() < UNIQUE_ID);
            known.iter_mut().for_each(|known| *known = key);
        }
    }

    pub(in crate::model) fn of_party(
        &self,
        party: ProcessId,
        is_worker: bool,
        id: &CompactString,
    ) -> Option<TaskKey> {
        self.parties.get(&self.hasher.hash_one((party, is_worker, id))).copied()?
    }

    /// Returns a task that had to make room.
    pub(in crate::model) fn create(
        &mut self,
        key: TaskKey,
        id: Option<CompactString>,
        owner: Pid,
        since: Time,
    ) -> Option<Task> {
        self.tasks.remove(&key);
        let evicted = self.tasks.make_room().map(|(key, task)| {
            self.active.remove(&key);
            task
        });
        let task = Task {
            key,
            id,
            worker: None,
            state: TaskState::Unknown,
            since,
            told_by: None,
            teller: None,
            was_told_by_snapshot: false,
            turns: SmallVec::new(),
            worked_during_pause: false,
            statuses: SmallVec::new(),
            conversation: None,
            conversation_host: Host::default(),
        };
        self.tasks.on_behalf_of(owner).insert(key, task);
        evicted
    }

    /// Files a task that has reached a terminal state.
    pub(in crate::model) fn retire(&mut self, key: TaskKey, host: Host) {
        let Some((handle, task)) = self.tasks.handle(&key).zip(self.tasks.get(&key)) else { return };
        if let Some(id) = &task.id
            && !self.tasks.is_aside(handle)
        {
            self.ended_by_id.insert(self.hasher.hash_one((host, id)), key);
        }
        self.tasks.set_aside(handle);
    }
}
