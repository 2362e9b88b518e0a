//! The options on how to judge and where to report, which several commands share.

mod options;
mod prepare;

pub use options::Reporting;
pub use prepare::Prepared;
