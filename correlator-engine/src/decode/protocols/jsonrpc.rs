//! JSON-RPC envelopes: one pass over a message picks out the members that either protocol needs.

use super::carrier::Carried;
use crate::{
    decode::{
        digest::Digester,
        framing::json::{Cursor, Value, name},
    },
    wire::{Digest, RpcId},
};

/// The members of `params`, or of an A2A body that has no envelope.
#[derive(Default)]
pub struct Params<'a> {
    pub name: Option<Value<'a>>,
    pub arguments: Option<Value<'a>>,
    pub content: Digest,
    pub uri: Option<Value<'a>>,
    pub meta: Carried,
    pub meta_text: Option<Value<'a>>,
    pub request_id: Option<Value<'a>>,
    pub request_state: Option<Value<'a>>,
    pub input_responses: Option<Value<'a>>,
    pub protocol_version: Option<Value<'a>>,
    pub root_uri: Option<Value<'a>>,
    pub client_info: Option<Value<'a>>,
    pub metadata: Option<Value<'a>>,
    pub tenant: Option<Value<'a>>,
    pub task: TaskFields<'a>,
}

/// The members by which a result, a notification or an event speaks of a task.
#[derive(Default)]
pub struct TaskFields<'a> {
    pub id: Option<Value<'a>>,
    pub task_id: Option<Value<'a>>,
    pub context_id: Option<Value<'a>>,
    pub status: Option<Value<'a>>,
    pub kind: Option<Value<'a>>,
    pub message: Option<Value<'a>>,
    pub task: Option<Value<'a>>,
    pub status_update: Option<Value<'a>>,
    pub artifact_update: Option<Value<'a>>,
}

#[derive(Default)]
pub struct ResultFields<'a> {
    pub is_error: Option<Value<'a>>,
    pub result_type: Option<Value<'a>>,
    pub request_state: Option<Value<'a>>,
    pub content: Option<Value<'a>>,
    pub structured: Option<Value<'a>>,
    pub server_info: Option<Value<'a>>,
    pub meta: Option<Value<'a>>,
    pub task: TaskFields<'a>,
}

#[derive(Default)]
pub struct Envelope<'a> {
    pub text: &'a [u8],
    version: Option<Value<'a>>,
    pub id: Option<Value<'a>>,
    pub method: Option<Value<'a>>,
    pub params: Params<'a>,
    pub result: Option<ResultFields<'a>>,
    pub error: Option<Value<'a>>,
}

/// Calls `each` with every JSON-RPC message in a text, and returns whether there was one.
pub fn messages<'a>(text: &'a [u8], digester: &Digester, mut each: impl FnMut(&Envelope<'a>)) -> bool {
    let (mut cursor, mut found) = (Cursor::new(text), false);
    let mut read = |cursor: &mut Cursor<'a>, is_alone: bool| {
        // It is large, so it is filled where it stands.
        let mut envelope = Envelope::default();
        envelope.read(cursor, digester)?;
        let is_followed = is_alone && cursor.peek().is_some();
        if !is_followed && envelope.version.is_some_and(|version| version.is("2.0")) {
            found = true;
            each(&envelope);
        }
        Some(())
    };
    match cursor.peek() {
        Some(b'{') => read(&mut cursor, true),
        // A batch is checked whole first, since a peer acts on none of a broken one.
        Some(b'[') if Cursor::new(text).value().is_some_and(|batch| batch.0.len() == text.len()) => {
            cursor.array(|cursor| read(cursor, false))
        }
        _ => None,
    };
    found
}

impl<'a> Envelope<'a> {
    fn read(&mut self, cursor: &mut Cursor<'a>, digester: &Digester) -> Option<()> {
        let ((), text) = cursor.spanning(|cursor| {
            cursor.object(|cursor, key| match key {
                b"jsonrpc" => cursor.keep(&mut self.version),
                b"id" => cursor.keep(&mut self.id),
                b"method" => cursor.keep(&mut self.method),
                b"error" => cursor.keep(&mut self.error),
                b"params" => self.params.read(cursor, digester),
                b"result" => self.result.insert(ResultFields::default()).read(cursor),
                _ => cursor.skip(),
            })
        })?;
        self.text = text.0;
        Some(())
    }
}

impl<'a> Params<'a> {
    pub fn read(&mut self, cursor: &mut Cursor<'a>, digester: &Digester) -> Option<()> {
        cursor.object(|cursor, key| match key {
            b"name" => cursor.keep(&mut self.name),
            b"arguments" => {
                let (content, arguments) = cursor.spanning(|cursor| digester.json(cursor))?;
                (self.content, self.arguments) = (content, Some(arguments));
                Some(())
            }
            b"uri" => cursor.keep(&mut self.uri),
            b"_meta" => {
                let (meta, text) = cursor.spanning(Carried::read)?;
                (self.meta, self.meta_text) = (meta, Some(text));
                Some(())
            }
            b"clientInfo" => cursor.keep(&mut self.client_info),
            b"requestId" => cursor.keep(&mut self.request_id),
            b"requestState" => cursor.keep(&mut self.request_state),
            b"inputResponses" => cursor.keep(&mut self.input_responses),
            b"protocolVersion" => cursor.keep(&mut self.protocol_version),
            b"rootUri" | b"processId" => cursor.keep(&mut self.root_uri),
            b"tenant" => cursor.keep(&mut self.tenant),
            b"metadata" => cursor.keep(&mut self.metadata),
            _ => self.task.member(cursor, key),
        })
    }
}

impl<'a> ResultFields<'a> {
    fn read(&mut self, cursor: &mut Cursor<'a>) -> Option<()> {
        cursor.object(|cursor, key| match key {
            b"isError" => cursor.keep(&mut self.is_error),
            b"resultType" => cursor.keep(&mut self.result_type),
            b"requestState" => cursor.keep(&mut self.request_state),
            b"content" | b"contents" => cursor.keep(&mut self.content),
            b"structuredContent" => cursor.keep(&mut self.structured),
            b"serverInfo" => cursor.keep(&mut self.server_info),
            b"_meta" => cursor.keep(&mut self.meta),
            _ => self.task.member(cursor, key),
        })
    }
}

impl<'a> TaskFields<'a> {
    pub fn of(value: Value<'a>) -> Self {
        let mut fields = Self::default();
        let read = value.cursor().object(|cursor, key| fields.member(cursor, key));
        if read.is_some() { fields } else { Self::default() }
    }

    /// Protobuf's JSON form allows each field under its original name too.
    fn member(&mut self, cursor: &mut Cursor<'a>, key: &[u8]) -> Option<()> {
        match key {
            b"id" => cursor.keep(&mut self.id),
            b"taskId" | b"task_id" => cursor.keep(&mut self.task_id),
            b"contextId" | b"context_id" => cursor.keep(&mut self.context_id),
            b"status" => cursor.keep(&mut self.status),
            b"kind" => cursor.keep(&mut self.kind),
            b"message" | b"request" => cursor.keep(&mut self.message),
            b"task" => cursor.keep(&mut self.task),
            b"statusUpdate" | b"status_update" => cursor.keep(&mut self.status_update),
            b"artifactUpdate" | b"artifact_update" => cursor.keep(&mut self.artifact_update),
            _ => cursor.skip(),
        }
    }
}

pub fn id(value: Value) -> Option<RpcId> {
    // Nearly every id is a few digits.
    let digit = |byte: u8| byte.is_ascii_digit().then(|| u64::from(byte - b'0'));
    if value.0.len() < 16
        && let Some(number) = value.0.iter().try_fold(0, |number, &byte| Some(number * 10 + digit(byte)?))
    {
        return Some(RpcId::Number(number.into()));
    }
    value.name().map(RpcId::Text).or_else(|| {
        let number: serde_json::Number = serde_json::from_slice(value.0).ok()?;
        // As floats, two integers of over 64 bits could be equal.
        if number.is_f64()
            && value.0.iter().all(|byte| byte.is_ascii_digit() || *byte == b'-')
            && value.0.len() > 2
        {
            return Some(RpcId::Text(name(value.0)));
        }
        // A peer that keeps all numbers as floats answers `1` with `1.0`, or the reverse.
        let whole = number.as_f64().filter(|float| float.fract() == 0.0 && float.abs() < 2_f64.powi(53));
        Some(RpcId::Number(whole.map_or(number, |whole| (whole as i64).into())))
    })
}
