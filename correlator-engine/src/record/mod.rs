//! What the engine hands to the outputs. The serialised names are the contract with users.

mod cause;
mod evidence;
mod identity;
mod level;
mod records;
mod rule;
mod summary;

pub use cause::{Chain, Judgement, Link, Stretch, Verdict};
pub(crate) use evidence::phrase;
pub use evidence::{Evidence, Label, Lifecycle, Phrase, Value};
pub use identity::{Fingerprint, Identity};
pub use level::Level;
pub use records::{Call, Finding, Record, Revised, Revision, Sample, Suspicion, Written};
pub use rule::Rule;
pub use summary::{LevelCounts, Summary, Survivor, Verdicts};
