//! Which of what a process sends repeats what it was brought.
//!
//! Content is compared here, as SipHash digests under the run's key, and only the matches go on. So no digest of a
//! prompt's pieces reaches the model or a recording.

pub mod credentials;
mod matcher;
mod pieces;
pub mod strings;
mod values;

pub use matcher::{Matcher, Surroundings};
