//! The capabilities that correlator needs in place of root.

use rustix::thread::{CapabilitySet as Set, CapabilitySets, capabilities, set_capabilities};

use super::tls::uprobe_support;

pub struct Need {
    capabilities: Set,
    purpose: &'static str,
}

pub const PROBES: Need = Need { capabilities: Set::BPF.union(Set::PERFMON), purpose: "load the probes" };
/// For `/proc/PID/map_files`.
const LIBRARIES: Need = Need {
    capabilities: Set::CHECKPOINT_RESTORE,
    purpose: "open a library that was replaced on disk after it was loaded",
};
const PERF_EVENTS: Need =
    Need { capabilities: Set::SYS_ADMIN, purpose: "read TLS on a kernel without multi-uprobe links" };
const OTHER_USERS: Need = Need {
    capabilities: Set::SYS_PTRACE.union(Set::DAC_READ_SEARCH),
    purpose: "read the TLS of other users' processes",
};

/// What this process may not do, though it can observe plain traffic, and the remedy for each. Its own
/// children are its own user's, and load their libraries after it starts.
pub fn shortfalls(of_own_children: bool) -> Vec<(String, String)> {
    let is_old = !uprobe_support().has_multi_links;
    let describe = |need: Need| {
        Some((
            format!("not permitted to {}", need.purpose),
            format!("grant {}, or run as root", need.missing()?),
        ))
    };
    let mut needs = Vec::from_iter(is_old.then_some(PERF_EVENTS));
    if !of_own_children {
        needs.extend((!is_old).then_some(LIBRARIES));
        needs.push(OTHER_USERS);
    }
    needs.into_iter().filter_map(describe).collect()
}

impl Need {
    /// The names of the capabilities that this process lacks, if any.
    pub fn missing(&self) -> Option<String> {
        self.missing_from(capabilities(None).map_or(Set::empty(), |own| own.effective))
    }

    pub fn is_wholly_missing(&self) -> bool {
        self.missing() == self.missing_from(Set::empty())
    }

    fn missing_from(&self, mut held: Set) -> Option<String> {
        if held.contains(Set::SYS_ADMIN) {
            held |= Set::BPF | Set::PERFMON | Set::CHECKPOINT_RESTORE;
        }
        if held.contains(Set::DAC_OVERRIDE) {
            held |= Set::DAC_READ_SEARCH;
        }
        let names: Vec<_> =
            (self.capabilities - held).iter_names().map(|it| format!("CAP_{}", it.0)).collect();
        (!names.is_empty()).then(|| names.join(" and "))
    }
}

/// Why the kernel may have answered a probe with `EPERM`, and what to do.
pub fn refusal() -> String {
    match PROBES.missing() {
        Some(names) => format!("not permitted to load eBPF probes; grant {names}, or run as root"),
        None => "not permitted to load eBPF probes, though the capabilities are there; run outside any user \
                 namespace, and check for a seccomp filter, a security module or kernel lockdown"
            .into(),
    }
}

/// The packaged unit grants `CAP_SYS_ADMIN` for the kernels that need it. On others, not even the keeper gets it.
pub fn shed_what_is_needless() -> rustix::io::Result<()> {
    let mut held = capabilities(None)?;
    let has_narrower = held.effective.contains(PROBES.capabilities | LIBRARIES.capabilities);
    if has_narrower && uprobe_support().has_multi_links && !rustix::process::geteuid().is_root() {
        for set in [&mut held.effective, &mut held.permitted, &mut held.inheritable] {
            set.remove(Set::SYS_ADMIN);
        }
        set_capabilities(None, held)?;
    }
    Ok(())
}

/// Empties the inheritable set, and so the ambient one. What this thread then starts gets neither.
pub fn keep_from_children() -> rustix::io::Result<()> {
    set_capabilities(None, CapabilitySets { inheritable: Set::empty(), ..capabilities(None)? })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_missing_is_named() {
        assert_eq!(PROBES.missing_from(Set::empty()).unwrap(), "CAP_PERFMON and CAP_BPF");
        assert_eq!(PROBES.missing_from(Set::BPF).unwrap(), "CAP_PERFMON");
        assert_eq!(PROBES.missing_from(Set::SYS_ADMIN), None);
        assert_eq!(OTHER_USERS.missing_from(Set::DAC_OVERRIDE).unwrap(), "CAP_SYS_PTRACE");
    }
}
