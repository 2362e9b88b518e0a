//! The protobuf form of an export.

use super::{
    attributes,
    builder::{Builder, Fields, ids, is_own_scope, span_id},
};
use crate::{
    decode::framing::protobuf::{each, each_field, last},
    wire::Parent,
};

/// Field numbers, from the request down to a span's attributes.
pub const RESOURCE_SPANS: u32 = 1;
pub const SCOPE_SPANS: u32 = 2;
pub const SPANS: u32 = 2;
pub const ATTRIBUTES: u32 = 9;

pub(super) fn read(body: &[u8], builder: &mut Builder) -> Option<()> {
    each(body, RESOURCE_SPANS, |group| {
        builder.begin_resource(|note| each(last(group, 1)?, 1, |pair| attribute(pair, &mut *note)))?;
        each(group, SCOPE_SPANS, |scope| {
            if is_own_scope(last(last(scope, 1)?, 1)?) {
                return Some(());
            }
            each(scope, SPANS, |span| read_span(span, builder).map(|fields| builder.add(fields)))
        })
    })
}

/// Of a span or a link.
pub fn identity(message: &[u8]) -> Option<Parent> {
    ids(last(message, 1)?, last(message, 2)?)
}

fn read_span(span: &[u8], builder: &Builder) -> Option<Fields> {
    let mut fields = Fields { id: identity(span), ..Fields::default() };
    each_field(span, |field| {
        match field.tag {
            4 => fields.parent = span_id(field.bytes),
            5 => attributes::note_name(&mut fields.labels, field.bytes),
            6 => fields.kind = field.number,
            7 => fields.start = field.number,
            8 => fields.end = field.number,
            ATTRIBUTES => attribute(field.bytes, |key, value| {
                attributes::note(&mut fields.labels, key, value, builder.digester);
            })?,
            13 => fields.link(identity(field.bytes)),
            14 => fields.has_unknown_links |= field.number != 0,
            16 => fields.flags = field.number,
            _ => {}
        }
        Some(())
    })?;
    Some(fields)
}

/// Values other than strings and integers come as empty.
pub fn attribute(pair: &[u8], mut note: impl FnMut(&[u8], &[u8])) -> Option<()> {
    let (key, mut text, mut number) = (last(pair, 1)?, &[][..], None);
    each_field(last(pair, 2)?, |value| {
        match value.tag {
            1 => text = value.bytes,
            3 => number = Some(compact_str::format_compact!("{}", value.number as i64)),
            _ => {}
        }
        Some(())
    })?;
    note(key, number.as_ref().map_or(text, |digits| digits.as_bytes()));
    Some(())
}
