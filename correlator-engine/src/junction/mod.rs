//! Gives the two ends of a call the same names, where their addresses do not: behind address translation or a
//! proxy, and on two hosts. The model then pairs them as it pairs any others.
//!
//! `sights` remembers each end's requests, `choice` finds the other end of one, and `names` renames what one end saw.
//! `queue` holds all observations back, in their order, while a choice waits for evidence.

mod choice;
mod names;
mod queue;
mod sights;

pub use queue::Junction;
