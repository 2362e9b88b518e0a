//! The second stage: where a message begins and ends, and where its parts do.

pub mod event_stream;
pub(super) mod framer;
pub(super) mod frames;
pub(super) mod headers;
mod http1;
pub mod json;
mod json_scan;
pub mod json_sequence;
pub mod protobuf;
pub(super) mod sse;
