//! From the kernel's monotonic time to event time, by one offset, so that a clock step reorders nothing. The
//! engine is told of each step.

use std::time::{Duration, SystemTime};

use nix::time::{ClockId, clock_gettime};

use correlator_engine::wire::{Event, Time};

/// Less than the rounding of spans' times. A reading that took half as long is not trusted.
const SMALLEST_STEP: u64 = 1_000_000;

pub struct Clock {
    boot: u64,
    /// How far the wall clock was ahead when it was last read, and when that was.
    ahead: i64,
    checked: u64,
}

/// The wall clock, with the monotonic one just before and after.
struct Reading {
    before: u64,
    wall: u64,
    after: u64,
}

impl Reading {
    fn take() -> Self {
        let wall = || SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
        Self { before: monotonic(), wall: wall(), after: monotonic() }
    }
}

impl Clock {
    pub fn new() -> Self {
        let Reading { wall, after, .. } = Reading::take();
        Self { boot: wall.saturating_sub(after), ahead: 0, checked: after }
    }

    /// The step that the wall clock has made since it was last read, if any.
    pub fn step(&mut self) -> Option<Event<'static>> {
        self.compare(Reading::take())
    }

    fn compare(&mut self, Reading { before, wall, after }: Reading) -> Option<Event<'static>> {
        if after - before > SMALLEST_STEP / 2 {
            return None;
        }
        let checked = std::mem::replace(&mut self.checked, after);
        let ahead = wall.wrapping_sub(self.to_event(after).0) as i64;
        if ahead.abs_diff(self.ahead) < SMALLEST_STEP {
            return None;
        }
        self.ahead = ahead;
        Some(Event::ClockStep { time: self.to_event(checked), ahead })
    }

    pub fn now(&self) -> Time {
        self.to_event(monotonic())
    }

    pub fn to_event(&self, kernel: u64) -> Time {
        Time(self.boot + kernel)
    }

    pub fn to_kernel(&self, time: Time) -> u64 {
        time.0.saturating_sub(self.boot)
    }
}

pub fn monotonic() -> u64 {
    Duration::from(clock_gettime(ClockId::CLOCK_MONOTONIC).expect("Linux has this clock")).as_nanos() as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_step_is_told_once_and_a_slow_reading_is_none() {
        const SECOND: u64 = 1_000_000_000;
        let mut clock = Clock { boot: 100 * SECOND, ahead: 0, checked: 0 };
        let mut read = |before, wall, after| {
            let [before, wall, after] = [before, wall, after].map(|seconds: u64| seconds * SECOND);
            let Event::ClockStep { time, ahead } = clock.compare(Reading { before, wall, after })? else {
                panic!()
            };
            Some((time.0 / SECOND, ahead / SECOND as i64))
        };
        assert_eq!([read(1, 101, 1), read(2, 102, 3)], [None, None]);
        assert_eq!([read(4, 164, 4), read(5, 165, 5)], [Some((101, 60)), None]);
        assert_eq!(read(6, 76, 6), Some((105, -30)));
    }
}
