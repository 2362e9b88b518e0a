//! What a request says of its context, in `_meta`, in A2A `metadata` or in HTTP headers.

use std::{borrow::Cow, rc::Rc};

use smallvec::SmallVec;

use super::task_state;
use crate::{
    decode::framing::json::{Cursor, Value},
    wire::{Context, Raw, Request, TaskState, ValueKind},
};

#[derive(Clone, Default)]
pub struct Carried {
    pub context: Option<Rc<Context>>,
    has_resume_nonce: bool,
    task_status: Option<TaskState>,
    /// It holds something that only MCP sends.
    pub is_mcp: bool,
    pub is_stateless: bool,
    pub has_unknown_headers: bool,
}

impl Carried {
    /// Consumes `_meta` or `metadata`. Of one that is malformed within its brackets, the start counts.
    pub fn read(cursor: &mut Cursor) -> Option<Self> {
        let (mut carried, start) = (Self::default(), *cursor);
        let (mut traceparent, mut tracestate) = (None, None);
        let whole = cursor.object(|cursor, key| match key {
            b"traceparent" => cursor.keep(&mut traceparent),
            b"tracestate" => cursor.keep(&mut tracestate),
            b"baggage" | b"resume_nonce" | b"task_status" => {
                let mut value = None;
                cursor.keep(&mut value)?;
                carried.read_member(key, &typed_text(value?).1);
                Some(())
            }
            b"io.modelcontextprotocol/protocolVersion" => {
                cursor.skip()?;
                (carried.is_mcp, carried.is_stateless) = (true, true);
                Some(())
            }
            _ => cursor.skip(),
        });
        if whole.is_none() {
            *cursor = start;
            cursor.skip()?;
        }
        if let Some((kind, bytes)) = traceparent.map(typed_text) {
            let state = tracestate.map(typed_text);
            let state = state.as_ref().map(|(kind, bytes)| Raw { kind: *kind, bytes });
            carried.context = Some(Context::of_values(Raw { kind, bytes: &bytes }, state));
        }
        Some(carried)
    }

    pub fn from_headers(headers: &[httparse::Header]) -> Self {
        let mut carried = Self::default();
        let [mut parents, mut states] = [(); 2].map(|()| SmallVec::<[&[u8]; 2]>::new());
        for header in headers {
            let is = |name| header.name.eq_ignore_ascii_case(name);
            if is("traceparent") {
                parents.push(header.value);
            } else if is("tracestate") {
                states.push(header.value);
            } else if is("baggage") {
                carried.read_baggage(header.value);
            } else if !carried.is_mcp {
                carried.is_mcp = is("mcp-session-id") || is("mcp-protocol-version");
            }
        }
        carried.context = match parents[..] {
            [] => None,
            [parent] => Some(Context::parse(parent, Some(&states.join(&b',')))),
            _ => Some(Context::repeated(&parents.join(&b','), Some(&states.join(&b',')))),
        };
        carried
    }

    /// Adds all but the context, whose place depends on the carrier.
    pub fn annotate(&self, request: &mut Request) {
        request.has_resume_nonce |= self.has_resume_nonce;
        request.task_status = request.task_status.or(self.task_status);
        request.is_stateless |= self.is_stateless;
        request.has_unknown_headers |= self.has_unknown_headers;
    }

    /// A member of `_meta` or `metadata` other than the context.
    pub fn read_member(&mut self, key: &[u8], value: &[u8]) {
        if key == b"baggage" { self.read_baggage(value) } else { self.read_convention(key, value) }
    }

    fn read_baggage(&mut self, baggage: &[u8]) {
        for member in baggage.split(|&byte| byte == b',') {
            let mut parts = member.split(|byte| b"=;".contains(byte)).map(<[u8]>::trim_ascii);
            if let (Some(key), Some(value)) = (parts.next(), parts.next()) {
                self.read_convention(key, value);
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
