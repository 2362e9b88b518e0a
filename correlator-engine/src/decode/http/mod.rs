//! The third stage, for sockets: HTTP/1, HTTP/2 and gRPC, as exchanges of one request and its response, and the
//! WebSocket that an exchange may open.

pub mod body;
pub mod conversation;
pub mod exchange;
pub mod grpc;
pub mod head;
pub mod http2;
mod inflater;
pub mod servers;
pub mod websocket;
