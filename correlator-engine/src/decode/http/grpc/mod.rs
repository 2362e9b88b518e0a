//! The gRPC methods whose messages are read: A2A's, and the export of spans.

mod messages;

pub use messages::Messages;

use crate::{
    decode::{framing::headers::mentions, protocols::a2a_grpc},
    wire::Role,
};

const EXPORT: &str = "/opentelemetry.proto.collector.trace.v1.TraceService/Export";

#[derive(Clone, Copy)]
pub enum Method {
    A2a(a2a_grpc::Method),
    Export,
}

impl Method {
    /// The content type may be unknown. Connect uses the same paths, with other types and framing.
    pub fn of(path: &str, content_type: Option<&[u8]>) -> Option<Self> {
        let is_protobuf = mentions(content_type, "application/grpc") && !mentions(content_type, "json");
        if content_type.is_some() && !is_protobuf {
            return None;
        }
        if path == EXPORT { Some(Self::Export) } else { a2a_grpc::Method::of(path).map(Self::A2a) }
    }
}

/// Health checks and reflection are POSTs like any call, and cause no work.
pub fn housekeeping(path: &str) -> Option<Role> {
    let (service, method) = path.strip_prefix("/grpc.")?.split_once('/')?;
    let is_standard = ["health.", "reflection.", "channelz."].iter().any(|name| service.starts_with(name));
    is_standard.then_some(if method == "Check" { Role::Fetch } else { Role::Other })
}
