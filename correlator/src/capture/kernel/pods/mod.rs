//! The pods of this node, as the Kubernetes API server tells of them, and which of them are wanted.

mod client;
mod pod;
mod requirements;
mod selector;
#[cfg(test)]
mod tests;
mod watcher;
mod workload;

pub use pod::Pod;
pub use selector::{PodFlags, PodSelector};
pub use watcher::{News, Pods};
