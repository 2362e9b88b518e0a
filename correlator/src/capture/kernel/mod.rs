//! All that needs privilege: loading the probes, attaching them, choosing the targets, and reading `/proc`. It runs
//! in the keeper, which `requests.rs` is the way to. `doctor` uses the rest of what this file exports.

mod btf;
mod call;
mod features;
mod libraries;
mod load;
mod object;
mod places;
mod pods;
pub mod privilege;
mod probes;
pub mod requests;
mod root;
mod selection;
mod server;
mod targets;
mod tls;
mod trees;

pub use btf::{PATH as BTF_PATH, layout as kernel_layout};
pub use features::{check_btf, try_features};
pub use libraries::Search;
#[cfg(test)]
pub use libraries::is_known as is_known_library;
pub use load::RingSize;
pub use object::Words;
pub use pods::{PodFlags, PodSelector};
pub use probes::try_uprobes;
pub use selection::{Overflow, Selectors, Standing, Unit, survey, widest_mount};
pub use server::serve;
pub use targets::{Targets, Wanted};
pub use tls::{CodeFile, Sight, StartLine, code_files, harm_of_uprobes};
