//! Holds each step briefly, so that a write seen late still takes its true place.

use std::collections::VecDeque;

use super::step::{Opening, Step};
use crate::wire::{CallId, LATE_WRITE, Time};

/// The hold's worth of steps at over 300,000 calls a second.
const MAX_HELD: usize = 65_536;

#[derive(Default)]
pub struct Timeline {
    steps: VecDeque<(Time, Step)>,
    released_until: Time,
    pub released_early: u64,
}

impl Timeline {
    /// Returns the step's place in time, which is never in the past that has been judged.
    pub fn push(&mut self, time: Time, step: Step) -> Time {
        let time = time.max(self.released_until);
        if self.steps.back().is_none_or(|(last, _)| *last <= time) {
            self.steps.push_back((time, step));
        } else {
            self.steps.insert(self.steps.partition_point(|(other, _)| *other <= time), (time, step));
        }
        time
    }

    /// A call's opening, if it is still held.
    pub fn opening(&mut self, call: CallId, time: Time) -> Option<&mut Opening> {
        let first = self.steps.partition_point(|(other, _)| *other < time);
        self.steps.range_mut(first..).take_while(|(other, _)| *other == time).find_map(|(_, step)| match step
        {
            Step::Opened(opening) if opening.call == call => Some(&mut **opening),
            _ => None,
        })
    }

    pub fn pop_due(&mut self, now: Time) -> Option<(Time, Step)> {
        self.steps.front().filter(|(time, _)| *time + LATE_WRITE <= now)?;
        self.pop()
    }

    pub fn pop_excess(&mut self) -> Option<(Time, Step)> {
        if self.steps.len() <= MAX_HELD {
            return None;
        }
        let span = self.steps.back()?.0.since(self.steps.front()?.0);
        self.released_early += u64::from(span < LATE_WRITE);
        self.pop()
    }

    pub fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    fn pop(&mut self) -> Option<(Time, Step)> {
        self.steps.pop_front().inspect(|(time, _)| self.released_until = *time)
    }
}
