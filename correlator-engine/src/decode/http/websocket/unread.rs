//! The open connections whose latest messages could not be read.

use crate::wire::{Pid, Position, StreamId};

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Unread {
    /// Something was missed, so any message that can be read ends it.
    Adrift,
    /// Calls come in a form that is not read, so the heartbeats between them prove nothing.
    Foreign,
}

/// An entry goes with its stream, so the cap on streams is its cap. Each has a state for either flow.
#[derive(Default)]
pub struct UnreadSockets(ahash::HashMap<StreamId, (Pid, [Option<Unread>; 2])>);

impl UnreadSockets {
    pub fn note(&mut self, at: &Position, why: Unread) {
        let (pid, flows) = self.0.entry(at.stream).or_default();
        *pid = at.pid;
        if flows[at.flow as usize] < Some(why) {
            flows[at.flow as usize] = Some(why);
        }
    }

    /// A message was read, which ends this state and any milder one.
    pub fn recover(&mut self, at: &Position, from: Unread) {
        let Some((_, flows)) = self.0.get_mut(&at.stream) else { return };
        flows[at.flow as usize].take_if(|why| *why <= from);
        if *flows == [None; 2] {
            self.closed(at.stream);
        }
    }

    pub fn closed(&mut self, stream: StreamId) {
        self.0.remove(&stream);
    }

    pub fn processes(&self) -> impl Iterator<Item = Pid> {
        self.0.values().map(|&(pid, _)| pid)
    }
}
