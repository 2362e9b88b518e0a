//! The options on how to judge and where to report, which several commands share.

mod ci;
mod options;
mod prepare;
mod updates;

pub use options::Reporting;
pub use prepare::{Prepared, UnstartedGate};
pub use updates::Updates;
