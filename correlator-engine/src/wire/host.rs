//! Pids, and the hosts that they belong to when the recordings of several hosts are replayed together.

/// As correlator's own PID namespace numbers it.
pub type Pid = u32;

/// Whose clock and pids. Zero, unless several recordings are replayed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Host(pub u16);

impl Host {
    pub const MAX: u16 = 400;

    pub fn pid(self, pid: Pid) -> HostPid {
        HostPid { host: self, pid }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct HostPid {
    pub host: Host,
    pub pid: Pid,
}

impl HostPid {
    /// Above the kernel's limit, and round, so that the true pid can be read off.
    const RANGE: Pid = 10_000_000;

    /// The one number that users see. Of several hosts, each has a range.
    pub fn shown(self) -> Pid {
        match self.host {
            Host(0) => self.pid,
            Host(host) => Pid::from(host) * Self::RANGE + self.pid % Self::RANGE,
        }
    }
}

/// On the host that is observed live.
impl From<Pid> for HostPid {
    fn from(pid: Pid) -> Self {
        Host::default().pid(pid)
    }
}
