//! What stands for content once decoding is done with it.

/// Stands for content that may be compared but not kept. Its key is random and never leaves the process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Digest(pub u64);
