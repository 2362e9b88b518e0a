//! What a request says of its context, in `_meta`, in A2A `metadata` or in HTTP headers.

use std::{borrow::Cow, rc::Rc};

use smallvec::SmallVec;

use super::task_state;
use crate::{
    decode::{
        formats::{self, Fields},
        framing::{
            headers::mentions,
            json::{Cursor, Value},
            protobuf::{each, each_field, last},
        },
    },
    wire::{Context, Raw, Request, TaskState, ValueKind},
};

/// How many objects of one `_meta` or `metadata` are looked into.
const MAX_WRAPPERS: usize = 4;

/// Those of one carrier, the one that counts first.
type Contexts = SmallVec<[Context; 1]>;

#[derive(Clone, Default)]
pub struct Carried {
    pub context: Option<Rc<Context>>,
    has_baggage: bool,
    has_resume_nonce: bool,
    task_status: Option<TaskState>,
    /// It holds something that only MCP sends.
    pub is_mcp: bool,
    pub is_stateless: bool,
    pub has_unknown_headers: bool,
    pub shared_session: Option<crate::wire::Digest>,
}

impl Carried {
    /// Consumes `_meta`.
    pub fn read(cursor: &mut Cursor) -> Option<Self> {
        let (mut carried, mut contexts) = (Self::default(), Contexts::new());
        carried.read_object(cursor, &mut contexts, MAX_WRAPPERS)?;
        Some(carried.with(contexts))
    }

    /// The `metadata` of an A2A request and that of its message.
    pub fn from_metadata<'a>(objects: impl IntoIterator<Item = Value<'a>>) -> Self {
        let (mut carried, mut contexts) = (Self::default(), Contexts::new());
        for object in objects {
            carried.read_object(&mut object.cursor(), &mut contexts, MAX_WRAPPERS);
        }
        carried.with(contexts)
    }

    /// The same over gRPC, where each is a `google.protobuf.Struct`.
    pub fn from_structs(structs: [&[u8]; 2]) -> Option<Self> {
        let (mut carried, mut contexts) = (Self::default(), Contexts::new());
        for bytes in structs {
            carried.read_struct(bytes, &mut contexts, MAX_WRAPPERS)?;
        }
        Some(carried.with(contexts))
    }

    pub fn from_headers(headers: &[httparse::Header]) -> Self {
        let (mut carried, mut fields) = (Self::default(), Fields::default());
        let [mut parents, mut states] = [(); 2].map(|()| SmallVec::<[&[u8]; 2]>::new());
        for header in headers {
            let is = |name| header.name.eq_ignore_ascii_case(name);
            if is("traceparent") {
                parents.push(header.value);
            } else if is("tracestate") {
                states.push(header.value);
            } else if is("baggage") {
                carried.read_baggage(header.value);
            } else if let Some(name) = Fields::named(header.name.as_bytes()) {
                fields.add(name, header.value.into());
            } else if !carried.is_mcp {
                carried.is_mcp = is("mcp-session-id") || is("mcp-protocol-version");
            }
        }
        let mut contexts = Contexts::new();
        match parents[..] {
            [] => {}
            [parent] => contexts.push(Context::parse(parent, Some(&states.join(&b',')))),
            _ => contexts.push(Context::repeated(&parents.join(&b','), Some(&states.join(&b',')))),
        }
        fields.read(&mut contexts);
        carried.with(contexts)
    }

    fn with(self, contexts: Contexts) -> Self {
        Self { context: formats::join(contexts), ..self }
    }

    /// Of an object that is malformed within its brackets, the start counts.
    fn read_object(&mut self, cursor: &mut Cursor, contexts: &mut Contexts, room: usize) -> Option<()> {
        let (mut traceparent, mut tracestate, start) = (None, None, *cursor);
        let (mut fields, mut wrappers) = (Fields::default(), SmallVec::<[_; 1]>::new());
        let whole = cursor.object(|cursor, key| match key {
            b"traceparent" => cursor.keep(&mut traceparent),
            b"tracestate" => cursor.keep(&mut tracestate),
            b"io.modelcontextprotocol/protocolVersion" => {
                cursor.skip()?;
                (self.is_mcp, self.is_stateless) = (true, true);
                Some(())
            }
            _ => {
                let value = cursor.value()?;
                if value.is_object() && wrappers.len() < room && is_wrapper(key) {
                    wrappers.push(value);
                } else if value.0 != b"null" {
                    self.read_member(key, || typed_text(value).1, &mut fields);
                }
                Some(())
            }
        });
        if whole.is_none() {
            *cursor = start;
            cursor.skip()?;
        }
        if let Some((kind, bytes)) = traceparent.map(typed_text) {
            let state = tracestate.map(typed_text);
            let state = state.as_ref().map(|(kind, bytes)| Raw { kind: *kind, bytes });
            contexts.push(Context::of_values(Raw { kind, bytes: &bytes }, state));
        }
        fields.read(contexts);
        wrappers.into_iter().try_for_each(|wrapper| self.read_object(&mut wrapper.cursor(), contexts, 0))
    }

    fn read_struct(&mut self, bytes: &[u8], contexts: &mut Contexts, room: usize) -> Option<()> {
        const NULL: u32 = 1;
        const STRING: u32 = 3;
        const STRUCT: u32 = 5;
        let (mut traceparent, mut tracestate) = (None, None);
        let (mut fields, mut wrappers) = (Fields::default(), SmallVec::<[_; 1]>::new());
        each(bytes, 1, |entry| {
            let key = last(entry, 1)?;
            each_field(last(entry, 2)?, |value| {
                match (key, value.tag) {
                    (_, NULL) => {}
                    (b"traceparent", STRING) => traceparent = Some(value.bytes),
                    (b"tracestate", STRING) => tracestate = Some(value.bytes),
                    (_, STRING) => self.read_member(key, || value.bytes.into(), &mut fields),
                    (_, STRUCT) if wrappers.len() < room && is_wrapper(key) => wrappers.push(value.bytes),
                    _ => self.read_convention(key, value.raw),
                }
                Some(())
            })
        })?;
        contexts.extend(traceparent.map(|traceparent| Context::parse(traceparent, tracestate)));
        fields.read(contexts);
        wrappers.into_iter().try_for_each(|wrapper| self.read_struct(wrapper, contexts, 0))
    }

    /// Adds all but the context, whose place depends on the carrier.
    pub fn annotate(&self, request: &mut Request) {
        request.has_baggage |= self.has_baggage;
        request.has_resume_nonce |= self.has_resume_nonce;
        request.task_status = request.task_status.or(self.task_status);
        request.is_stateless |= self.is_stateless;
        request.has_unknown_headers |= self.has_unknown_headers;
        if self.shared_session.is_some() && request.role == crate::wire::Role::Operation {
            request.extras.get_or_insert_default().shared_session = self.shared_session;
        }
    }

    fn read_member<'a>(&mut self, key: &[u8], text: impl FnOnce() -> Cow<'a, [u8]>, fields: &mut Fields<'a>) {
        match key {
            b"baggage" => self.read_baggage(&text()),
            b"resume_nonce" | b"task_status" => self.read_convention(key, &text()),
            _ if let Some(name) = Fields::named(key) => fields.add(name, text()),
            _ => {}
        }
    }

    fn read_baggage(&mut self, baggage: &[u8]) {
        for member in baggage.split(|&byte| byte == b',') {
            let mut parts = member.split(|byte| b"=;".contains(byte)).map(<[u8]>::trim_ascii);
            if let (Some(key), Some(value)) = (parts.next(), parts.next()) {
                self.read_convention(key, value);
                // The markers are for one hop, and Sentry's members belong to its own context.
                self.has_baggage |=
                    !matches!(key, b"resume_nonce" | b"task_status") && !key.starts_with(b"sentry-");
            }
        }
    }

    fn read_convention(&mut self, key: &[u8], value: &[u8]) {
        match key {
            _ if value.is_empty() => {}
            b"resume_nonce" => self.has_resume_nonce = true,
            b"task_status" => self.task_status = Some(task_state::parse(value)),
            _ => {}
        }
    }
}

/// Whether the object under this key may be a carrier of its own, as Datadog's `_dd_trace_context`, AGNTCY's `observe`
/// and an A2A extension for trace context are.
fn is_wrapper(key: &[u8]) -> bool {
    let names = ["trace_context", "trace-context", "tracecontext"];
    matches!(key, b"observe" | b"otel") || names.into_iter().any(|name| mentions(Some(key), name))
}

/// The content of a string, or the JSON of any other value.
fn typed_text(value: Value<'_>) -> (ValueKind, Cow<'_, [u8]>) {
    let kind = match value.0.first() {
        Some(b'"') => ValueKind::String,
        Some(b'{') => ValueKind::Object,
        Some(b'[') => ValueKind::Array,
        Some(b't' | b'f') => ValueKind::Boolean,
        Some(b'n') => ValueKind::Null,
        _ => ValueKind::Number,
    };
    (kind, value.bytes().unwrap_or(value.0.into()))
}
