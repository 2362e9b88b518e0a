//! The third stage, for sockets: HTTP/1, HTTP/2 and gRPC, as exchanges of one request and its response.

pub mod body;
pub mod conversation;
pub mod exchange;
pub mod grpc;
pub mod head;
pub mod http2;
mod inflater;
pub mod servers;
