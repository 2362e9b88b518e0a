//! What `--record` writes and `replay` reads: all that the model was given, and when time moved on.
//!
//! `format` and `names` are the file's own types. `capture` and `restore` convert to and from them.

mod capture;
mod format;
mod names;
mod player;
mod reader;
mod restore;
#[cfg(test)]
pub mod tests;

pub use capture::Tape;
pub use format::{Header, Line};
pub use player::Player;
pub use reader::{Reader, is_recording};
