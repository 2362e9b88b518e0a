//! The protocol and encoding of a request, in which it is also answered.

use http::{HeaderMap, header::CONTENT_TYPE};

use correlator_engine::wire::Encoding;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Http(Encoding),
    Grpc,
}

impl Format {
    pub fn of(headers: &HeaderMap) -> Option<Self> {
        let content_type = headers.get(CONTENT_TYPE)?.to_str().ok()?.split(';').next()?.trim().to_lowercase();
        match content_type.as_str() {
            "application/x-protobuf" | "application/protobuf" => Some(Self::Http(Encoding::Protobuf)),
            "application/json" => Some(Self::Http(Encoding::Json)),
            "application/grpc" | "application/grpc+proto" => Some(Self::Grpc),
            _ => None,
        }
    }

    pub fn encoding(self) -> Encoding {
        if let Self::Http(encoding) = self { encoding } else { Encoding::Protobuf }
    }
}
