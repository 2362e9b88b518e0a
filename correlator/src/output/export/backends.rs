//! Where the gate forwards each signal.

use std::{net::SocketAddr, time::Duration};

use opentelemetry_proto::tonic::{logs::v1::LogRecord, trace::v1::Span};

use super::{
    config::{Destination, Protocol, destination},
    signal::{Metrics, Named},
    transport::Transport,
    variables::Variables,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SignalKind {
    Traces,
    Logs,
    Metrics,
}

impl SignalKind {
    pub fn of_path(path: &str) -> Option<Self> {
        match path {
            Span::HTTP_PATH | Span::GRPC_PATH => Some(Self::Traces),
            LogRecord::HTTP_PATH | LogRecord::GRPC_PATH => Some(Self::Logs),
            Metrics::HTTP_PATH | Metrics::GRPC_PATH => Some(Self::Metrics),
            _ => None,
        }
    }

    /// What the JSON form of a partial success calls its count.
    pub fn rejected_key(self) -> &'static str {
        ["rejectedSpans", "rejectedLogRecords", "rejectedDataPoints"][self as usize]
    }
}

/// Indexed by [`SignalKind`].
pub(crate) struct Backends([Option<Destination>; 3]);
pub(crate) struct Transports([Option<Transport>; 3]);

impl Backends {
    /// Gives `None` if spans have nowhere to go.
    pub fn resolve(
        endpoint: Option<&str>,
        protocol: Option<Protocol>,
        variable: impl Fn(&str) -> Option<String>,
    ) -> anyhow::Result<Option<Self>> {
        let variables = &Variables(&variable);
        let traces = destination::<Span>(endpoint, protocol, variables)?;
        let logs = destination::<LogRecord>(endpoint, protocol, variables)?;
        let metrics = destination::<Metrics>(endpoint, protocol, variables)?;
        Ok(traces.is_some().then_some(Self([traces, logs, metrics])))
    }

    /// Those that their names resolve to now.
    pub fn addresses(&self) -> impl Iterator<Item = SocketAddr> {
        self.0.iter().flatten().flat_map(|it| it.url.socket_addrs(|| None).unwrap_or_default())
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
