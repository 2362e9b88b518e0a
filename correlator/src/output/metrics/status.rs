//! What the command says of itself, for `/readyz` and the metrics. It shows with the next refresh.

use std::collections::BTreeMap;

use super::label::{self, OTHER};

const MAX_TARGETS: usize = 256;

#[derive(Clone, Default)]
pub struct Status {
    pub(super) not_ready: Option<&'static str>,
    pub(super) is_stopping: bool,
    pub(super) watched_cgroups: BTreeMap<String, u64>,
    pub(super) kubernetes_connected: Option<bool>,
    pub(super) reloads: u64,
    pub(super) refusals: u64,
    pub(super) is_refused: bool,
    pub(super) needs_restart: bool,
}

impl Status {
    /// With a reason, such as "the pods are not listed yet", `/readyz` fails and gives it.
    pub fn set_not_ready(&mut self, reason: Option<&'static str>) {
        self.not_ready = reason;
    }

    /// It is never ready again.
    pub fn note_stopping(&mut self) {
        self.is_stopping = true;
    }

    /// Takes every target, also those that match nothing. It replaces what was set before.
    pub fn set_watched_cgroups<'a>(&mut self, counts: impl IntoIterator<Item = (&'a str, u64)>) {
        self.watched_cgroups.clear();
        for (target, count) in counts {
            let has_room = self.watched_cgroups.len() < MAX_TARGETS;
            let target = if has_room { label::target(target) } else { OTHER.into() };
            *self.watched_cgroups.entry(target).or_default() += count;
        }
    }

    /// With none, the metric is absent.
    pub fn set_kubernetes_connected(&mut self, is_connected: Option<bool>) {
        self.kubernetes_connected = is_connected;
    }

    pub fn note_reload(&mut self, needs_restart: bool) {
        (self.reloads, self.is_refused, self.needs_restart) = (self.reloads + 1, false, needs_restart);
    }

    pub fn note_refusal(&mut self) {
        (self.refusals, self.is_refused) = (self.refusals + 1, true);
    }
}
