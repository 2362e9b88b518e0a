//! Lifecycles that outlast a call: A2A tasks, MCP tasks, and MCP calls that pause for input.

use std::{hash::Hash, rc::Rc};

use compact_str::CompactString;
use smallvec::SmallVec;

use super::{Call, ProcessId, step::SessionKey};
use crate::{
    table::{Evictions, Table, push_recent},
    wire::{CallId, Digest, Host, Request, SpanId, TaskState, Time, TraceId},
};

const MAX_TASKS: usize = 16_384;
/// How many ended tasks are remembered, and how many cancelled ones of a trace.
const MAX_ENDED: usize = 8192;
const MAX_CANCELLED: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TaskKey(u64);

pub struct Turn {
    pub call: CallId,
    pub request: Rc<Request>,
    pub follows_pause: bool,
    /// The parent ids that the worker sent during it. Known once it has ended.
    pub sent: SmallVec<[SpanId; 2]>,
}

impl Turn {
    pub fn is_in(&self, trace: TraceId) -> bool {
        self.request.traces().any(|own| own == trace)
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
    pub worker: Option<ProcessId>,
    pub state: TaskState,
    /// When it was first seen in that state, and in the reply to which call.
    pub since: Time,
    pub told_by: Option<CallId>,
    /// That was the whole task as it stood, which a replay of its history may follow.
    pub was_told_by_snapshot: bool,
    /// The latest last.
    pub turns: SmallVec<[Turn; 1]>,
    /// The worker sent operations in one of its traces while it was interrupted.
    pub worked_during_pause: bool,
    /// The statuses that it has reported.
    pub statuses: SmallVec<[Digest; 4]>,
}

impl std::fmt::Display for Task {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match (&self.id, self.turns.first()) {
            (Some(id), _) => write!(f, "task {id}"),
            (None, Some(first)) => write!(f, "the round trip of {}", first.call),
            (None, None) => f.write_str("a round trip"),
        }
    }
}

pub struct Tasks {
    pub(super) live: Table<TaskKey, Task>,
    ended: Table<TaskKey, Task>,
    ended_by_id: Table<(Host, CompactString), TaskKey>,
    cancelled: Table<TraceId, SmallVec<[TaskKey; 1]>>,
    /// A push notification names no server, so it is known by who sends or gets it.
    pub(super) parties: Table<(ProcessId, bool, CompactString), TaskKey>,
    /// When each task that is being served was last heard of.
    pub(super) active: Table<TaskKey, Time>,
    hasher: ahash::RandomState,
}

impl Tasks {
    pub fn new() -> Self {
        Self {
            live: Table::new("tasks", MAX_TASKS),
            ended: Table::new("ended tasks", MAX_ENDED),
            ended_by_id: Table::new("ended task ids", MAX_ENDED),
            cancelled: Table::new("cancelled traces", MAX_ENDED),
            parties: Table::new("task parties", MAX_TASKS),
            active: Table::new("active tasks", MAX_TASKS),
            hasher: Default::default(),
        }
    }

    pub fn get(&self, key: TaskKey) -> Option<&Task> {
        self.live.get(&key).or_else(|| self.ended.get(&key))
    }

    pub fn get_mut(&mut self, key: TaskKey) -> Option<&mut Task> {
        self.live.touch(&key).or_else(|| self.ended.get_mut(&key))
    }

    /// The last to end with this id, on whichever server.
    pub fn ended_named(&self, host: Host, id: &CompactString) -> Option<&Task> {
        self.ended.get(self.ended_by_id.get(&(host, id.clone()))?)
    }

    /// The latest first.
    pub fn cancelled_in(&self, trace: TraceId) -> impl Iterator<Item = &Task> {
        let tasks = self.cancelled.get(&trace).into_iter().flatten().rev().filter_map(|&key| self.get(key));
        // A new task may have taken over the key.
        tasks.filter(move |task| {
            task.state == TaskState::Cancelled && task.turns.iter().any(|turn| turn.is_in(trace))
        })
    }

    /// An id means something only to the server, or in the session, that issued it.
    pub fn key(&self, session: SessionKey, name: impl Hash) -> TaskKey {
        let home = match session {
            SessionKey::Sessionless { server, .. } => SessionKey::Sessionless { server, client: None },
            session => session,
        };
        TaskKey(self.hasher.hash_one((home, name)))
    }

    /// A call that paused for input is repeated with the same arguments and the state that it was given.
    pub fn round_trip_key(&self, call: &Call, state: Digest) -> TaskKey {
        self.key(
            call.session,
            (&call.request.method, &call.request.tool, call.request.content, state, call.sender),
        )
    }

    /// The task that a request names.
    pub fn named_by(&self, call: &Call) -> Option<TaskKey> {
        match (&call.request.task_id, call.request.resumes) {
            (Some(id), _) => Some(self.key(call.session, id)),
            (None, state) => Some(self.round_trip_key(call, state?)),
        }
    }

    /// Returns a task that had to make room.
    pub fn create(&mut self, key: TaskKey, id: Option<&CompactString>, since: Time) -> Option<Task> {
        let evicted = self.live.make_room().map(|(_, task)| task);
        let task = Task {
            key,
            id: id.cloned(),
            worker: None,
            state: TaskState::Unknown,
            since,
            told_by: None,
            was_told_by_snapshot: false,
            turns: SmallVec::new(),
            worked_during_pause: false,
            statuses: SmallVec::new(),
        };
        self.ended.remove(&key);
        self.live.insert(key, task);
        evicted
    }

    /// Files a task that has reached a terminal state.
    pub fn retire(&mut self, key: TaskKey, host: Host) {
        if let Some(task) = self.live.remove(&key) {
            task.id.iter().for_each(|id| self.ended_by_id.insert((host, id.clone()), key));
            self.ended.insert(key, task);
        }
        let Some(task) = self.ended.get(&key).filter(|task| task.state == TaskState::Cancelled) else {
            return;
        };
        for trace in task.turns.iter().flat_map(|turn| turn.request.traces()) {
            let keys = self.cancelled.touch_or_default(trace);
            if !keys.contains(&key) {
                push_recent(keys, MAX_CANCELLED, key);
            }
        }
    }

    pub fn report(&self, evictions: &mut Evictions) {
        self.live.report(evictions);
    }
}
