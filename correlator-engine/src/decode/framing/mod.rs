//! The second stage: where a message begins and ends, and where its parts do.

pub(super) mod framer;
pub(super) mod headers;
pub mod json;
pub mod protobuf;
pub(super) mod sse;
