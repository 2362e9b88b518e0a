//! Knows a gRPC request by the shape of its protobuf, for a channel that was open before the attach.
//!
//! Every field must be one that the schema has, with its type. A request that only names a task has the shape of
//! countless others, and so is never known.

use crate::decode::framing::protobuf::{Field, each_field};

/// A send has one shape, whether it streams or not. Read as a stream, its replies are right either way.
const KNOWN: [(&str, Schema); 3] = [
    ("/lf.a2a.v1.A2AService/SendMessage", SEND),
    ("/a2a.v1.A2AService/SendMessage", OLD_SEND),
    ("/opentelemetry.proto.collector.trace.v1.TraceService/Export", EXPORT),
];

/// The path that such a request is sent to.
pub fn path_of(message: &[u8]) -> Option<&'static str> {
    KNOWN.into_iter().find(|(_, schema)| fits(message, schema)).map(|(path, _)| path)
}

/// Each field's number, its type and whether it must be there.
type Schema = &'static [(u32, Kind, Presence)];

#[derive(Clone, Copy)]
enum Kind {
    Varint,
    /// A user or an agent.
    Role,
    Fixed32,
    Fixed64,
    Bytes,
    Sized(usize),
    Text,
    /// Printable, with no space.
    Id,
    /// A message that is not looked into.
    Opaque,
    Nested(Schema),
}

#[derive(Clone, Copy, PartialEq)]
enum Presence {
    Optional,
    Required,
    /// One of the fields with this mark is required.
    OneOf,
}

use Kind::*;
use Presence::*;

const STRUCT: Kind = Nested(&[(1, Nested(&[(1, Text, Optional), (2, Opaque, Required)]), Optional)]);
const CONFIGURATION: Kind =
    Nested(&[(1, Text, Optional), (2, Opaque, Optional), (3, Varint, Optional), (4, Varint, Optional)]);

const SEND: Schema = &[
    (1, Text, Optional),
    (2, Nested(MESSAGE), Required),
    (3, CONFIGURATION, Optional),
    (4, STRUCT, Optional),
];
const MESSAGE: Schema = &[
    (1, Id, Required),
    (2, Text, Optional),
    (3, Text, Optional),
    (4, Role, Required),
    (5, Nested(PART), Required),
    (6, STRUCT, Optional),
    (7, Text, Optional),
    (8, Text, Optional),
];
const PART: Schema = &[
    (1, Text, OneOf),
    (2, Bytes, OneOf),
    (3, Text, OneOf),
    (4, Opaque, OneOf),
    (5, STRUCT, Optional),
    (6, Text, Optional),
    (7, Text, Optional),
];

const OLD_SEND: Schema =
    &[(1, Nested(OLD_MESSAGE), Required), (2, CONFIGURATION, Optional), (3, STRUCT, Optional)];
const OLD_MESSAGE: Schema = &[
    (1, Id, Required),
    (2, Text, Optional),
    (3, Text, Optional),
    (4, Role, Required),
    (5, Nested(OLD_PART), Required),
    (6, STRUCT, Optional),
    (7, Text, Optional),
];
const OLD_PART: Schema = &[
    (1, Text, OneOf),
    (2, Nested(&[(1, Text, OneOf), (2, Bytes, OneOf), (3, Text, Optional), (4, Text, Optional)]), OneOf),
    (3, Nested(&[(1, STRUCT, Optional)]), OneOf),
    (4, STRUCT, Optional),
];

/// Logs and metrics differ from traces only in the innermost message.
const EXPORT: Schema = &[(1, Nested(RESOURCE_SPANS), Required)];
const RESOURCE_SPANS: Schema =
    &[(1, Opaque, Optional), (2, Nested(SCOPE_SPANS), Required), (3, Text, Optional)];
const SCOPE_SPANS: Schema = &[(1, Opaque, Optional), (2, Nested(SPAN), Required), (3, Text, Optional)];
const SPAN: Schema = &[
    (1, Sized(16), Required),
    (2, Sized(8), Required),
    (3, Text, Optional),
    (4, Bytes, Optional),
    (5, Text, Optional),
    (6, Varint, Optional),
    (7, Fixed64, Required),
    (8, Fixed64, Required),
    (9, Opaque, Optional),
    (10, Varint, Optional),
    (11, Opaque, Optional),
    (12, Varint, Optional),
    (13, Opaque, Optional),
    (14, Varint, Optional),
    (15, Opaque, Optional),
    (16, Fixed32, Optional),
];

fn fits(message: &[u8], schema: Schema) -> bool {
    let mut seen = 0_u32;
    let is_typed = each_field(message, |field| {
        let &(tag, kind, _) = schema.iter().find(|&&(tag, ..)| tag == field.tag)?;
        seen |= 1 << tag;
        is_of_kind(field, kind).then_some(())
    });
    let are_seen = |wanted| schema.iter().filter(move |it| it.2 == wanted).map(|it| seen & (1 << it.0) != 0);
    is_typed.is_some()
        && are_seen(Required).all(|is_seen| is_seen)
        && (are_seen(OneOf).count() == 0 || are_seen(OneOf).filter(|&is_seen| is_seen).count() == 1)
}

fn is_of_kind(Field { number, bytes, raw, .. }: Field, kind: Kind) -> bool {
    // The wire type is in the lowest bits of the key.
    match (kind, raw[0] & 7) {
        (Varint, 0) | (Fixed64, 1) | (Bytes, 2) | (Fixed32, 5) => true,
        (Role, 0) => matches!(number, 1 | 2),
        (Sized(length), 2) => bytes.len() == length,
        (Text, 2) => str::from_utf8(bytes).is_ok(),
        (Id, 2) => !bytes.is_empty() && bytes.iter().all(u8::is_ascii_graphic),
        (Opaque, 2) => each_field(bytes, |_| Some(())).is_some(),
        (Nested(schema), 2) => fits(bytes, schema),
        _ => false,
    }
}
