//! All that needs privilege: loading the probes, attaching them, their maps, and reading `/proc`.
//! What this file exports is the whole interface, and only plain data passes through it.

mod btf;
mod call;
mod cgroups;
mod features;
mod libraries;
mod load;
mod object;
mod places;
pub mod pods;
pub mod privilege;
mod probes;
mod root;
mod targets;
mod tls;

pub use btf::{PATH as BTF_PATH, layout as kernel_layout};
pub use cgroups::Renewal;
pub use features::{check_btf, try_features};
pub use libraries::Libraries;
#[cfg(test)]
pub use libraries::is_known as is_known_library;
pub use load::RingSize;
pub use places::Places;
pub use probes::{Probes, try_uprobes};
pub use targets::{Cgroup, Targets};
pub use tls::{CodeFile, Sight, StartLine, code_files, harm_of_uprobes};
