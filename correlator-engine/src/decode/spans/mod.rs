//! An OTLP trace export, cut down to what the rules need.

mod attributes;
pub mod binary;
mod builder;
pub mod join;
pub mod text;

use builder::Builder;

use super::{
    digest::Digester,
    framing::headers::{may_be_grpc, mentions},
};
use crate::wire::{Encoding, Export};

/// The encoding of an OTLP/HTTP trace export, if the request is one.
pub fn encoding(path: &str, content_type: Option<&[u8]>) -> Option<Encoding> {
    let is_export = path.split('?').next()?.trim_end_matches('/').ends_with("/v1/traces");
    let is_json = mentions(content_type, "json");
    is_export.then_some(if is_json { Encoding::Json } else { Encoding::Protobuf })
}

pub fn is_grpc_export(path: &str, content_type: Option<&[u8]>) -> bool {
    path == "/opentelemetry.proto.collector.trace.v1.TraceService/Export" && may_be_grpc(content_type)
}

/// Gives `None` if the body is malformed. A span whose ids are not valid is passed over.
pub fn read(body: &[u8], encoding: Encoding, digester: &Digester) -> Option<Export> {
    let mut builder = Builder::new(digester);
    match encoding {
        Encoding::Protobuf => binary::read(body, &mut builder),
        Encoding::Json => text::read(body, &mut builder),
    }?;
    Some(builder.export)
}
