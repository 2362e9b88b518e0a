//! The protocols, in the order in which they are asked.

use super::{a2a::A2a, a2a_grpc::A2aGrpc, mcp::Mcp, parser::Parser};

/// MCP comes last, since it takes every JSON-RPC request.
const PARSERS: &[&dyn Parser] = &[&A2aGrpc, &A2a, &Mcp];

/// The answer of the first protocol that has one.
#[inline]
pub fn ask<T>(question: impl Fn(&dyn Parser) -> Option<T>) -> Option<T> {
    PARSERS.iter().find_map(|&parser| question(parser))
}
