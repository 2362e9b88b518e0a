//! The split in two. The process that the user started parses the wire and listens, without root or any
//! capability. A child of it, the *keeper*, stays privileged, and does a few things on request.

mod channel;
mod demotion;
mod process;

pub use channel::Channel;
pub use demotion::Demotion;
pub use process::{Errand, Keeper};
