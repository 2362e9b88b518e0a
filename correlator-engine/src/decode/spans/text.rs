//! The JSON form of an export.

use std::borrow::Cow;

use super::{
    attributes,
    builder::{Builder, Fields, ids, is_own_scope, span_id},
};
use crate::{
    decode::framing::{framer::trim, json::Value},
    wire::Parent,
};

pub(super) fn read(body: &[u8], builder: &mut Builder) -> Option<()> {
    each(root(body)?.field("resourceSpans"), |group| {
        let [resource, scopes] = group.fields(["resource", "scopeSpans"]);
        let pairs = resource.and_then(|resource| resource.field("attributes"));
        builder.begin_resource(|note| each_attribute(pairs, note))?;
        each(scopes, |scope| {
            let [scope, spans] = scope.fields(["scope", "spans"]);
            if is_own_scope(&text(scope.and_then(|scope| scope.field("name")))) {
                return Some(());
            }
            each(spans, |span| read_span(span, builder).map(|fields| builder.add(fields)))
        })
    })
}

/// The text of each span, in order.
pub fn each_span<'a>(body: &'a [u8], mut visit: impl FnMut(Value<'a>) -> Option<()>) -> Option<()> {
    each_scope(body, |scope| each(scope.field("spans"), &mut visit))
}

/// The text of each scope, with its spans.
pub(super) fn each_scope<'a>(body: &'a [u8], mut visit: impl FnMut(Value<'a>) -> Option<()>) -> Option<()> {
    each(root(body)?.field("resourceSpans"), |group| each(group.field("scopeSpans"), &mut visit))
}

pub(super) fn scope_name(scope: Value<'_>) -> Cow<'_, [u8]> {
    text(scope.field("scope").and_then(|scope| scope.field("name")))
}

/// Of a span or a link.
pub fn identity(object: Value) -> Option<Parent> {
    let [trace, span] = object.fields(["traceId", "spanId"]).map(unhex);
    ids(&trace, &span)
}

/// Values other than strings and integers come as empty.
pub fn each_attribute(pairs: Option<Value>, mut note: impl FnMut(&[u8], &[u8])) -> Option<()> {
    each(pairs, |pair| {
        let [key, value] = pair.fields(["key", "value"]);
        let [string, integer] = value.map_or([None; 2], |value| value.fields(["stringValue", "intValue"]));
        note(&text(key), &text(string.or(integer)));
        Some(())
    })
}

/// The cursor does not check all that it passes over, and the gate must refuse what a backend would.
fn root(body: &[u8]) -> Option<Value<'_>> {
    let body = trim(body);
    serde_json::from_slice::<serde::de::IgnoredAny>(body).ok()?;
    Some(Value(body)).filter(|root| root.is_object())
}

fn read_span(span: Value, builder: &Builder) -> Option<Fields> {
    let [parent, name, kind, start, end, pairs, links, dropped_links, flags] = span.fields([
        "parentSpanId",
        "name",
        "kind",
        "startTimeUnixNano",
        "endTimeUnixNano",
        "attributes",
        "links",
        "droppedLinksCount",
        "flags",
    ]);
    let mut fields = Fields {
        id: identity(span),
        parent: span_id(&unhex(parent)),
        kind: match &*text(kind) {
            b"SPAN_KIND_SERVER" => 2,
            b"SPAN_KIND_CLIENT" => 3,
            _ => number(kind),
        },
        flags: number(flags),
        start: number(start),
        end: number(end),
        has_unknown_links: number(dropped_links) != 0,
        ..Fields::default()
    };
    attributes::note_name(&mut fields.labels, &text(name));
    each_attribute(pairs, |key, value| attributes::note(&mut fields.labels, key, value, builder.digester))?;
    each(links, |link| {
        fields.link(identity(link));
        Some(())
    })?;
    Some(fields)
}

pub(super) fn each<'a>(
    array: Option<Value<'a>>,
    mut visit: impl FnMut(Value<'a>) -> Option<()>,
) -> Option<()> {
    array.map_or(Some(()), |array| array.cursor().array(|cursor| visit(cursor.value()?)))
}

/// 64-bit numbers may be written as strings.
fn text(value: Option<Value<'_>>) -> Cow<'_, [u8]> {
    value.map_or_else(Cow::default, |value| value.bytes().unwrap_or(value.0.into()))
}

pub(super) fn number(value: Option<Value>) -> u64 {
    String::from_utf8_lossy(&text(value)).parse().unwrap_or(0)
}

fn unhex(value: Option<Value>) -> Vec<u8> {
    const_hex::decode(text(value)).unwrap_or_default()
}
