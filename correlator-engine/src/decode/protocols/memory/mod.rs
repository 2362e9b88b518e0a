//! Memory operations: which tools they are, and the entries that they write and return.

mod calls;
mod entries;
mod tools;

pub use calls::MemoryCalls;
pub use tools::{resource_read, tool_call};
