//! Gives the lines of recordings to an engine. The caller opens the files.

#[cfg(test)]
mod parts_tests;
mod player;
mod reader;
#[cfg(test)]
pub mod tests;

pub use player::Player;
pub use reader::{Reader, is_recording};
