//! From the kernel's monotonic time to event time, by one offset, so that a clock step reorders nothing.

use std::time::{Duration, SystemTime};

use nix::time::{ClockId, clock_gettime};

use correlator_engine::wire::Time;

pub struct Clock {
    boot: u64,
}

impl Clock {
    pub fn new() -> Self {
        let wall = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
        Self { boot: wall.saturating_sub(monotonic()) }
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
