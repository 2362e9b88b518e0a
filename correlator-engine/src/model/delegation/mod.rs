//! Which work has been called off? `docs/cancels.md` has the reasoning.
//!
//! An *errand* is a request that sets work going: a message to an agent, or an MCP operation. What a process sends for
//! an errand is its child, so errands form trees, across processes. A cancel applies to all that is below it.
//!
//! | File | Job |
//! |---|---|
//! | `errand` | What is remembered |
//! | `lives` | Errands begin, are waited for, and end |
//! | `candidates`, `owners`, `hindsight` | Which errands a call may be for, and which it is for |
//! | `cancels`, `reviews` | Cancels are asked for and answered, and what they concern comes up for judgement |
//! | `chain` | The way from a cancel down to a call |
//! | `borders` | Where a tree enters this host, and where it leaves |

mod borders;
mod cancels;
mod candidates;
mod chain;
pub(super) mod errand;
mod hindsight;
mod lives;
mod owners;
mod reviews;

pub use borders::Fate;
pub use chain::Chain;
pub use errand::{Answer, Errand, Rival, Tie};
