//! A join record as a span, whose trace id takes it to the gate that needs it.

use opentelemetry_proto::tonic::{common::v1::any_value::Value, resource::v1::Resource, trace::v1::Span};

use super::signal::attribute;
use correlator_engine::wire::JoinRecord;

const SAMPLED: u32 = 1;

pub(super) fn span(record: &JoinRecord, resource: &Resource) -> Span {
    let (name, pairs) = record.spell(host(resource).unwrap_or_default());
    Span {
        trace_id: record.filed_under.0.into(),
        span_id: fastrand::u64(1..).to_be_bytes().into(),
        name: name.into(),
        start_time_unix_nano: record.time.0,
        end_time_unix_nano: record.time.0,
        attributes: pairs.iter().map(|(key, value)| attribute(key, value)).collect(),
        flags: SAMPLED,
        ..Default::default()
    }
}

/// Each record repeats it, since a Collector on the way may put its own in the resource.
fn host(resource: &Resource) -> Option<&str> {
    ["k8s.node.name", "host.name"].into_iter().find_map(|key| {
        match resource.attributes.iter().find(|pair| pair.key == key)?.value.as_ref()?.value.as_ref()? {
            Value::StringValue(name) => Some(name.as_str()),
            _ => None,
        }
    })
}
