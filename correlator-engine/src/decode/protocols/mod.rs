//! The last stage: what a message means in its protocol.

pub mod a2a;
pub mod a2a_grpc;
pub mod carrier;
pub mod echoes;
pub mod interpret;
pub mod jsonrpc;
pub mod mcp;
pub mod memory;
pub mod task;
