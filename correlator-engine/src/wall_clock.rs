//! Between event time, which never jumps, and the wall clock, by which applications time their spans and users read
//! records. The two part when the clock is set, or the host is suspended.

use std::time::Duration;

use smallvec::SmallVec;

use crate::{
    record::Record,
    table::push_recent,
    wire::{Export, Time},
};

/// Only what is still in flight needs an earlier step.
const MAX_STEPS: usize = 16;
/// How far in the future a span may seem to end. A step is noticed late, and other hosts' clocks differ.
const LEEWAY: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct WallClock {
    /// From when on it was how many nanoseconds ahead, the latest last. Empty until it first steps.
    eras: SmallVec<[(Time, i64); 2]>,
}

impl WallClock {
    pub fn step(&mut self, time: Time, ahead: i64) {
        if self.eras.is_empty() {
            self.eras.push((Time(0), 0));
        }
        push_recent(&mut self.eras, MAX_STEPS, (time, ahead));
    }

    /// Puts the spans that arrive `now` on event time.
    pub fn take_in(&self, export: &mut Export, now: Time) {
        for span in export.spans.iter_mut().filter(|_| !self.eras.is_empty()) {
            span.end = self.to_event(span.end, now);
            span.start = self.to_event(span.start, span.end).min(span.end);
        }
    }

    /// Puts a record on the wall clock.
    pub fn give_out(&self, record: &mut Record) {
        let time = match record {
            Record::Call(call) => &mut call.start,
            Record::Cause(revised) => &mut revised.call.start,
            Record::Finding(finding) => &mut finding.time,
            Record::Gap(gap) => &mut gap.time,
        };
        if let Some((_, ahead)) = self.eras.iter().rfind(|(since, _)| since <= time) {
            *time = time.shifted(*ahead);
        }
    }

    /// By the latest era in which the clock can have shown this time before `now`, or else by the latest of all.
    fn to_event(&self, wall: Time, now: Time) -> Time {
        let readings =
            self.eras.iter().rev().map(|&(since, ahead)| (since, wall.shifted(ahead.saturating_neg())));
        let mut possible = readings.clone().filter(|&(since, time)| since <= time && time <= now + LEEWAY);
        possible.next().or(readings.clone().next()).map_or(wall, |(_, time)| time)
    }
}
