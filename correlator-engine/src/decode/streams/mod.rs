//! The first stage: which stream a transfer belongs to, the order of its pieces, and what the stream carries.

pub mod connections;
pub mod content;
pub mod descriptors;
pub mod encrypted;
mod framed;
mod half;
pub mod io_uring;
pub mod programs;
pub mod reader;
pub mod sequence;
mod shared_write;
pub mod stream;

pub const MAX_STREAMS: usize = 32_768;
