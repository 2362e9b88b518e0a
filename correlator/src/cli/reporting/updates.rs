//! A finding is told when its level changes and at the end. A long run also tells how the counts grow in between.

use std::time::{Duration, Instant};

use crate::output::Outputs;
use correlator_engine::{Engine, record::Summary};

pub struct Updates {
    interval: Duration,
    next: Instant,
    /// Only spans are judged.
    pub has_no_wire: bool,
}

impl Updates {
    pub fn every(interval: Duration) -> Self {
        Self { interval, next: Instant::now() + interval, has_no_wire: false }
    }

    pub fn give_if_due(&mut self, engine: &mut Engine, outputs: &mut Outputs) {
        if self.next <= Instant::now() {
            self.next = Instant::now() + self.interval;
            engine.update_findings();
            engine.records().for_each(|record| outputs.record(&record));
            outputs.update(&Summary { has_no_wire: self.has_no_wire, ..engine.summary() });
        }
    }
}
