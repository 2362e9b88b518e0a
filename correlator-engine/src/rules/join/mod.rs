//! Faults whose evidence lies on several hosts. `docs/fleet.md` has the reasoning.
//!
//! | File | Runs on | Job |
//! |---|---|---|
//! | `teller` | A node | Makes a record of each call that crosses hosts, and of the cancels and writes that concern one |
//! | `joiner` | A gate | Keeps the records that are filed under one id together, and has them judged |
//! | `ends` | A gate | Says how the sends and arrivals of one name hang together |
//! | `lost_context`, `late_write` | A gate | Judge those records |

mod ends;
mod joiner;
mod late_write;
mod lost_context;
mod parties;
mod teller;
#[cfg(test)]
mod tests;

pub use joiner::Joiner;
pub use teller::Teller;
