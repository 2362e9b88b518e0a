//! What has changed in the selection since the process that reports last asked.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use correlator_engine::wire::PlaceNames;

const MAX_MESSAGES: usize = 64;

/// A table that can be full.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Overflow {
    Cgroups,
    WatchedCgroups,
    Pods,
}

impl Overflow {
    pub fn name(self) -> &'static str {
        match self {
            Self::Cgroups => "cgroups",
            Self::WatchedCgroups => "watched cgroups",
            Self::Pods => "pods",
        }
    }
}

/// Each part is bounded by the cgroups that there are.
#[derive(Default, Serialize, Deserialize)]
pub struct Changes {
    /// Of places that have been asked for. `None` says that the cgroup has gone.
    pub places: BTreeMap<u64, Option<PlaceNames>>,
    pub remarks: Vec<String>,
    pub warnings: Vec<String>,
    /// How often each table had no room.
    pub overflows: BTreeMap<Overflow, u64>,
}

impl Changes {
    pub fn say(&mut self, remark: String) {
        self.remarks.extend((self.remarks.len() < MAX_MESSAGES).then_some(remark));
    }

    pub fn warn(&mut self, warning: String) {
        self.warnings.extend((self.warnings.len() < MAX_MESSAGES).then_some(warning));
    }

    pub fn overflow(&mut self, table: Overflow) {
        *self.overflows.entry(table).or_default() += 1;
    }
}

/// How the selection stands.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Standing {
    /// How many cgroups each selector has made targets.
    pub watched: BTreeMap<String, u64>,
    /// Whether the API server answers. Absent if no pods are selected.
    pub is_connected: Option<bool>,
    pub awaits_pods: bool,
}
