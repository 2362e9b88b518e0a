//! A conversation with a model, in the spellings of a few providers.

use serde_json::{Value, json};

use super::{Ask, Pending};

#[derive(Clone, Copy, Debug)]
pub enum Provider {
    Chat,
    StreamedChat,
    /// It keeps the history itself.
    Responses,
    Anthropic,
    /// Its asks have no ids.
    Gemini,
}

/// A tool call that the model asks for.
#[derive(Clone)]
pub struct ToolUse {
    pub id: String,
    pub tool: String,
    pub arguments: Value,
}

impl ToolUse {
    pub fn new(id: impl ToString, tool: &str, arguments: Value) -> Self {
        Self { id: format!("call_{}", id.to_string()), tool: tool.into(), arguments }
    }

    pub fn call(&self) -> Ask {
        Ask::tool(&self.tool).arguments(self.arguments.clone())
    }

    /// As a framework offers it to the model.
    fn name(&self) -> String {
        format!("shop_{}", self.tool)
    }
}

#[derive(Clone)]
pub struct Conversation {
    provider: Provider,
    history: Vec<Value>,
    previous: Option<String>,
}

impl Conversation {
    pub const PROVIDERS: [Provider; 5] =
        [Provider::Chat, Provider::StreamedChat, Provider::Responses, Provider::Anthropic, Provider::Gemini];

    /// The question goes into a template.
    pub fn new(provider: Provider, question: &str) -> Self {
        let mut conversation = Self { provider, history: Vec::new(), previous: None };
        conversation.say(question);
        conversation
    }

    pub fn say(&mut self, question: &str) {
        let text = format!("The customer writes:\n{question}\nAnswer briefly.");
        self.history.push(match self.provider {
            Provider::Gemini => json!({"role": "user", "parts": [{"text": text}]}),
            _ => json!({"role": "user", "content": text}),
        });
    }

    pub fn prompt(&self) -> Ask {
        let (path, body) = match self.provider {
            Provider::Gemini => {
                ("/v1beta/models/m:generateContent", json!({"contents": self.history, "tools": []}))
            }
            Provider::Responses => (
                "/v1/responses",
                json!({"model": "m", "input": self.history, "previous_response_id": self.previous}),
            ),
            _ => ("/v1/chat", json!({"model": "m", "messages": self.history, "tools": []})),
        };
        Ask::http("POST", path, body.to_string())
    }

    /// The model answers the prompt. With no asks, it is done.
    pub fn reply(&mut self, mut prompt: Pending, id: &str, asks: &[ToolUse]) {
        let listed = |spell: &dyn Fn(usize, &ToolUse) -> Value| -> Vec<_> {
            asks.iter().enumerate().map(|(index, ask)| spell(index, ask)).collect()
        };
        let function = |ask: &ToolUse| json!({"name": ask.name(), "arguments": ask.arguments.to_string()});
        let calls = listed(&|index, ask| json!({"index": index, "id": ask.id, "function": function(ask)}));
        let message = json!({"role": "assistant", "content": "Very well.", "tool_calls": calls});
        match self.provider {
            Provider::Chat => prompt.reply(json!({"id": id, "choices": [{"message": message}]})),
            Provider::StreamedChat => {
                let deltas = calls.iter().map(|call| json!({"delta": {"tool_calls": [call]}}));
                for choice in deltas.chain([json!({"delta": {}, "finish_reason": "stop"})]) {
                    prompt.raw_event(&format!("data: {}", json!({"id": id, "choices": [choice]})));
                }
                prompt.done();
            }
            Provider::Responses => {
                let items = listed(
                    &|_, ask| json!({"type": "function_call", "call_id": ask.id, "name": ask.name(), "arguments": ask.arguments.to_string()}),
                );
                prompt.reply(json!({"id": id, "output": items}));
                (self.history, self.previous) = (Vec::new(), Some(id.into()));
                return;
            }
            Provider::Anthropic => {
                let blocks = listed(
                    &|_, ask| json!({"type": "tool_use", "id": ask.id, "name": ask.name(), "input": ask.arguments}),
                );
                prompt.reply(json!({"type": "message", "id": id, "content": blocks}));
                return self.history.push(json!({"role": "assistant", "content": blocks}));
            }
            Provider::Gemini => {
                let parts =
                    listed(&|_, ask| json!({"functionCall": {"name": ask.name(), "args": ask.arguments}}));
                let content = json!({"role": "model", "parts": parts});
                prompt.reply(
                    json!({"responseId": id, "candidates": [{"content": content, "finishReason": "STOP"}]}),
                );
                return self.history.push(content);
            }
        }
        self.history.push(message);
    }

    pub fn add_result(&mut self, ask: &ToolUse) {
        self.history.push(match self.provider {
            Provider::Chat | Provider::StreamedChat => {
                json!({"role": "tool", "tool_call_id": ask.id, "content": "ok"})
            }
            Provider::Responses => json!({"type": "function_call_output", "call_id": ask.id, "output": "ok"}),
            Provider::Anthropic => {
                json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": ask.id}]})
            }
            Provider::Gemini => {
                json!({"role": "user", "parts": [{"functionResponse": {"name": ask.name(), "response": {}}}]})
            }
        });
    }
}
