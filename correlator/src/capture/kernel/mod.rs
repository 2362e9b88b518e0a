//! All that needs privilege: loading the probes, attaching them, their maps, and reading `/proc`.
//! What this file exports is the whole interface, and only plain data passes through it.

mod btf;
mod cgroups;
mod libraries;
mod load;
mod object;
mod places;
pub mod privilege;
mod probes;
mod root;
mod targets;
mod tls;

pub use btf::{PATH as BTF_PATH, layout as kernel_layout};
pub use cgroups::Renewal;
pub use libraries::Libraries;
#[cfg(test)]
pub use libraries::is_known as is_known_library;
pub use load::{RingSize, check_kernel};
pub use places::Places;
pub use probes::{Probes, try_uprobes};
pub use targets::{Cgroup, Targets};
pub use tls::{CodeFile, Sight, StartLine, code_files, harm_of_uprobes};
