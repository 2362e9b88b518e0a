//! Gives the lines of recordings to an engine. The caller opens the files.

mod alignment;
mod offsets;
#[cfg(test)]
pub mod parts_tests;
mod player;
mod reader;
mod survey;
#[cfg(test)]
pub mod tests;

pub use player::Player;
pub use reader::{Reader, is_recording};
