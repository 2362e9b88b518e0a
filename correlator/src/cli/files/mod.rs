//! The files that a command writes.

mod custodian;
mod kept;
mod opened;
mod output_file;
mod path;
pub mod remote;

pub use custodian::Custodian;
pub use opened::{Files, Opened};
pub use output_file::InUse;

pub use crate::output::custody::Kind;
