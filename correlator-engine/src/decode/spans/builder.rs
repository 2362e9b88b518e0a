//! Collects the spans of an export from their fields, whichever encoding gave them.

use std::rc::Rc;

use crate::{
    decode::{digest::Digester, framing::json::name},
    wire::{Export, JOIN_SCOPE, Labels, Language, Parent, Resource, Span, SpanId, SpanKind, Time, TraceId},
};

/// SDKs send 512 at most, and collectors 8,192.
const MAX_SPANS: usize = 16_384;
const MAX_LINKS: usize = 16;
const HAS_REMOTE_PARENT: u64 = 0x200;

pub struct Builder<'a> {
    pub digester: &'a Digester,
    resource: Rc<Resource>,
    pub export: Export,
}

/// A span's fields, as either encoding gives them.
#[derive(Default)]
pub struct Fields {
    pub id: Option<Parent>,
    pub parent: Option<SpanId>,
    pub kind: u64,
    pub flags: u64,
    pub start: u64,
    pub end: u64,
    pub links: Vec<Parent>,
    pub has_unknown_links: bool,
    pub labels: Labels,
}

impl Fields {
    pub fn link(&mut self, link: Option<Parent>) {
        if self.links.len() < MAX_LINKS {
            self.links.extend(link);
        } else {
            self.has_unknown_links = true;
        }
    }
}

impl<'a> Builder<'a> {
    pub fn new(digester: &'a Digester) -> Self {
        Self { digester, resource: Rc::default(), export: Export::default() }
    }

    /// `attributes` gives each key and value of the resource that the next spans belong to.
    pub fn begin_resource(
        &mut self,
        attributes: impl FnOnce(&mut dyn FnMut(&[u8], &[u8])) -> Option<()>,
    ) -> Option<()> {
        let mut resource = Resource::default();
        attributes(&mut |key, value| {
            resource.digest.0 = resource.digest.0.wrapping_add(self.digester.of((key, value)).0);
            match key {
                b"service.name" => resource.service = Some(name(value)),
                b"telemetry.sdk.language" if value == b"python" => resource.language = Some(Language::Python),
                b"telemetry.sdk.language" if value == b"nodejs" => resource.language = Some(Language::Node),
                b"host.name" => resource.host = Some(self.digester.of(value)),
                _ => {}
            }
        })?;
        self.resource = resource.into();
        Some(())
    }

    pub fn add(&mut self, fields: Fields) {
        let Some(id) = fields.id else { return };
        if self.export.spans.len() == MAX_SPANS {
            self.export.excess += 1;
            return;
        }
        self.export.spans.push(Span {
            id,
            parent: fields.parent.filter(|&parent| parent != id.span),
            has_remote_parent: fields.flags & HAS_REMOTE_PARENT != 0,
            kind: match fields.kind {
                2 => SpanKind::Server,
                3 => SpanKind::Client,
                _ => SpanKind::Other,
            },
            start: Time(fields.start),
            end: Time(fields.end.max(fields.start)),
            links: fields.links.into(),
            has_unknown_links: fields.has_unknown_links,
            resource: self.resource.clone(),
            exporter: None,
            labels: (fields.labels != Labels::default()).then(|| fields.labels.into()),
        });
    }
}

/// An observed collector receives our own spans too.
pub fn is_own_scope(name: &[u8]) -> bool {
    name == b"correlator" || name == JOIN_SCOPE.as_bytes()
}

pub fn span_id(bytes: &[u8]) -> Option<SpanId> {
    bytes.try_into().ok().filter(|id| *id != [0; 8]).map(SpanId)
}

pub fn ids(trace: &[u8], span: &[u8]) -> Option<Parent> {
    Some(Parent { trace: TraceId(trace.try_into().ok().filter(|id| *id != [0; 16])?), span: span_id(span)? })
}
