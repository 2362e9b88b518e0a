//! Knows a gRPC request by the shape of its protobuf, for a channel that was open before the attach.
//!
//! Every field must be one that the schema has, with its type. A request that only names a task has the shape of
//! countless others, and so is never known. A send is known only if its ids are UUIDs, as every SDK makes them.

use super::parser::Bodies;
use crate::{
    decode::{
        digest::Digester,
        framing::protobuf::{Field, each_field},
    },
    wire::{Context, Digest, Reply, Request, TaskReport},
};

/// Nanoseconds since 1970, from 2001 to 2096.
const PLAUSIBLE_TIMES: std::ops::Range<u64> = 1_000_000_000_000_000_000..4_000_000_000_000_000_000;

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

/// Reads a call that may yet be another service's, so it keeps no text but random ids.
pub struct Guessed(pub Box<dyn Bodies>);

impl Bodies for Guessed {
    fn is_grpc(&self) -> bool {
        true
    }

    fn request(&self, body: &[u8], request: &mut Request, digester: &Digester) -> Option<()> {
        // Only the first message has had its shape checked.
        if request.message_id.is_none() {
            self.0.request(body, request, digester)?;
            request.meta = request.meta.take().and_then(|context| {
                let is_sampled = (!context.is_undecided).then(|| context.is_sampled());
                Some(Context::in_format(context.format, context.parent?, is_sampled).into())
            });
        }
        Some(())
    }

    fn reply(&self, body: &[u8], digester: &Digester) -> Reply {
        let reply = self.0.reply(body, digester);
        let task = reply.task.filter(|task| is_uuid(task.id.as_bytes()));
        // A real call must not be compared with a guess.
        let task = task.map(|task| TaskReport { conversation: Digest::default(), ..task });
        Reply { task, ..Reply::new(None, reply.outcome) }
    }
}

/// Each field's number, its type and whether it must be there.
type Schema = &'static [(u32, Kind, Presence)];

#[derive(Clone, Copy)]
enum Kind {
    Varint,
    /// A user or an agent.
    Role,
    Fixed32,
    Timestamp,
    Bytes,
    Sized(usize),
    Text,
    Uuid,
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
    (1, Uuid, Required),
    (2, Uuid, Optional),
    (3, Uuid, Optional),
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
    (1, Uuid, Required),
    (2, Uuid, Optional),
    (3, Uuid, Optional),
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
    (7, Timestamp, Required),
    (8, Timestamp, Required),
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
        (Varint, 0) | (Bytes, 2) | (Fixed32, 5) => true,
        (Role, 0) => matches!(number, 1 | 2),
        (Sized(length), 2) => bytes.len() == length,
        (Text, 2) => str::from_utf8(bytes).is_ok(),
        (Uuid, 2) => is_uuid(bytes),
        (Timestamp, 1) => PLAUSIBLE_TIMES.contains(&number),
        (Opaque, 2) => each_field(bytes, |_| Some(())).is_some(),
        (Nested(schema), 2) => fits(bytes, schema),
        _ => false,
    }
}

/// With its hyphens or without.
fn is_uuid(text: &[u8]) -> bool {
    let groups = || text.split(|&byte| byte == b'-');
    (groups().map(<[u8]>::len).eq([8, 4, 4, 4, 12]) || groups().map(<[u8]>::len).eq([32]))
        && groups().flatten().all(u8::is_ascii_hexdigit)
}
