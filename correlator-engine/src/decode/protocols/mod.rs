//! The last stage: what a message means in its protocol.
//!
//! To add a protocol, implement [`parser::Parser`] in a new file and name it in `registry.rs`.

pub mod a2a;
mod a2a_grpc;
pub mod carrier;
mod echoes;
pub mod grpc_shapes;
pub mod interpret;
mod jsonrpc;
pub mod mcp;
mod memory;
pub mod parser;
pub mod registry;
pub mod reply;
mod task;
pub mod task_state;
