//! The interface of a protocol. It is asked whether a message is its own, and says what the message means.

use super::jsonrpc::Params;
use crate::{
    decode::digest::Digester,
    wire::{Message, Reply, Request},
};

/// Each method gives `None` for what is not the protocol's own, so a protocol implements only those that it needs.
pub trait Parser {
    /// The caller adds the id, and what the HTTP headers carried.
    fn rpc_request(&self, _method: &str, _params: &Params, _: &Digester) -> Option<Request> {
        None
    }

    fn rpc_notification(&self, _method: &str, _params: &Params, _: &Digester) -> Option<Message> {
        None
    }

    /// A call that is one HTTP request and its response, with no JSON-RPC envelope.
    fn http_call(&self, _head: &HttpHead, _: &Digester) -> Option<HttpCall> {
        None
    }

    /// The JSON body of an HTTP request that is no protocol's call.
    fn http_notification(&self, _body: &[u8], _: &Digester) -> Option<Message> {
        None
    }
}

/// The head of a request, in HTTP/1 or HTTP/2.
pub struct HttpHead<'a> {
    pub method: &'a str,
    /// Without the query.
    pub path: &'a str,
    pub content_type: Option<&'a [u8]>,
    /// Earlier traffic has shown it.
    pub server_speaks_a2a: bool,
}

pub struct HttpCall {
    /// All that the head tells. The caller adds what the headers carried.
    pub request: Request,
    pub bodies: Box<dyn Bodies>,
}

/// Reads the bodies of one HTTP call, once they are inflated and cut into messages.
pub trait Bodies {
    /// Whether they are gRPC messages. If not, each is one JSON text or a stream of events.
    fn is_grpc(&self) -> bool {
        false
    }

    /// Adds what the request's body tells. Gives `None` if that is malformed.
    fn request(&self, body: &[u8], request: &mut Request, digester: &Digester) -> Option<()>;

    /// Reads a whole response, or one message of a streamed one.
    fn reply(&self, body: &[u8], digester: &Digester) -> Reply;
}
