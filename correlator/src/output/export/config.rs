//! What is exported and forwarded, from the flags and the standard `OTEL_*` variables.

use anyhow::Result;
use opentelemetry_proto::tonic::common::v1::KeyValue;

use super::backends::Backends;
use super::destination::Destination;
use super::flags::Flags;
use super::signal::{SERVICE_NAME, SignalKind, attribute};
use super::variables::Variables;

pub(crate) struct Settings {
    /// Absent if no endpoint is named, for there is no default one.
    pub export: Option<Config>,
    /// Absent if there is no gate, or its spans have nowhere to go.
    pub backends: Option<Backends>,
    pub warnings: Vec<String>,
}

/// Of correlator's own records. Holds credentials, so there is no `Debug`.
pub(crate) struct Config {
    pub(super) logs: Option<Destination>,
    pub(super) traces: Option<Destination>,
    /// Of two attributes with one key, the later wins.
    pub(super) resource: Vec<KeyValue>,
}

impl Config {
    pub(crate) fn sends_spans(&self) -> bool {
        self.traces.is_some()
    }
}

impl Settings {
    /// Only a flag can make it fail.
    pub(crate) fn resolve(flags: Flags, variable: impl Fn(&str) -> Option<String>) -> Result<Self> {
        let variables = Variables::new(&variable);
        let (export, backends) = (export(flags, &variables)?, backends(flags, &variables)?);
        Ok(Self { export, backends, warnings: variables.into_warnings() })
    }
}

fn export(flags: Flags, variables: &Variables) -> Result<Option<Config>> {
    let destination = |signal| match flags.endpoint {
        None if is_switched_off(signal, variables) => Ok(None),
        _ => Destination::resolve(signal, flags, variables),
    };
    let (logs, traces) = (destination(SignalKind::Logs)?, destination(SignalKind::Traces)?);
    Ok((logs.is_some() || traces.is_some()).then(|| Config { logs, traces, resource: resource(variables) }))
}

fn backends(flags: Flags, variables: &Variables) -> Result<Option<Backends>> {
    if flags.gate.is_none() {
        return Ok(None);
    }
    let [traces, logs, metrics] =
        SignalKind::ALL.map(|signal| Destination::resolve(signal, flags, variables));
    let (traces, logs, metrics) = (traces?, logs?, metrics?);
    Ok(traces.is_some().then_some(Backends([traces, logs, metrics])))
}

fn is_switched_off(signal: SignalKind, variables: &Variables) -> bool {
    let exporter = variables.get(&format!("OTEL_{}_EXPORTER", signal.variable_infix()));
    exporter.is_some_and(|exporter| exporter.value.eq_ignore_ascii_case("none"))
        || variables.get("OTEL_SDK_DISABLED").is_some_and(|it| it.is_true())
}

fn resource(variables: &Variables) -> Vec<KeyValue> {
    let pairs = variables
        .get("OTEL_RESOURCE_ATTRIBUTES")
        .into_iter()
        .flat_map(|setting| setting.pairs(|key, value| Some(attribute(key, str::from_utf8(value).ok()?))));
    let name = variables.get("OTEL_SERVICE_NAME").map(|name| attribute(SERVICE_NAME, &name.value));
    // In a pod, the host's name is the pod's.
    let node = variables.get("KUBERNETES_SERVICE_HOST").and(variables.get("NODE_NAME"));
    let node = node.map(|node| attribute("k8s.node.name", &node.value));
    node.into_iter().chain(pairs.filter_map(|pair| variables.usable(pair))).chain(name).collect()
}
