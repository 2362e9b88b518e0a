//! Whom capture delivers to.

use correlator_engine::wire::{Event, Skip};

/// Takes events, and may answer with bytes that need no copying.
pub trait Consumer {
    fn event(&mut self, event: Event);
    fn next_skip(&mut self) -> Option<Skip>;
}
