//! Started without privilege, `run` and `watch` start themselves again through `sudo`.
//!
//! `sudo` drops the environment and closes descriptors, and its user may not signal it. So the first process stays,
//! and hands all of those to the second over a socket. That needs no setting in sudoers, and puts no variable in a log.

mod caller;
mod elevated;
mod parcel;

pub use caller::{is_needed, run};
pub use elevated::take_over;
