//! One file a rule. Each asks the model about a change, and gives a violation or nothing.
//!
//! `precedence` lists the rules that are asked about a call, and says which violations are reported.
//! `findings` sums those into findings. `docs/architecture.md` shows how to add a rule.

mod after_cancel;
mod amendments;
mod attribution;
mod baggage_dropped;
mod bleed;
mod call_lists;
mod cancel_story;
mod carrier_conflict;
mod case;
mod catalogue;
mod caused;
mod context_dropped;
mod context_id_changed;
mod context_mutated;
mod crossed_context;
mod crossed_identity;
mod findings;
mod first_words;
mod ghost_call;
mod hop;
mod invalid_context;
mod join;
mod judge;
mod misplaced;
mod no_context;
mod policy;
mod precedence;
mod process_scoped_context;
mod reordered_fanout;
mod request_id_reused;
mod resume_without_child_id;
mod session_scoped_context;
mod spans;
mod stale_carrier;
mod standing;
mod story;
mod stray_call;
mod tainted_read;
mod task_scoped_context;
mod task_status_missing;
#[cfg(any(test, feature = "scenario"))]
#[cfg_attr(not(test), allow(unused, reason = "the binary's tests borrow only the plays"))]
pub mod tests;
mod text;
mod tracestate_dropped;
mod tracestate_lost_on_respawn;
mod values;
mod verdicts;
mod violation;
mod work_after_cancel;
mod write_after_cancel;

pub use judge::Options;
pub(crate) use judge::Rules;
pub use policy::{Policy, Suppression};
pub use spans::marks::Marks;
#[cfg(any(test, feature = "scenario"))]
pub use spans::tests as span_tests;
pub use text::Text;
