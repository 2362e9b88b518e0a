//! Well-formed messages. The call with id N carries the parent span N.

use std::io::Write;

pub const JSON: &str = "Content-Type: application/json\r\n";
pub const EVENTS: &str = "Content-Type: text/event-stream\r\n";
pub const GZIP: &str = "Content-Encoding: gzip\r\n";

pub fn traceparent(span: u8) -> String {
    format!("00-0af7651916cd43dd8448eb211c80319c-{span:016x}-01")
}

pub fn call(id: u8) -> String {
    call_with(id, r#"{"text":"é\n"}"#)
}

pub fn call_with(id: u8, arguments: &str) -> String {
    let meta = format!(r#"{{"traceparent":"{}","tracestate":"a=1"}}"#, traceparent(id));
    let params = format!(r#"{{"name":"echo","arguments":{arguments},"_meta":{meta}}}"#);
    format!(r#"{{"jsonrpc":"2.0","method":"tools/call","params":{params},"id":{id}}}"#)
}

/// Of the revision in which closing the response cancels the call.
pub fn stateless_call(id: u8) -> String {
    call(id).replace(r#""_meta":{"#, r#""_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28","#)
}

/// How [`call`] is described once decoded.
pub fn called(id: u8) -> String {
    format!("tools/call #{id} echo meta={id}")
}

pub fn reply(id: u8) -> String {
    format!(r#"{{"jsonrpc":"2.0","result":{{"content":[]}},"id":{id}}}"#)
}

pub fn line(message: impl AsRef<str>) -> String {
    format!("{}\n", message.as_ref())
}

pub fn event(message: impl AsRef<str>) -> String {
    format!("event: message\r\ndata: {}\r\n\r\n", message.as_ref())
}

pub fn request(target: &str, headers: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    sized(&format!("{target} HTTP/1.1\r\nHost: localhost\r\n{headers}"), body.as_ref())
}

pub fn post(body: impl AsRef<[u8]>) -> Vec<u8> {
    request("POST /mcp", JSON, body)
}

pub fn response(status: &str, headers: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    sized(&format!("HTTP/1.1 {status}\r\n{headers}"), body.as_ref())
}

pub fn ok(body: impl AsRef<[u8]>) -> Vec<u8> {
    response("200 OK", JSON, body)
}

fn sized(head: &str, body: &[u8]) -> Vec<u8> {
    [format!("{head}Content-Length: {}\r\n\r\n", body.len()).as_bytes(), body].concat()
}

/// The head of a chunked response.
pub fn streaming(headers: &str) -> Vec<u8> {
    format!("HTTP/1.1 200 OK\r\n{headers}Transfer-Encoding: chunked\r\n\r\n").into()
}

/// An empty one ends the body.
pub fn chunk(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    [format!("{:x}\r\n", bytes.as_ref().len()).as_bytes(), bytes.as_ref(), b"\r\n"].concat()
}

pub fn gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

pub fn deflate(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), Default::default());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

pub fn noise(rng: &mut fastrand::Rng, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    rng.fill(&mut bytes);
    bytes
}
