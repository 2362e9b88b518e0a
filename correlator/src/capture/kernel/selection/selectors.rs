//! What `watch` is told to select, apart from pids.

use std::{path::PathBuf, str::FromStr};

use super::super::pods::PodSelector;

#[derive(Clone, Default)]
pub struct Selectors {
    /// Directories, or patterns for them.
    pub cgroups: Vec<PathBuf>,
    pub units: Vec<Unit>,
    /// Names, or patterns for them.
    pub containers: Vec<String>,
    pub pods: Vec<PodSelector>,
    /// What the API server calls this node. By default, that is the host's name.
    pub node: Option<String>,
}

impl Selectors {
    pub fn is_empty(&self) -> bool {
        self.cgroups.is_empty() && self.units.is_empty() && self.containers.is_empty() && self.pods.is_empty()
    }
}

/// The name of a systemd unit that has a cgroup, or a pattern for one.
#[derive(Clone, Debug, PartialEq)]
pub struct Unit(pub String);

impl FromStr for Unit {
    type Err = &'static str;

    /// As with `systemctl`, a name without a type is a service's.
    fn from_str(name: &str) -> Result<Self, Self::Err> {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || br":-_.\@*?".contains(&byte);
        if name.is_empty() || !name.bytes().all(is_allowed) {
            return Err("give the name of a unit, such as agent.service or agent@*.service");
        }
        match name.rsplit_once('.').map(|(_, kind)| kind) {
            Some("service" | "scope" | "slice" | "socket" | "mount" | "swap" | "*") => Ok(Self(name.into())),
            Some("timer" | "target" | "path" | "automount" | "device") => {
                Err("a unit of that type has no processes; name the service that it starts")
            }
            _ => Ok(Self(format!("{name}.service"))),
        }
    }
}
