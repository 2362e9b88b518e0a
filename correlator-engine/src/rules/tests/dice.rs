//! The seeded choices of a generated program.

use std::cell::{Cell, RefCell};

pub struct Dice {
    pub random: RefCell<fastrand::Rng>,
    serial: Cell<u64>,
}

impl Dice {
    pub fn new(random: fastrand::Rng) -> Self {
        Self { random: random.into(), serial: Cell::new(0x10_0000) }
    }

    pub fn below(&self, limit: usize) -> usize {
        self.random.borrow_mut().usize(..limit)
    }

    pub fn one_in(&self, times: usize) -> bool {
        self.below(times) == 0
    }

    /// A number that has not been used for a trace, a span or a name.
    pub fn fresh(&self) -> u64 {
        self.serial.replace(self.serial.get() + 1)
    }
}
