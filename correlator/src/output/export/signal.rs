//! What differs between the signals, and the envelope that our own records travel in.

use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, KeyValue, any_value};
use opentelemetry_proto::tonic::logs::v1::{LogRecord, ResourceLogs, ScopeLogs};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span, span::SpanKind};

use correlator_engine::wire::JOIN_SCOPE;

const PRODUCT: &str = "correlator";
pub(super) const SERVICE_NAME: &str = "service.name";

/// Only the gate sends metrics.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SignalKind {
    Traces,
    Logs,
    Metrics,
}

impl SignalKind {
    pub const ALL: [Self; 3] = [Self::Traces, Self::Logs, Self::Metrics];

    pub fn of_path(path: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|signal| [signal.http_path(), signal.grpc_path()].contains(&path))
    }

    /// What stands for it in the names of its own variables.
    pub(super) fn variable_infix(self) -> &'static str {
        ["TRACES", "LOGS", "METRICS"][self as usize]
    }

    pub(super) fn http_path(self) -> &'static str {
        ["/v1/traces", "/v1/logs", "/v1/metrics"][self as usize]
    }

    pub(super) fn grpc_path(self) -> &'static str {
        match self {
            Self::Traces => "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
            Self::Logs => "/opentelemetry.proto.collector.logs.v1.LogsService/Export",
            Self::Metrics => "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export",
        }
    }

    /// What the JSON form of a partial success calls its count.
    pub fn rejected_key(self) -> &'static str {
        ["rejectedSpans", "rejectedLogRecords", "rejectedDataPoints"][self as usize]
    }
}

pub(super) trait Signal: prost::Message + Sized {
    type Request: prost::Message + serde::Serialize;

    /// What messages call the records.
    const NOUN: &str;
    const QUEUE_CAPACITY: usize;

    fn request(resource: Resource, records: Vec<Self>) -> Self::Request;
}

impl Signal for LogRecord {
    type Request = ExportLogsServiceRequest;

    const NOUN: &str = "log records";
    /// Twice the findings that can be open, whose last records all come at the end.
    const QUEUE_CAPACITY: usize = 8192;

    fn request(resource: Resource, log_records: Vec<Self>) -> Self::Request {
        let scope_logs = vec![ScopeLogs { scope: Some(scope()), log_records, ..Default::default() }];
        let logs = ResourceLogs { resource: Some(resource), scope_logs, ..Default::default() };
        ExportLogsServiceRequest { resource_logs: vec![logs] }
    }
}

impl Signal for Span {
    type Request = ExportTraceServiceRequest;

    const NOUN: &str = "spans";
    const QUEUE_CAPACITY: usize = 8192;

    fn request(resource: Resource, spans: Vec<Self>) -> Self::Request {
        let (joins, spans): (Vec<_>, _) = spans.into_iter().partition(is_join_record);
        let for_gates = InstrumentationScope { name: JOIN_SCOPE.into(), ..scope() };
        let scope_spans = [(scope(), spans), (for_gates, joins)].into_iter().filter(|(_, it)| !it.is_empty());
        let scope_spans = scope_spans
            .map(|(scope, spans)| ScopeSpans { scope: Some(scope), spans, ..Default::default() })
            .collect();
        let spans = ResourceSpans { resource: Some(resource), scope_spans, ..Default::default() };
        ExportTraceServiceRequest { resource_spans: vec![spans] }
    }
}

/// Only these have no kind, and name their host.
fn is_join_record(span: &Span) -> bool {
    span.kind == i32::from(SpanKind::Unspecified) && span.attributes.iter().any(|pair| pair.key == "host")
}

fn scope() -> InstrumentationScope {
    InstrumentationScope {
        name: PRODUCT.into(),
        version: env!("CARGO_PKG_VERSION").into(),
        ..Default::default()
    }
}

/// A key may appear only once, and what the user configured wins over what the program detected.
pub(super) fn resource(detected: Vec<KeyValue>, configured: Vec<KeyValue>) -> Resource {
    let mut attributes = vec![attribute(SERVICE_NAME, PRODUCT)];
    for later in detected.into_iter().chain(configured) {
        attributes.retain(|earlier| earlier.key != later.key);
        attributes.push(later);
    }
    Resource { attributes, ..Default::default() }
}

pub(super) fn attribute(key: &str, value: &str) -> KeyValue {
    let value = AnyValue { value: Some(any_value::Value::StringValue(value.into())) };
    KeyValue { key: key.into(), value: Some(value), ..Default::default() }
}
