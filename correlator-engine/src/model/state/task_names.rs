//! Which task a call or a notification means.

use std::{hash::Hash, num::NonZeroU64};

use compact_str::CompactString;

use super::{
    call::Call,
    session::SessionKey,
    task::{Task, TaskKey, Tasks, UNIQUE_ID},
};
use crate::wire::{Digest, Direction, Request};

impl Tasks {
    /// An id means something only to who issued it: the end of a session that gets requests in this direction,
    /// or one agent of a server.
    pub(in crate::model) fn key(
        &self,
        session: SessionKey,
        direction: Direction,
        name: impl Hash,
    ) -> TaskKey {
        TaskKey(NonZeroU64::MIN | self.hasher.hash_one((session, direction, name)))
    }

    /// The task that an id stands for in a call or its reply.
    pub(in crate::model) fn key_in(&self, call: &Call, id: &CompactString) -> TaskKey {
        let request = &call.request;
        let own = self.key(call.session_key, call.direction, (request.agent, id));
        if request.agent == Digest::default() || request.task_id.is_none() || self.get(own).is_some() {
            return own;
        }
        // One agent can have a path for each binding.
        match self.by_server.get(&self.hasher.hash_one((call.session_key, id))) {
            Some(&(key, is_json_rpc)) if id.len() >= UNIQUE_ID || is_json_rpc != request.id.is_some() => key,
            _ => own,
        }
    }

    /// Lets the other bindings of a call's server find the task that the call has made.
    pub(in crate::model) fn add_to_server(&mut self, key: TaskKey, call: &Call) {
        if let Some(Task { id: Some(id), .. }) =
            self.get(key).filter(|_| call.request.agent != Digest::default())
        {
            self.by_server
                .insert(self.hasher.hash_one((call.session_key, id)), (key, call.request.id.is_some()));
        }
    }

    /// A call that paused for input is repeated with the same arguments and the state that it was given.
    pub(in crate::model) fn round_trip_key(&self, call: &Call, state: Digest) -> TaskKey {
        let Request { method, tool, content, .. } = &*call.request;
        self.key(call.session_key, call.direction, (method, tool, content, state, call.sender))
    }

    /// The task that a call names.
    pub(in crate::model) fn named_by(&self, call: &Call) -> Option<TaskKey> {
        match &call.request.task_id {
            Some(id) => Some(self.key_in(call, id)),
            None => Some(self.round_trip_key(call, call.request.resumes()?)),
        }
    }
}
