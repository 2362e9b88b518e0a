//! An agent that serves many users at once, and asks a model for each one's tool call.

use std::ops::Range;

use serde_json::{Value, json};

use crate::{
    feed::{Descriptor, Feed},
    link::{Connection, Pipes},
    messages::{Context, PROSE, http},
};

/// A request comes, the model is asked and answers, the tool is called and answers, and so does the model again.
const STEPS: usize = 8;
/// Of each earlier message in a prompt's history.
const MESSAGE_SIZE: usize = 4096;

/// The bytes of one request's steps, in order.
struct Script([Vec<u8>; STEPS]);

/// The bytes of requests that take each step together. They lie in the order in which they are read, as in the ring.
pub struct Round {
    bytes: Vec<u8>,
    lengths: Vec<usize>,
}

impl Round {
    pub fn new(numbers: Range<u64>) -> Self {
        let scripts: Vec<_> = numbers.map(Script::new).collect();
        let pieces: Vec<_> =
            (0..STEPS).flat_map(|step| scripts.iter().map(move |it| &it.0[step][..])).collect();
        Self { bytes: pieces.concat(), lengths: pieces.iter().map(|piece| piece.len()).collect() }
    }
}

impl Script {
    /// The request of this number, in the trace of this number.
    fn new(number: u64) -> Self {
        let (order, id) = (format!("T-{number:08}"), format!("call_{number:024}"));
        let question = format!("Where is my order {order}? It should have come by now.");
        let context = Context::root(number).traceparent();
        let head = format!(
            "POST /chat HTTP/1.1\r\nHost: shop\r\nAuthorization: Bearer {id}\r\ntraceparent: {context}"
        );
        let arguments = json!({"order": order});
        let ask = json!({"id": id, "function": {"name": "find", "arguments": arguments.to_string()}});
        let [asked, asks, result] = [
            json!({"role": "user", "content": question}),
            json!({"role": "assistant", "tool_calls": [ask]}),
            json!({"role": "tool", "tool_call_id": id, "content": "packed"}),
        ];
        let params = json!({"name": "find", "arguments": arguments, "_meta": {"traceparent": context}});
        let call = json!({"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": params});
        let content =
            json!({"content": [{"type": "text", "text": format!("{order} is in parcel P-{number:08}")}]});
        Self([
            http(&head, json!({"message": question}).to_string().as_bytes()),
            prompt(&[&asked]),
            reply(number, &asks),
            format!("{call}\n").into(),
            format!("{}\n", json!({"jsonrpc": "2.0", "id": number, "result": content})).into(),
            prompt(&[&asked, &asks, &result]),
            reply(!number, &json!({"role": "assistant", "content": "It is on its way."})),
            http("HTTP/1.1 200 OK", b"{}"),
        ])
    }
}

/// A prompt of about this size, and its reply. Nearly all of it is history or, with `is_one_turn`, the user's turn.
pub fn large_exchange(size: usize, is_one_turn: bool) -> [Vec<u8>; 2] {
    let prose = |size: usize| PROSE.replace(r"\n", "\n").repeat(size / PROSE.len());
    let earlier = ["user", "assistant"].map(|role| json!({"role": role, "content": prose(MESSAGE_SIZE)}));
    let newest = json!({"role": "user", "content": prose(if is_one_turn { size } else { 200 })});
    let history = earlier.iter().cycle().take(if is_one_turn { 0 } else { size / MESSAGE_SIZE });
    [prompt(&history.chain([&newest]).collect::<Vec<_>>()), reply(0, &json!({"content": "Done."}))]
}

fn prompt(messages: &[&Value]) -> Vec<u8> {
    let body = json!({"model": "m", "messages": messages});
    http("POST /v1/chat/completions HTTP/1.1\r\nHost: model", body.to_string().as_bytes())
}

fn reply(number: u64, message: &Value) -> Vec<u8> {
    let body = json!({"id": format!("chatcmpl-{number}"), "choices": [{"message": message, "finish_reason": "stop"}]});
    http("HTTP/1.1 200 OK", body.to_string().as_bytes())
}

/// Only the agent is observed.
pub struct Service {
    /// For each request in flight, the connections from its user and to the model.
    lanes: Vec<(Descriptor, Connection)>,
    tools: Pipes,
}

impl Service {
    pub fn new(agent: u32, in_flight: u16, first_inode: u64) -> Self {
        let lane = |index: u16| {
            let inode = first_inode + 2 + 3 * u64::from(index);
            let user = Descriptor::tcp(agent, inode, [7000, 10_000 + index]);
            (user, Connection::new(agent, None, inode + 1, [25_000 + index, 7001], 0))
        };
        Self { lanes: (0..in_flight).map(lane).collect(), tools: Pipes::new(agent, None, first_inode, 0) }
    }

    /// Serves as many requests as it has room for, all at once.
    pub fn serve(&mut self, feed: &mut Feed, round: &Round) {
        let mut rest = &round.bytes[..];
        for (step, lengths) in round.lengths.chunks(round.lengths.len() / STEPS).enumerate() {
            for ((user, model), &length) in self.lanes.iter_mut().zip(lengths) {
                let bytes;
                (bytes, rest) = rest.split_at(length);
                match step {
                    0 => feed.read(user, bytes),
                    1 | 5 => model.ask(feed, bytes),
                    2 | 6 => model.answer(feed, bytes),
                    3 => self.tools.ask(feed, bytes),
                    4 => self.tools.answer(feed, bytes),
                    _ => feed.write(user, bytes),
                }
            }
        }
    }
}
