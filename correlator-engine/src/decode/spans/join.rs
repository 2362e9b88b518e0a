//! Reads the join records in an export, and takes them out of it.

use std::{rc::Rc, time::Duration};

use compact_str::CompactString;
use memchr::memmem;
use prost::encoding::{WireType, encode_key, encode_varint};

use super::{binary, builder::ids, text};
use crate::{
    decode::framing::{
        json::{Value, name},
        protobuf::{each, each_field, last},
    },
    wire::{
        Actor, Arrival, Doubt, Encoding, HopId, JOIN_SCOPE, JoinFact, JoinRecord, Parent, Place, PlaceNames,
        SpanId, Time, TraceId,
    },
};

/// Longer than any that a container runtime makes.
const MAX_CGROUP: usize = 512;

/// An export without its join records.
pub enum Remainder {
    /// It had none.
    All,
    Some(Vec<u8>),
    Nothing,
}

/// Gives each record with its span's id, which a duplicate shares. A record of an unknown kind is passed over.
pub fn read(body: &[u8], encoding: Encoding, mut take: impl FnMut(SpanId, JoinRecord)) -> Option<()> {
    if !mentions_scope(body) {
        return Some(());
    }
    let mut finish = |fields: Fields| fields.record().into_iter().for_each(|(id, record)| take(id, record));
    match encoding {
        Encoding::Protobuf => each(body, binary::RESOURCE_SPANS, |group| {
            each(group, binary::SCOPE_SPANS, |scope| match is_binary_join(scope)? {
                true => each(scope, binary::SPANS, |span| binary_fields(span).map(&mut finish)),
                false => Some(()),
            })
        }),
        Encoding::Json => text::each_scope(body, |scope| match is_text_join(scope) {
            true => text::each(scope.field("spans"), |span| text_fields(span).map(&mut finish)),
            false => Some(()),
        }),
    }
}

/// Every other byte stays as it came. Gives `None` if the export is malformed.
pub fn strip(body: &[u8], encoding: Encoding) -> Option<Remainder> {
    if !mentions_scope(body) {
        return Some(Remainder::All);
    }
    let (mut rest, mut has_others) = (Vec::new(), false);
    match encoding {
        Encoding::Protobuf => each_field(body, |group| {
            if group.tag != binary::RESOURCE_SPANS {
                rest.extend(group.raw);
                return Some(());
            }
            let (mut kept, mut has_scopes) = (Vec::<u8>::new(), false);
            each_field(group.bytes, |field| {
                let is_scope = field.tag == binary::SCOPE_SPANS;
                if !is_scope || !is_binary_join(field.bytes)? {
                    has_scopes |= is_scope;
                    kept.extend(field.raw);
                }
                Some(())
            })?;
            if has_scopes {
                encode_key(group.tag, WireType::LengthDelimited, &mut rest);
                encode_varint(kept.len() as u64, &mut rest);
                rest.extend(kept);
            }
            has_others |= has_scopes;
            Some(())
        })?,
        Encoding::Json => {
            let mut copied = 0;
            text::each_scope(body, |scope| {
                if is_text_join(scope) {
                    let start = scope.0.as_ptr().addr() - body.as_ptr().addr();
                    rest.extend(body.get(copied..start)?.iter().chain(b"{}"));
                    copied = start + scope.0.len();
                } else {
                    has_others = true;
                }
                Some(())
            })?;
            rest.extend(body.get(copied..)?);
        }
    }
    Some(if has_others { Remainder::Some(rest) } else { Remainder::Nothing })
}

fn mentions_scope(body: &[u8]) -> bool {
    memmem::find(body, JOIN_SCOPE.as_bytes()).is_some()
}

fn is_binary_join(scope: &[u8]) -> Option<bool> {
    Some(last(last(scope, 1)?, 1)? == JOIN_SCOPE.as_bytes())
}

fn is_text_join(scope: Value) -> bool {
    *text::scope_name(scope) == *JOIN_SCOPE.as_bytes()
}

fn binary_fields(span: &[u8]) -> Option<Fields> {
    let (mut fields, mut id) = (Fields::default(), [&[][..]; 2]);
    each_field(span, |field| {
        match field.tag {
            1 | 2 => id[field.tag as usize - 1] = field.bytes,
            5 => fields.kind = name(field.bytes),
            7 => fields.time = field.number,
            binary::ATTRIBUTES => binary::attribute(field.bytes, |key, value| fields.note(key, value))?,
            _ => {}
        }
        Some(())
    })?;
    Some(Fields { id: ids(id[0], id[1]), ..fields })
}

fn text_fields(span: Value) -> Option<Fields> {
    let [kind, time, pairs] = span.fields(["name", "startTimeUnixNano", "attributes"]);
    let kind = kind.and_then(Value::name).unwrap_or_default();
    let mut fields = Fields { id: text::identity(span), kind, time: text::number(time), ..Fields::default() };
    text::each_attribute(pairs, |key, value| fields.note(key, value))?;
    Some(fields)
}

#[derive(Default)]
struct Fields {
    id: Option<Parent>,
    kind: CompactString,
    time: u64,
    hop: Option<TraceId>,
    context: Option<Parent>,
    also: Option<TraceId>,
    relays: Option<Arrival>,
    parent: Option<TraceId>,
    parent_span: Option<SpanId>,
    after: Option<Duration>,
    task: Option<CompactString>,
    doubt: Option<Doubt>,
    actor: Actor,
    cgroup: Option<String>,
    names: PlaceNames,
}

impl Fields {
    fn note(&mut self, key: &[u8], value: &[u8]) {
        let trace = || const_hex::decode_to_array(value).ok().map(TraceId);
        let number = || str::from_utf8(value).ok()?.parse::<u64>().ok();
        let text = || Some(name(value));
        let string = || Some(name(value).into());
        match key {
            b"hop" => self.hop = trace(),
            b"context" => {
                let bytes = const_hex::decode_to_array::<_, 24>(value).ok();
                self.context = bytes.and_then(|bytes| ids(&bytes[..16], &bytes[16..]));
            }
            b"also" => self.also = trace(),
            b"relays" if value == Arrival::Traced.name().as_bytes() => self.relays = Some(Arrival::Traced),
            b"relays" => self.relays = Some(Arrival::Bare),
            b"parent" => self.parent = trace(),
            b"parent_span" => self.parent_span = const_hex::decode_to_array(value).ok().map(SpanId),
            b"after_us" => self.after = number().map(Duration::from_micros),
            b"task" => self.task = text(),
            // A newer node may know of other doubts, which must not be taken for none.
            b"doubt" => {
                let known = Doubt::ALL.into_iter().find(|doubt| doubt.name().as_bytes() == value);
                self.doubt = known.or(Some(Doubt::OtherWork));
            }
            b"method" => self.actor.method = name(value),
            b"tool" => self.actor.tool = text(),
            b"host" => self.actor.host = name(value),
            b"pid" => self.actor.pid = number().and_then(|pid| pid.try_into().ok()),
            b"program" => self.actor.program = text(),
            b"service" => self.actor.service = text(),
            b"qualifier" => self.actor.qualifier = text(),
            b"cgroup" => {
                self.cgroup = Some(String::from_utf8_lossy(&value[..value.len().min(MAX_CGROUP)]).into());
            }
            b"namespace" => self.names.namespace = string(),
            b"pod" => self.names.pod = string(),
            b"workload_kind" => self.names.workload_kind = string(),
            b"workload" => self.names.workload = string(),
            b"container" => self.names.container = string(),
            _ => {}
        }
    }

    fn record(self) -> Option<(SpanId, JoinRecord)> {
        let Self { id, also, relays, parent_span, after, task, doubt, context, .. } = self;
        let fact = match self.kind.as_str() {
            "sent" => JoinFact::Sent { also, relays },
            "received" => JoinFact::Received { also },
            "delegated" => {
                JoinFact::Delegated { parent: HopId(self.parent?), parent_span, after: after?, doubt }
            }
            "abandoned" => JoinFact::Abandoned { after: after?, task, doubt },
            "cancelled" => JoinFact::Cancelled { after: after?, task },
            "excused" => JoinFact::Excused,
            "wrote" => JoinFact::Wrote { after: after?, task, doubt },
            _ => return None,
        };
        let place = self.cgroup.map(|cgroup| Place { names: self.names.into(), ..Place::new(cgroup) });
        let actor = Rc::new(Actor { place: place.map(Rc::new), ..self.actor });
        let Parent { trace: filed_under, span } = id?;
        let hop = HopId(self.hop.unwrap_or(filed_under));
        Some((span, JoinRecord { filed_under, hop, context, time: Time(self.time), actor, fact }))
    }
}
