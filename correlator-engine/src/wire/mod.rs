//! The plain types that all stages share. They depend on nothing else in this crate.

mod call;
mod clues;
mod context;
mod digest;
mod event;
mod gap;
mod host;
mod join;
mod message;
mod observation;
mod place;
mod software;
mod span;
mod time;

pub use call::*;
pub use clues::*;
pub use context::*;
pub use digest::*;
pub use event::*;
pub use gap::*;
pub use host::*;
pub use join::*;
pub use message::*;
pub use observation::*;
pub use place::*;
pub use software::*;
pub use span::*;
pub use time::*;
