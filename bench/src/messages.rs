//! MCP messages of a chosen size, renumbered in place so that making them costs next to nothing.

pub const PROSE: &str =
    r"The quick brown fox jumps over the lazy dog, and then it does the same once more.\n";
const NUMBER: &str = "1000000000";
const TRACE: &str = "0000000000000000";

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

    /// Strings do not count up in the index of open calls, as numbers do.
    pub fn with_text_id(mut self) -> Self {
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

pub fn traceparent(number: u64) -> String {
    format!("00-{number:016}4bf92f3577b34da6-a3ce929d0e0e4736-01")
}
