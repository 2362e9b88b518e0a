//! What differs between logs and traces, and the envelope that both travel in.

use opentelemetry_proto::tonic::collector::logs::v1::ExportLogsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, KeyValue, any_value};
use opentelemetry_proto::tonic::logs::v1::{LogRecord, ResourceLogs, ScopeLogs};
use opentelemetry_proto::tonic::resource::v1::Resource;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span};

const PRODUCT: &str = "correlator";
pub(super) const SERVICE_NAME: &str = "service.name";

pub(super) trait Named {
    /// What follows `OTEL_EXPORTER_OTLP_` in this signal's own variables.
    const VARIABLE_INFIX: &str;
    const HTTP_PATH: &str;
    const GRPC_PATH: &str;
}

/// Only the gate sends these.
pub(super) enum Metrics {}

impl Named for Metrics {
    const VARIABLE_INFIX: &str = "METRICS";
    const HTTP_PATH: &str = "/v1/metrics";
    const GRPC_PATH: &str = "/opentelemetry.proto.collector.metrics.v1.MetricsService/Export";
}

pub(super) trait Signal: Named + prost::Message + Sized {
    type Request: prost::Message + serde::Serialize;

    /// What messages call the records.
    const NOUN: &str;
    const QUEUE_CAPACITY: usize;

    fn request(resource: Resource, records: Vec<Self>) -> Self::Request;
}

impl Named for LogRecord {
    const VARIABLE_INFIX: &str = "LOGS";
    const HTTP_PATH: &str = "/v1/logs";
    const GRPC_PATH: &str = "/opentelemetry.proto.collector.logs.v1.LogsService/Export";
}

impl Signal for LogRecord {
    type Request = ExportLogsServiceRequest;

    const NOUN: &str = "log records";
    const QUEUE_CAPACITY: usize = 4096;

    fn request(resource: Resource, log_records: Vec<Self>) -> Self::Request {
        let scope_logs = vec![ScopeLogs { scope: Some(scope()), log_records, ..Default::default() }];
        let logs = ResourceLogs { resource: Some(resource), scope_logs, ..Default::default() };
        ExportLogsServiceRequest { resource_logs: vec![logs] }
    }
}

impl Named for Span {
    const VARIABLE_INFIX: &str = "TRACES";
    const HTTP_PATH: &str = "/v1/traces";
    const GRPC_PATH: &str = "/opentelemetry.proto.collector.trace.v1.TraceService/Export";
}

impl Signal for Span {
    type Request = ExportTraceServiceRequest;

    const NOUN: &str = "spans";
    const QUEUE_CAPACITY: usize = 8192;

    fn request(resource: Resource, spans: Vec<Self>) -> Self::Request {
        let scope_spans = vec![ScopeSpans { scope: Some(scope()), spans, ..Default::default() }];
        let spans = ResourceSpans { resource: Some(resource), scope_spans, ..Default::default() };
        ExportTraceServiceRequest { resource_spans: vec![spans] }
    }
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
