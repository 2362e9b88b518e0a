//! An OTLP trace export, cut down to what the rules need.

mod attributes;
pub mod binary;
pub mod text;

use std::rc::Rc;

use super::{digest::Digester, framing::json::name};
use crate::wire::{Encoding, Export, Labels, Parent, Resource, Span, SpanId, SpanKind, Time, TraceId};

/// SDKs send 512 at most, and collectors 8,192.
const MAX_SPANS: usize = 16_384;
const MAX_LINKS: usize = 16;
/// An observed collector receives our own spans too.
const OWN_SCOPE: &[u8] = b"correlator";
const HAS_REMOTE_PARENT: u64 = 0x200;

/// The encoding of an OTLP/HTTP trace export, if the request is one.
pub fn encoding(path: &str, content_type: Option<&[u8]>) -> Option<Encoding> {
    let is_export = path.split('?').next()?.trim_end_matches('/').ends_with("/v1/traces");
    let is_json = super::framing::framer::mentions(content_type, "json");
    is_export.then_some(if is_json { Encoding::Json } else { Encoding::Protobuf })
}

/// Gives `None` if the body is malformed. A span whose ids are not valid is passed over.
pub fn read(body: &[u8], encoding: Encoding, digester: &Digester) -> Option<Export> {
    let mut builder = Builder { digester, resource: Rc::default(), export: Export::default() };
    match encoding {
        Encoding::Protobuf => binary::read(body, &mut builder),
        Encoding::Json => text::read(body, &mut builder),
    }?;
    Some(builder.export)
}

struct Builder<'a> {
    digester: &'a Digester,
    resource: Rc<Resource>,
    export: Export,
}

/// A span's fields, as either encoding gives them.
#[derive(Default)]
struct Fields {
    id: Option<Parent>,
    parent: Option<SpanId>,
    kind: u64,
    flags: u64,
    start: u64,
    end: u64,
    links: Vec<Parent>,
    has_unknown_links: bool,
    labels: Labels,
}

impl Fields {
    fn link(&mut self, link: Option<Parent>) {
        self.has_unknown_links |= self.links.len() == MAX_LINKS;
        self.links.extend(link.filter(|_| self.links.len() < MAX_LINKS));
    }
}

impl Builder<'_> {
    /// `attributes` gives each key and value of the resource that the next spans belong to.
    fn begin_resource(
        &mut self,
        attributes: impl FnOnce(&mut dyn FnMut(&[u8], &[u8])) -> Option<()>,
    ) -> Option<()> {
        let mut resource = Resource::default();
        attributes(&mut |key, value| {
            resource.digest.0 = resource.digest.0.wrapping_add(self.digester.of((key, value)).0);
            match key {
                b"service.name" => resource.service = Some(name(value)),
                b"host.name" => resource.host = Some(self.digester.of(value)),
                _ => {}
            }
        })?;
        self.resource = resource.into();
        Some(())
    }

    fn add(&mut self, fields: Fields) {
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

fn span_id(bytes: &[u8]) -> Option<SpanId> {
    bytes.try_into().ok().filter(|id| *id != [0; 8]).map(SpanId)
}

fn ids(trace: &[u8], span: &[u8]) -> Option<Parent> {
    Some(Parent { trace: TraceId(trace.try_into().ok().filter(|id| *id != [0; 16])?), span: span_id(span)? })
}
