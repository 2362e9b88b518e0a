//! Which descriptors have carried each stream, since the kernel reports a close by number alone.

use std::{collections::BTreeMap, ops::RangeInclusive};

use smallvec::SmallVec;

use crate::wire::{Flow, Pid, Position, StreamId};

/// A log pipe may have more writers. Those beyond this go untracked, which costs only a hint.
const MAX_USERS: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub struct User {
    pub pid: Pid,
    descriptor: u32,
    /// Indexed by flow.
    pub flows: [bool; 2],
}

#[derive(Default)]
pub struct Users(SmallVec<[User; 2]>);

impl Users {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn any_in(&self, flow: Flow) -> bool {
        self.0.iter().any(|user| user.flows[flow as usize])
    }

    pub fn remove(&mut self, pid: Pid, descriptor: u32) -> Option<User> {
        Some(self.0.remove(self.position(pid, descriptor)?))
    }

    fn position(&self, pid: Pid, descriptor: u32) -> Option<usize> {
        self.0.iter().position(|user| (user.pid, user.descriptor) == (pid, descriptor))
    }
}

/// Bounded by the streams, each of which lists its entries here as its [`Users`].
#[derive(Default)]
pub struct Descriptors(BTreeMap<(Pid, u32), StreamId>);

impl Descriptors {
    /// Returns the stream that the number named before, if another.
    pub fn note(&mut self, at: &Position, users: &mut Users) -> Option<StreamId> {
        if let Some(known) = users.position(at.pid, at.descriptor) {
            users.0[known].flows[at.flow as usize] = true;
            return None;
        }
        if users.0.len() == MAX_USERS || !at.has_descriptor() {
            return None;
        }
        let flows = [at.flow == Flow::Read, at.flow == Flow::Write];
        users.0.push(User { pid: at.pid, descriptor: at.descriptor, flows });
        self.0.insert((at.pid, at.descriptor), at.stream)
    }

    /// Passes over a number that has been given to `reopened` since.
    pub fn take(
        &mut self,
        pid: Pid,
        range: &RangeInclusive<u32>,
        reopened: Option<StreamId>,
    ) -> Option<(u32, StreamId)> {
        let is_new = |descriptor: u32, stream: &StreamId| {
            descriptor == *range.start() && reopened.is_some_and(|it| stream.is_carried_by(it))
        };
        let (&key, _) = self.0.range((pid, *range.start())..).find(|(key, stream)| !is_new(key.1, stream))?;
        if key > (pid, *range.end()) {
            return None;
        }
        Some((key.1, self.0.remove(&key)?))
    }

    pub fn forget(&mut self, stream: StreamId, users: &Users) {
        for user in &users.0 {
            if self.0.get(&(user.pid, user.descriptor)) == Some(&stream) {
                self.0.remove(&(user.pid, user.descriptor));
            }
        }
    }
}
