//! All that the keeper does for the process that parses the wire. No request names a new target or a file to hand
//! over, so a process that has been taken over gains no wider view by them.

use serde::{Deserialize, Serialize};

use super::{
    libraries::Search,
    selection::{Changes, Standing},
    tls::Sight,
};
use correlator_engine::wire::{Pid, PlaceNames, RawProgram, Software};

/// The maps that come with [`Started`], in this order. The start line follows them, if there is one.
pub const SHARED_MAPS: [&str; 6] = ["RING", "COUNTERS", "SKIPS", "SIGNALS", "LOSSES", "MISSES"];

/// The keeper's first message: the probes are live.
#[derive(Serialize, Deserialize)]
pub struct Started {
    pub found: Vec<Found>,
}

/// A process of a `--pid` tree that ran before it was a target.
#[derive(Serialize, Deserialize)]
pub struct Found {
    /// In the kernel's time.
    pub time: u64,
    pub pid: Pid,
    pub program: RawProgram,
}

#[derive(Serialize, Deserialize)]
pub enum Request {
    /// Gives [`News`].
    News,
    /// Gives an optional [`Location`] of a cgroup that `pid` was in.
    Locate { cgroup: u64, pid: Pid, parent: Pid },
    /// Has no answer. The result comes as news.
    FindLibraries(Search),
    /// Whether a process of a `--pid` tree, or of the command's, still runs.
    HasTrees,
    /// Gives the pid and the name of each of those.
    Survivors,
    /// Whether the probes still know this process.
    IsRunning(Pid),
    /// Has no answer. It is sent only to the command of `run`.
    Signal { command: Pid, signal: i32 },
    /// The keeper reads the configuration's targets again. Gives those that are [`Found`].
    Retarget,
    /// Stops new records.
    Detach,
}

#[derive(Serialize, Deserialize)]
pub struct Location {
    pub cgroup: String,
    pub names: PlaceNames,
}

#[derive(Default, Serialize, Deserialize)]
pub struct News {
    pub sights: Vec<(Pid, Sight)>,
    pub installed: Vec<(Pid, Software)>,
    pub changes: Changes,
    /// Processes that run on, and are no longer targets.
    pub released: Vec<Pid>,
    /// At most once a second.
    pub status: Option<Status>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Status {
    /// How often the kernel skipped a probe because it was already running on that CPU.
    pub recursion_misses: u64,
    /// How many processes started too fast for their libraries to be looked up.
    pub skipped_searches: u64,
    /// Absent while it stays as it was.
    pub standing: Option<Standing>,
}
