//! From OTLP's JSON to its protobuf, for a backend that takes only gRPC.

use opentelemetry_proto::tonic::collector::{
    logs::v1::ExportLogsServiceRequest, metrics::v1::ExportMetricsServiceRequest,
    trace::v1::ExportTraceServiceRequest,
};
use opentelemetry_proto::tonic::metrics::v1::{Metric, metric::Data};
use prost::Message;
use serde_json::{Value, from_value};

use super::signal::SignalKind;

/// Gives `None` rather than lose a record.
pub(super) fn to_protobuf(signal: SignalKind, json: &[u8]) -> Option<Vec<u8>> {
    let mut request = serde_json::from_slice(json).ok()?;
    normalise(&mut request);
    Some(match signal {
        SignalKind::Traces => from_value::<ExportTraceServiceRequest>(request).ok()?.encode_to_vec(),
        SignalKind::Logs => from_value::<ExportLogsServiceRequest>(request).ok()?.encode_to_vec(),
        SignalKind::Metrics => {
            let request = from_value::<ExportMetricsServiceRequest>(request).ok()?;
            let scopes = request.resource_metrics.iter().flat_map(|resource| &resource.scope_metrics);
            if !scopes.flat_map(|scope| &scope.metrics).all(is_whole) {
                return None;
            }
            request.encode_to_vec()
        }
    })
}

/// Rewrites the legal forms that the generated types refuse. The parser has bounded the depth.
fn normalise(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(normalise),
        Value::Object(members) => {
            members.retain(|_, member| !member.is_null());
            for key in ["arrayValue", "kvlistValue"] {
                if let Some(Value::Object(list)) = members.get_mut(key) {
                    list.entry("values").or_insert(Value::Array(Vec::new()));
                }
            }
            // "NaN" and "Infinity" are worth less than the span that has them.
            if members.get("doubleValue").is_some_and(Value::is_string) {
                let text = members.remove("doubleValue");
                members.extend(text.map(|text| ("stringValue".into(), text)));
            }
            members.values_mut().for_each(normalise);
        }
        _ => {}
    }
}

/// The generated types leave out, with no error, the data or the value that they cannot read.
fn is_whole(metric: &Metric) -> bool {
    let points = match &metric.data {
        None => return false,
        Some(Data::Gauge(gauge)) => &gauge.data_points,
        Some(Data::Sum(sum)) => &sum.data_points,
        Some(_) => return true,
    };
    // The only flag says that no value was recorded.
    points.iter().all(|point| point.value.is_some() || point.flags != 0)
}
