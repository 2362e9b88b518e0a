//! What the machine must offer, ending with a real use of the probes.

use std::{
    path::PathBuf,
    process::{Command, Stdio},
};

use anyhow::{Result, ensure};

use super::check::{Check, Status};
use crate::capture::{self, Capture, Consumer, RingSize, Targets, privilege};
use correlator_engine::wire::{Event, Skip};

pub fn checks() -> Vec<Check> {
    let mut checks = vec![kernel(), types()];
    checks.extend(capabilities());
    let is_fit = checks.iter().all(|check| check.status != Status::Failed);
    checks.push(cgroups(cgroup_mount()));
    checks.extend(if is_fit { probes() } else { vec![Check::skipped("probes", "they need all the above")] });
    checks
}

fn kernel() -> Check {
    let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
    let name = format!("Linux {} on {}", release.trim(), std::env::consts::ARCH);
    match capture::try_features() {
        Ok(true) => Check::ok("kernel", format!("{name} has every feature that the probes use")),
        Ok(false) => Check::skipped("kernel", &format!("{name} loads no probe for this process")),
        Err(error) => Check::of_error("kernel", &error),
    }
}

fn types() -> Check {
    let path = capture::BTF_PATH;
    match capture::check_btf().and_then(|()| capture::kernel_layout()) {
        Ok(_) => Check::ok("btf", format!("{path} has every structure that the probes read")),
        Err(error) => Check::of_error("btf", &error),
    }
}

fn capabilities() -> Vec<Check> {
    if privilege::PROBES.missing().is_some() {
        return vec![Check::of_error("privilege", &anyhow::anyhow!(privilege::refusal()))];
    }
    let lacks = privilege::shortfalls(false)
        .into_iter()
        .map(|(lack, remedy)| Check::warning("privilege", lack, remedy));
    let lacks: Vec<_> = lacks.collect();
    if lacks.is_empty() { vec![Check::ok("privilege", "every capability is there")] } else { lacks }
}

pub fn cgroup_mount() -> Option<PathBuf> {
    capture::widest_mount().map(|root| root.directory)
}

fn cgroups(mount: Option<PathBuf>) -> Check {
    match mount {
        Some(mount) => Check::ok("cgroups", format!("--cgroup takes directories under {}", mount.display())),
        None => Check::warning(
            "cgroups",
            "cgroup v2 is not mounted, so --cgroup cannot be used",
            "boot with systemd.unified_cgroup_hierarchy=1, or use --pid; in a container, mount the host's \
             /sys/fs/cgroup",
        ),
    }
}

fn probes() -> Vec<Check> {
    let ring_size = "1MiB".parse().expect("this is a size");
    if let Err(error) = overhear_a_child(ring_size) {
        return vec![Check::of_error("probes", &error)];
    }
    let uprobes = match capture::try_uprobes(ring_size) {
        Ok(()) => Check::ok("uprobes", "they load and attach"),
        Err(error) if capture::harm_of_uprobes().is_some() => {
            Check::of_error("uprobes", &error.context("TLS is not read")).into_warning()
        }
        Err(error) => Check::warning(
            "uprobes",
            format!("TLS cannot be read: {error:#}"),
            "grant any capability named above, and use a kernel built with CONFIG_UPROBE_EVENTS=y",
        ),
    };
    vec![Check::ok("probes", "they load, and read a test process's pipe byte for byte"), uprobes]
}

/// Observes nothing but a second correlator, which prints its version.
fn overhear_a_child(ring_size: RingSize) -> Result<()> {
    let mut heard = Heard::default();
    let mut capture = Capture::start(&Targets::own_children(), ring_size, None, &mut heard)?;
    let said = Command::new("/proc/self/exe").arg("--version").stdin(Stdio::null()).output()?.stdout;
    while capture.drain(&mut heard)?.has_more {}
    ensure!(
        !said.is_empty() && heard.0 == said,
        "they load, but did not read a test process's pipe; please report this, with `uname -a`"
    );
    Ok(())
}

#[derive(Default)]
struct Heard(Vec<u8>);

impl Consumer for Heard {
    fn event(&mut self, event: Event) {
        if let Event::Data(_, bytes) | Event::Portion(_, _, bytes) = event {
            self.0.extend(bytes);
        }
    }

    fn next_skip(&mut self) -> Option<Skip> {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_without_cgroup_v2_can_still_be_observed() {
        assert_eq!(cgroups(None).status, Status::Warning);
    }
}
