//! Which cgroups are watched, as they and the selectors come and go.
//!
//! The probes decide on a new cgroup at once, by its path and its parent. Each is then reviewed here, where more is
//! known, such as a container's name.

mod changes;
mod cluster;
mod containers;
mod current;
mod hierarchy;
mod maps;
mod mounts;
mod review;
mod rules;
mod selectors;
#[cfg(test)]
mod tests;

pub use changes::{Changes, Overflow, Standing};
pub use current::{Selection, survey};
pub use maps::Maps;
pub use mounts::widest as widest_mount;
pub use selectors::{Selectors, Unit};
