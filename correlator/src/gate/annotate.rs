//! Adds attributes to spans in place. Every other byte stays as it came, known to us or not.

use opentelemetry_proto::tonic::common::v1::{KeyValue, any_value};
use prost::encoding::{WireType, encode_key, encode_varint, message};
use serde_json::json;

use correlator_engine::{
    decode::{
        protobuf::{each, each_field, last},
        spans::{binary, text},
    },
    wire::{Encoding, Parent},
};

pub type Additions = ahash::HashMap<Parent, Vec<KeyValue>>;

/// A key that a span has already, from its application or an earlier gate, keeps its value.
pub fn annotate(body: &[u8], encoding: Encoding, additions: &Additions) -> Option<Vec<u8>> {
    match encoding {
        Encoding::Protobuf => {
            rewrite(body, &[binary::RESOURCE_SPANS, binary::SCOPE_SPANS, binary::SPANS], additions)
        }
        Encoding::Json => splice(body, additions),
    }
}

/// `path` has the field numbers that lead from this message to its spans.
fn rewrite(message: &[u8], path: &[u32], additions: &Additions) -> Option<Vec<u8>> {
    let Some((&tag, deeper)) = path.split_first() else { return extended(message, additions) };
    let mut out = Vec::with_capacity(message.len());
    each_field(message, |field| {
        if field.tag == tag && !field.bytes.is_empty() {
            let inner = rewrite(field.bytes, deeper, additions)?;
            encode_key(tag, WireType::LengthDelimited, &mut out);
            encode_varint(inner.len() as u64, &mut out);
            out.extend(inner);
        } else {
            out.extend(field.raw);
        }
        Some(())
    })?;
    Some(out)
}

fn extended(span: &[u8], additions: &Additions) -> Option<Vec<u8>> {
    let mut out = span.to_vec();
    let mut missing: Vec<_> =
        binary::identity(span).and_then(|id| additions.get(&id)).into_iter().flatten().collect();
    if !missing.is_empty() {
        each(span, binary::ATTRIBUTES, |pair| {
            last(pair, 1).map(|key| missing.retain(|it| it.key.as_bytes() != key))
        })?;
    }
    missing.into_iter().for_each(|pair| message::encode(binary::ATTRIBUTES, pair, &mut out));
    Some(out)
}

fn splice(body: &[u8], additions: &Additions) -> Option<Vec<u8>> {
    let (mut out, mut copied) = (Vec::with_capacity(body.len()), 0);
    let offset = |part: &[u8]| part.as_ptr().addr() - body.as_ptr().addr();
    text::each_span(body, |span| {
        let mut missing: Vec<_> =
            text::identity(span).and_then(|id| additions.get(&id)).into_iter().flatten().collect();
        let mut present = None;
        span.cursor().object(|cursor, key| {
            cursor.value().map(|value| present = present.or((key == b"attributes").then_some(value)))
        })?;
        text::each_attribute(present, |key, _| missing.retain(|it| it.key.as_bytes() != key))?;
        if missing.is_empty() {
            return Some(());
        }
        let pairs = missing.into_iter().map(pair_as_json).collect::<Vec<_>>().join(",");
        // The text to put in, where it goes, and how many bytes it replaces.
        let (addition, at, replaced) = match present.map(|value| value.0) {
            None => (format!(r#""attributes":[{pairs}],"#), offset(span.0) + 1, 0),
            Some(array @ [b'[', inside @ .., b']']) if !inside.trim_ascii().is_empty() => {
                (format!(",{pairs}"), offset(array) + array.len() - 1, 0)
            }
            Some(empty) => (format!("[{pairs}]"), offset(empty), empty.len()),
        };
        out.extend(body.get(copied..at)?.iter().chain(addition.as_bytes()));
        copied = at + replaced;
        Some(())
    })?;
    out.extend(body.get(copied..)?);
    Some(out)
}

fn pair_as_json(pair: &KeyValue) -> String {
    let value = match pair.value.as_ref().and_then(|value| value.value.as_ref()) {
        Some(any_value::Value::StringValue(text)) => json!({"stringValue": text}),
        Some(any_value::Value::IntValue(number)) => json!({"intValue": number.to_string()}),
        Some(any_value::Value::BoolValue(flag)) => json!({"boolValue": flag}),
        _ => json!({}),
    };
    json!({"key": pair.key, "value": value}).to_string()
}
