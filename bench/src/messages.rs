//! What the workloads send: MCP and A2A messages, and spans.

use serde_json::json;

pub const PROSE: &str =
    r"The quick brown fox jumps over the lazy dog, and then it does the same once more.\n";
const NUMBER: &str = "1000000000";
const TRACE: &str = "0000000000000000";

/// An MCP message of a chosen size, renumbered in place so that making it costs next to nothing.
#[derive(Clone)]
pub struct Template {
    bytes: Vec<u8>,
    number_at: usize,
    trace_at: Option<usize>,
}

impl Template {
    /// A tool call with its context and id last, as the SDKs write it.
    pub fn request(size: usize) -> Self {
        Self::new(
            size,
            &format!(
                r#"{{"method":"tools/call","params":{{"name":"echo","arguments":{{"text":"@"}},"_meta":{{"traceparent":"00-{TRACE}4bf92f3577b34da6-a3ce929d0e0e4736-01"}}}},"jsonrpc":"2.0","id":{NUMBER}}}"#
            ),
        )
    }

    pub fn reply(size: usize) -> Self {
        Self::new(
            size,
            &format!(
                r#"{{"result":{{"content":[{{"type":"text","text":"@"}}]}},"jsonrpc":"2.0","id":{NUMBER}}}"#
            ),
        )
    }

    /// `@` in the text is filled with prose, so that the line has `size` bytes.
    fn new(size: usize, text: &str) -> Self {
        let room = size.saturating_sub(text.len());
        let filling = PROSE.repeat(room / PROSE.len()) + &"x".repeat(room % PROSE.len());
        let line = text.replace('@', &filling) + "\n";
        Self {
            number_at: line.len() - "}\n".len() - NUMBER.len(),
            trace_at: line.rfind(TRACE),
            bytes: line.into(),
        }
    }

    pub fn with_string_id(mut self) -> Self {
        self.bytes[self.number_at] = b'"';
        self.bytes.insert(self.number_at + NUMBER.len(), b'"');
        self
    }

    /// Each number gives its own id and its own trace.
    pub fn numbered(&mut self, number: u64) -> &[u8] {
        self.in_trace(number, number)
    }

    pub fn in_trace(&mut self, number: u64, trace: u64) -> &[u8] {
        write_digits(&mut self.bytes[self.number_at + 1..][..NUMBER.len() - 1], number);
        if let Some(at) = self.trace_at {
            write_digits(&mut self.bytes[at..][..TRACE.len()], trace);
        }
        &self.bytes
    }
}

fn write_digits(digits: &mut [u8], mut number: u64) {
    for digit in digits.iter_mut().rev() {
        *digit = b'0' + (number % 10) as u8;
        number /= 10;
    }
}

pub fn http(head: &str, body: &[u8]) -> Vec<u8> {
    [
        format!("{head}\r\nContent-Type: application/json\r\nContent-Length: {}\r\n\r\n", body.len())
            .as_bytes(),
        body,
    ]
    .concat()
}

/// A span, by the numbers of its trace and of itself.
#[derive(Clone, Copy)]
pub struct Context {
    pub trace: u64,
    pub span: u64,
}

impl Context {
    /// The span that a [`Template`] names in this trace.
    pub fn root(trace: u64) -> Self {
        Self { trace, span: 0xa3ce_929d_0e0e_4736 }
    }

    pub fn traceparent(self) -> String {
        format!("00-{}-{}-01", self.trace_id(), self.span_id())
    }

    fn trace_id(self) -> String {
        format!("{:016}4bf92f3577b34da6", self.trace)
    }

    fn span_id(self) -> String {
        format!("{:016x}", self.span)
    }
}

/// A short MCP request, and its reply.
pub fn mcp(id: u64, method: &str, context: Option<Context>) -> [Vec<u8>; 2] {
    let mut params = json!({"name": "echo", "arguments": {}});
    if let Some(context) = context {
        params["_meta"] = json!({"traceparent": context.traceparent()});
    }
    let request = json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params});
    let reply = json!({"jsonrpc": "2.0", "id": id, "result": {"content": []}});
    [request, reply].map(|message| format!("{message}\n").into_bytes())
}

/// An A2A request over HTTP about the task of this number, and a reply that gives the task's state.
pub fn a2a(task: u64, method: &str, context: Context, state: &str) -> [Vec<u8>; 2] {
    let task_id = task_id(task);
    let params = match method {
        "message/send" => json!({"message": {"messageId": message_id(task), "role": "user", "parts": []}}),
        _ => json!({"id": task_id}),
    };
    let request = json!({"jsonrpc": "2.0", "id": task, "method": method, "params": params});
    let result = json!({"kind": "task", "id": task_id, "status": {"state": state}});
    let reply = json!({"jsonrpc": "2.0", "id": task, "result": result});
    let head = format!("POST / HTTP/1.1\r\nHost: localhost\r\ntraceparent: {}", context.traceparent());
    [http(&head, request.to_string().as_bytes()), http("HTTP/1.1 200 OK", reply.to_string().as_bytes())]
}

/// As long as a UUID.
pub fn message_id(task: u64) -> String {
    format!("message-{task:028}")
}

/// As long as a UUID.
pub fn task_id(task: u64) -> String {
    format!("task-{task:031}")
}

#[derive(Clone, Copy)]
pub enum SpanKind {
    Internal = 1,
    Server,
    Client,
}

/// In OTLP's JSON. `times` are its start and end.
pub fn span(
    context: Context,
    parent: Option<Context>,
    kind: SpanKind,
    times: [u64; 2],
    attributes: &[(&str, &str)],
) -> String {
    let attribute = |(key, value): &(&str, &str)| json!({"key": key, "value": {"stringValue": value}});
    let span = json!({
        "traceId": context.trace_id(),
        "spanId": context.span_id(),
        "parentSpanId": parent.map(Context::span_id).unwrap_or_default(),
        "name": "work",
        "kind": kind as u8,
        "startTimeUnixNano": times[0].to_string(),
        "endTimeUnixNano": times[1].to_string(),
        "attributes": attributes.iter().map(attribute).collect::<Vec<_>>(),
    });
    span.to_string()
}

/// An OTLP request over HTTP, and its reply.
pub fn export(spans: &[String]) -> [Vec<u8>; 2] {
    let resource = json!({"attributes": [{"key": "service.name", "value": {"stringValue": "agent"}}]});
    let spans = spans.join(",");
    let body =
        format!(r#"{{"resourceSpans":[{{"resource":{resource},"scopeSpans":[{{"spans":[{spans}]}}]}}]}}"#);
    [http("POST /v1/traces HTTP/1.1\r\nHost: localhost", body.as_bytes()), http("HTTP/1.1 200 OK", b"{}")]
}
