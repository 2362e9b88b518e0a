//! What is new in a request to a model. The history is sent again each time, and is passed over.

use std::collections::VecDeque;

use crate::decode::framing::json::{Cursor, Value};

/// How many of the latest messages are looked at, and how many texts and results are taken from them.
const MAX_MESSAGES: usize = 512;
const MAX_TAKEN: usize = 64;

#[derive(Default)]
pub struct News<'a> {
    /// The texts of the newest user turn.
    pub turn: Vec<Value<'a>>,
    /// Those of the turn before it, unless the model has spoken since the newest.
    pub turn_before: Vec<Value<'a>>,
    /// The model has spoken since the newest turn, or there is none.
    pub is_continued: bool,
    /// The ids of the asks whose results have come since the model last spoke.
    pub results: Vec<Value<'a>>,
    pub previous: Option<Value<'a>>,
    pub has_tools: bool,
}

/// A message, an item or a step.
#[derive(Default)]
struct Entry<'a> {
    role: Option<Value<'a>>,
    kind: Option<Value<'a>>,
    content: Option<Value<'a>>,
    call_id: Option<Value<'a>>,
}

/// These have a prompt's shape, and ask for nothing.
pub fn may_be_prompt(path: &str) -> bool {
    let endings =
        ["embeddings", "embed", "moderations", "tokens", "Tokens", "compact", "speech", "generations"];
    !endings.iter().any(|ending| path.trim_end_matches('/').ends_with(ending))
}

/// Whether a GET may fetch the reply to a prompt that runs in the background.
pub fn is_poll(path: &str) -> bool {
    matches!(path.rsplit('/').nth(1), Some("responses" | "interactions"))
}

impl<'a> News<'a> {
    /// Gives `None` unless the body has the shape of a prompt.
    pub fn of(body: &'a [u8]) -> Option<Self> {
        let (mut news, mut entries) = (Self::default(), VecDeque::new());
        let (mut bare, mut model, mut has_history) = (None, None, false);
        Cursor::new(body).object(|cursor, key| match key {
            // The usual first members of JSON-RPC, which is thus not read twice.
            b"jsonrpc" | b"method" => None,
            b"messages" | b"contents" | b"input" if cursor.peek() == Some(b'[') => cursor.array(|cursor| {
                if entries.len() == MAX_MESSAGES {
                    entries.pop_front();
                }
                let entry = entries.push_back_mut(Entry::read(cursor)?);
                has_history |= key != b"input"
                    && entry.content.is_some()
                    && (entry.role.is_some() || key == b"contents");
                Some(())
            }),
            b"input" | b"prompt" | b"promptVariables" => {
                has_history |= key == b"promptVariables";
                cursor.keep(&mut bare)
            }
            b"model" | b"agent" => cursor.keep(&mut model),
            b"previous_response_id" | b"previous_interaction_id" => cursor.keep(&mut news.previous),
            b"tools" | b"toolConfig" | b"functions" => cursor.skip().map(|()| news.has_tools = true),
            _ => cursor.skip(),
        })?;
        // A stored prompt names its model.
        let model = model.or(bare
            .filter(|it| it.is_object())
            .and_then(|it| it.field("id"))
            .filter(|_| !entries.is_empty()));
        if !has_history && (model.or(news.previous).is_none() || (bare.is_none() && entries.is_empty())) {
            return None;
        }
        let earlier = news.take_latest(entries.make_contiguous());
        if !news.is_continued {
            let mut before = Self::default();
            before.take_latest(earlier);
            news.turn_before = before.turn.into_iter().rev().collect();
        }
        // With no user turn, the question is in a variable or in the system's text.
        if news.turn.is_empty() && !news.is_continued {
            news.turn.extend(bare.or(entries.back().and_then(|entry| entry.content)));
        }
        news.is_continued |= news.turn.is_empty();
        news.turn.reverse();
        Some(news)
    }

    /// Returns the entries before the newest user turn.
    fn take_latest<'e>(&mut self, entries: &'e [Entry<'a>]) -> &'e [Entry<'a>] {
        let mut has_model_spoken = false;
        for (index, entry) in entries.iter().enumerate().rev() {
            let is = |value: Option<Value>, names: &[&str]| {
                value.is_some_and(|it| names.iter().any(|name| it.is(name)))
            };
            let is_result = is(entry.role, &["tool", "function"])
                || is(entry.kind, &["function_call_output", "custom_tool_call_output", "function_result"]);
            let is_users = is(entry.role, &["user"])
                || (entry.role.is_none()
                    && (entry.kind.is_none() || is(entry.kind, &["user_input", "text"])));
            if is_result {
                self.is_continued |= self.turn.is_empty();
                self.take_result(entry.call_id, has_model_spoken);
            } else if is_users {
                entry.content.into_iter().for_each(|content| self.take_content(content, has_model_spoken));
            } else if is(entry.role, &["system", "developer"]) {
                continue;
            } else if self.turn.is_empty() {
                (has_model_spoken, self.is_continued) = (true, true);
            } else {
                return &entries[..=index];
            }
        }
        &[]
    }

    /// A string, or blocks among which results can be.
    fn take_content(&mut self, content: Value<'a>, is_old: bool) {
        if content.0.starts_with(b"\"") {
            return self.take_text(Some(content));
        }
        content.cursor().array(|cursor| {
            let block = cursor.value()?;
            let keys = [
                "text",
                "guardContent",
                "tool_use_id",
                "toolResult",
                "functionResponse",
                "function_response",
            ];
            let [text, guarded, id, bedrock, gemini, snake] = block.fields(keys);
            self.take_text(text.or(guarded).or(Some(block).filter(|it| it.0.starts_with(b"\""))));
            let wrapped = bedrock.or(gemini).or(snake).map(|result| result.fields(["toolUseId", "id"]));
            self.take_result(id.or(wrapped.and_then(|[one, other]| one.or(other))), is_old);
            Some(())
        });
    }

    fn take_text(&mut self, text: Option<Value<'a>>) {
        self.turn.extend(text.filter(|_| self.turn.len() < MAX_TAKEN));
    }

    fn take_result(&mut self, id: Option<Value<'a>>, is_old: bool) {
        self.results.extend(id.filter(|_| !is_old && self.results.len() < MAX_TAKEN));
    }
}

impl<'a> Entry<'a> {
    fn read(cursor: &mut Cursor<'a>) -> Option<Self> {
        let mut entry = Self::default();
        cursor.object(|cursor, key| match key {
            b"role" => cursor.keep(&mut entry.role),
            b"type" => cursor.keep(&mut entry.kind),
            b"content" | b"parts" | b"text" => cursor.keep(&mut entry.content),
            b"tool_call_id" | b"call_id" => cursor.keep(&mut entry.call_id),
            _ => cursor.skip(),
        })?;
        Some(entry)
    }
}
