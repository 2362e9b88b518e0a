//! Where the gate forwards each signal.

use std::time::Duration;

use super::{destination::Destination, signal::SignalKind, transport::Transport};
use crate::output::address::Listen;

/// Indexed by [`SignalKind`].
pub(crate) struct Backends(pub(super) [Option<Destination>; 3]);
pub(crate) struct Transports([Option<Transport>; 3]);

impl Backends {
    pub fn leads_to(&self, gate: Listen) -> bool {
        self.0.iter().flatten().any(|backend| gate.is_named_by(&backend.route.url))
    }

    pub fn connect(self) -> anyhow::Result<Transports> {
        let [traces, logs, metrics] = self.0.map(|it| it.map(Transport::new).transpose());
        Ok(Transports([traces?, logs?, metrics?]))
    }
}

impl Transports {
    pub fn of(&self, signal: SignalKind) -> Option<&Transport> {
        self.0[signal as usize].as_ref()
    }

    pub fn longest_timeout(&self) -> Duration {
        self.0.iter().flatten().map(|transport| transport.timeout).max().unwrap_or_default()
    }
}
