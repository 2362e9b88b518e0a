//! Pids, and the hosts that they belong to when the recordings of several hosts are replayed together.

use std::time::Duration;

use super::time::Time;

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

/// Which hosts' times have been put on one clock, and how exactly.
#[derive(Default)]
pub struct Clocks(Vec<Option<Tie>>);

#[derive(Clone, Copy)]
struct Tie {
    /// Whose clock it is.
    reference: Host,
    error: Duration,
}

impl Clocks {
    pub fn tie(&mut self, host: Host, reference: Host, error: Duration) {
        let index = usize::from(host.0);
        self.0.resize(self.0.len().max(index + 1), None);
        self.0[index] = Some(Tie { reference, error });
    }

    pub fn has_ties(&self) -> bool {
        !self.0.is_empty()
    }

    /// By how much the time between events on two hosts may be off. Absent if their clocks cannot be compared.
    pub fn error(&self, one: Host, other: Host) -> Option<Duration> {
        if one == other {
            return Some(Duration::ZERO);
        }
        let [one, other] = [one, other].map(|host| self.0.get(usize::from(host.0)).copied().flatten());
        let (one, other) = one.zip(other).filter(|(one, other)| one.reference == other.reference)?;
        Some(one.error + other.error)
    }

    /// The most that it may be off between this host and any that is tied to it.
    pub fn widest_error(&self, host: Host) -> Duration {
        let others = (0..self.0.len() as u16).filter_map(|other| self.error(host, Host(other)));
        others.max().unwrap_or_default()
    }

    /// Whether the first event was before the second, whatever the clocks' error.
    pub fn is_before(&self, (one, earlier): (Host, Time), (other, later): (Host, Time)) -> bool {
        self.error(one, other).is_some_and(|error| earlier + error < later)
    }
}
