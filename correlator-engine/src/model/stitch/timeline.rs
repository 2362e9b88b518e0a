//! Holds each step briefly, so that a write seen late still takes its true place.

use std::collections::VecDeque;

use crate::{
    model::{state::call::Call, step::Step},
    table::{Counter, Handle, Ledger},
    wire::{LATE_WRITE, Time},
};

/// The hold's worth of steps at over 400,000 calls a second.
const MAX_HELD: usize = 65_536;

pub struct Timeline {
    steps: VecDeque<(Time, Step)>,
    released_until: Time,
    released_early: Counter,
}

impl Timeline {
    pub fn new(ledger: &mut Ledger) -> Self {
        Self {
            steps: VecDeque::new(),
            released_until: Time::default(),
            released_early: ledger.overflow("held steps"),
        }
    }

    /// The place in time of a step that happened then. It is never in the past that has been judged.
    pub fn place(&self, time: Time) -> Time {
        time.max(self.released_until)
    }

    /// Returns the step's place.
    #[inline]
    pub fn push(&mut self, time: Time, step: Step) -> Time {
        let time = self.place(time);
        if self.steps.back().is_none_or(|(last, _)| *last <= time) {
            self.steps.push_back((time, step));
        } else {
            self.steps.insert(self.steps.partition_point(|(other, _)| *other <= time), (time, step));
        }
        time
    }

    #[inline]
    pub fn pop_due(&mut self, now: Time) -> Option<(Time, Step)> {
        if self.steps.front()?.0 + LATE_WRITE <= now { self.pop() } else { None }
    }

    #[inline]
    pub fn pop_excess(&mut self) -> Option<(Time, Step)> {
        if self.steps.len() <= MAX_HELD {
            return None;
        }
        let span = self.steps.back()?.0.since(self.steps.front()?.0);
        self.released_early.add(u64::from(span < LATE_WRITE));
        self.pop()
    }

    /// The next calls to be opened, if they come soon.
    pub fn next_calls(&self, count: usize) -> impl Iterator<Item = Handle<Call>> {
        let steps = self.steps.iter().take(4 * count);
        steps
            .filter_map(|(_, step)| if let Step::Opened(call) = step { Some(*call) } else { None })
            .take(count)
    }

    /// Gives back the room that a burst took.
    pub fn shrink(&mut self) {
        if self.steps.capacity() > 8 * self.steps.len() + 4096 {
            self.steps.shrink_to(2 * self.steps.len());
        }
    }

    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    #[inline]
    fn pop(&mut self) -> Option<(Time, Step)> {
        self.released_until = self.steps.front()?.0;
        self.steps.pop_front()
    }
}
