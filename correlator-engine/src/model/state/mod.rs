//! The parts of the world, one for each kind of thing that it knows.

pub mod call;
pub mod call_index;
pub mod directory;
pub mod forest;
pub mod history;
pub mod places;
pub mod process;
pub mod service;
pub mod serving;
pub mod session;
pub mod succession;
pub mod task;
mod task_names;
pub mod test_log;
pub mod traces;
