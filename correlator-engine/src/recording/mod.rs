//! What `--record` writes and `replay` reads: all that the model was given, and when time moved on.
//!
//! `format`, `clues` and `names` are the file's own types. `tape` and `restore` convert to and from them.

mod clues;
pub(crate) mod format;
mod names;
mod parts;
mod place;
pub(crate) mod restore;
pub(crate) mod tape;

pub use format::{Header, Line};
pub use parts::Parts;
pub(crate) use tape::Tape;
