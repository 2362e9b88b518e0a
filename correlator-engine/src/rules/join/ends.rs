//! The sends and arrivals of one name. Relays pass a name on and retries use it again, so there may be many.

use smallvec::SmallVec;

use crate::wire::{Arrival, JoinFact, JoinRecord};

/// A name with more sends than this is a constant of someone's, and no call's own.
const MAX_SENDS: usize = 8;

#[derive(Default)]
pub struct Ends<'a> {
    pub sends: SmallVec<[&'a JoinRecord; 2]>,
    pub arrivals: SmallVec<[&'a JoinRecord; 2]>,
}

impl<'a> Ends<'a> {
    /// Whether there are more than a call and its relays would have.
    pub fn are_too_many(&self) -> bool {
        self.sends.len() > MAX_SENDS || self.arrivals.len() > 2 * MAX_SENDS
    }

    /// The sends whose nodes had not received the name.
    pub fn origins(&self) -> impl Iterator<Item = &'a JoinRecord> {
        self.sends.iter().copied().filter(|send| relays(send).is_none())
    }

    /// The sends with which an arrival's node passed the name on.
    pub fn onward(&self, arrival: &JoinRecord) -> impl Iterator<Item = &'a JoinRecord> {
        self.sends.iter().copied().filter(|send| follows(send, arrival))
    }

    pub fn is_passed_on(&self, arrival: &JoinRecord) -> bool {
        self.onward(arrival).next().is_some()
    }

    /// Whether they cannot be shown to lie on one way with the send that `cancel` is about.
    pub fn may_be_several_calls(&self, cancel: &JoinRecord) -> bool {
        if self.are_too_many() {
            return true;
        }
        let has_sender = |arrival: &JoinRecord| {
            self.sends.iter().any(|send| send.context == arrival.context && !follows(send, arrival))
        };
        let is_linked = |send| self.arrivals.iter().any(|it| follows(send, it) && has_sender(it));
        let is_told = self.sends.iter().any(|send| send.actor.host == cancel.actor.host);
        let first = self.sends.iter().filter(|send| !is_linked(send)).count() + usize::from(!is_told);
        first > 1 || self.arrivals.iter().filter(|it| !self.is_passed_on(it)).count() > 1
    }
}

pub fn relays(send: &JoinRecord) -> Option<Arrival> {
    if let JoinFact::Sent { relays, .. } = send.fact { relays } else { None }
}

/// Both times are of one clock.
fn follows(send: &JoinRecord, arrival: &JoinRecord) -> bool {
    relays(send).is_some() && send.actor.host == arrival.actor.host && arrival.time <= send.time
}
