//! Finds the asks and the text in a model's reply, or in one event of a streamed one.
//!
//! Asks are chosen by their type. The tools that a provider runs itself have a name and arguments too.

use base64::{Engine, prelude::BASE64_STANDARD};
use compact_str::CompactString;

use super::asks::{Asks, Slot};
use crate::decode::{
    buffer::{Budget, Buffer},
    framing::json::Value,
};

/// How much of the model's text is searched for values.
const MAX_TEXT: usize = 16 << 10;

pub struct Reply {
    pub id: Option<CompactString>,
    pub asks: Asks,
    pub text: Buffer,
    /// The model has said that it is done.
    pub is_over: bool,
    pub is_recognised: bool,
}

impl Reply {
    pub fn new(budget: &Budget) -> Self {
        Self {
            id: None,
            asks: Asks::new(budget),
            text: Buffer::new(budget),
            is_over: false,
            is_recognised: false,
        }
    }

    pub fn read(&mut self, event: Value) {
        // Bedrock's InvokeModel wraps each event of the model's own format.
        if event.0.starts_with(br#"{"bytes""#)
            && let Some(inner) = event.field("bytes").and_then(|it| BASE64_STANDARD.decode(it.bytes()?).ok())
        {
            return self.read_bare(Value(inner.trim_ascii()));
        }
        self.read_bare(event);
    }

    fn read_bare(&mut self, event: Value) {
        let [id, gemini_id, kind, step_kind, choices, candidates, output, steps, block, stop, done, error] =
            event.fields([
                "id",
                "responseId",
                "type",
                "event_type",
                "choices",
                "candidates",
                "output",
                "steps",
                "contentBlockIndex",
                "stopReason",
                "done",
                "error",
            ]);
        if let Some(choices) = choices {
            each(Some(choices), |choice| self.chat_choice(choice));
        } else if let Some(candidates) = candidates {
            each(Some(candidates), |candidate| self.gemini_candidate(candidate));
        } else if let Some(kind) = kind.or(step_kind).and_then(Value::bytes) {
            return self.typed_event(&kind, event);
        } else if let Some(items) = output.or(steps) {
            let content = items.field("message").and_then(|message| message.field("content"));
            each(content.or(Some(items)), |item| self.item(item));
            self.is_over = !event.field("status").is_some_and(|it| it.is("queued") || it.is("in_progress"));
        } else if block.or(stop).is_some() {
            self.converse_event(number(block), event);
            self.is_over |= stop.is_some();
        } else if let Some(done) = done {
            let [message, text] = event.fields(["message", "response"]);
            message.into_iter().for_each(|message| self.chat_message(0, message));
            self.add_text(text);
            self.is_over |= done.is_true();
        } else if error.or(event.field("promptFeedback")).is_none() {
            return;
        }
        self.identify(id.or(gemini_id));
    }

    fn chat_choice(&mut self, choice: Value) {
        let [index, message, delta, text, finish] =
            choice.fields(["index", "message", "delta", "text", "finish_reason"]);
        let index = number(index);
        message.or(delta).into_iter().for_each(|message| self.chat_message(index, message));
        self.add_text(text);
        if message.is_some() || finish.is_some_and(|reason| !reason.is("")) {
            self.asks.close(|(choice, _)| choice == index);
            self.is_over = true;
        }
    }

    fn chat_message(&mut self, choice: u32, message: Value) {
        let [content, calls, old_call] = message.fields(["content", "tool_calls", "function_call"]);
        self.add_text(content);
        let mut take = |slot: Slot, id, function: Option<Value>, is_free_text| {
            let [name, arguments, input] =
                function.map_or([None; 3], |it| it.fields(["name", "arguments", "input"]));
            if let Some(draft) = name.and_then(|name| self.asks.open(slot, id, name)) {
                draft.is_free_text = is_free_text;
            }
            self.asks.extend(slot, arguments.or(input));
        };
        take((choice, 0), None, old_call, false);
        each(calls, |call| {
            let [index, id, function, custom] = call.fields(["index", "id", "function", "custom"]);
            take((choice, number(index)), id, function.or(custom), custom.is_some());
        });
    }

    fn gemini_candidate(&mut self, candidate: Value) {
        let [content, finish] = candidate.fields(["content", "finishReason"]);
        each(content.and_then(|content| content.field("parts")), |part| {
            let [text, call, snake] = part.fields(["text", "functionCall", "function_call"]);
            self.add_text(text);
            let Some(call) = call.or(snake) else { return };
            let [id, name, arguments, partial, goes_on] =
                call.fields(["id", "name", "args", "partialArgs", "willContinue"]);
            // Vertex can give arguments value by value. Those are matched as values that the model wrote.
            each(partial, |value| self.add_text(value.field("stringValue")));
            if partial.is_none() && !goes_on.is_some_and(Value::is_true) {
                self.asks.add(id, name, arguments, false);
            }
        });
        self.is_over |= finish.is_some();
    }

    /// Of Anthropic, OpenAI's Responses and Gemini's Interactions.
    fn typed_event(&mut self, kind: &[u8], event: Value) {
        let [index, delta, block, step, item, message, response, interaction] = event.fields([
            "index",
            "delta",
            "content_block",
            "step",
            "item",
            "message",
            "response",
            "interaction",
        ]);
        let slot = (0, number(index));
        match kind {
            b"message" | b"message_start" => {
                let [id, content] = message.unwrap_or(event).fields(["id", "content"]);
                each(content, |block| self.item(block));
                self.is_over = kind == b"message";
                return self.identify(id);
            }
            b"content_block_start" | b"step.start" => {
                let keys = ["type", "id", "name", "input", "arguments"];
                let [kind, id, name, input, arguments] =
                    block.or(step).map_or([None; 5], |it| it.fields(keys));
                if let Some(name) =
                    name.filter(|_| kind.is_some_and(|it| it.is("tool_use") || it.is("function_call")))
                {
                    self.asks.open(slot, id, name);
                    self.asks.extend(slot, input.or(arguments).filter(|it| has_members(*it)));
                }
            }
            b"content_block_delta" | b"step.delta" => {
                let keys = ["text", "partial_json", "arguments"];
                let [text, json, arguments] = delta.map_or([None; 3], |it| it.fields(keys));
                self.add_text(text);
                self.asks.extend(slot, json.or(arguments));
            }
            b"content_block_stop" | b"step.stop" => self.asks.close(|other| other == slot),
            b"response.output_item.done" => item.into_iter().for_each(|item| self.item(item)),
            b"response.completed" | b"response.incomplete" | b"response.done" => {
                each(response.and_then(|it| it.field("output")), |item| self.item(item));
                self.is_over = true;
            }
            b"message_stop" | b"interaction.completed" => self.is_over = true,
            b"error" => {}
            _ if kind.starts_with(b"response.") || kind.starts_with(b"interaction.") => {}
            _ => return,
        }
        self.identify(response.or(interaction).and_then(|it| it.field("id")));
    }

    /// A whole block, item or step.
    fn item(&mut self, item: Value) {
        let [kind, id, call_id, name, arguments, input, text, content, bedrock] = item.fields([
            "type",
            "id",
            "call_id",
            "name",
            "arguments",
            "input",
            "text",
            "content",
            "toolUse",
        ]);
        self.add_text(text);
        match &*kind.and_then(Value::bytes).unwrap_or_default() {
            b"function_call" | b"tool_use" => self.asks.add(call_id.or(id), name, arguments.or(input), false),
            b"custom_tool_call" => self.asks.add(call_id, name, input, true),
            b"message" | b"model_output" => each(content, |part| self.add_text(part.field("text"))),
            _ => {}
        }
        if let Some([id, name, input]) = bedrock.and_then(local_tool_use) {
            self.asks.add(id, name, input, false);
        }
    }

    /// The name of such an event is in its frame's headers, and its shape tells as much.
    fn converse_event(&mut self, index: u32, event: Value) {
        let ([start, delta], slot) = (event.fields(["start", "delta"]), (0, index));
        let [text, tool_use] = start.or(delta).map_or([None; 2], |it| it.fields(["text", "toolUse"]));
        self.add_text(text);
        if let Some([id, name, input]) = tool_use.and_then(local_tool_use) {
            name.and_then(|name| self.asks.open(slot, id, name));
            self.asks.extend(slot, input);
        } else if start.or(delta).is_none() {
            self.asks.close(|other| other == slot);
        }
    }

    fn identify(&mut self, id: Option<Value>) {
        self.is_recognised = true;
        if self.id.is_none() {
            self.id = id.and_then(Value::name).filter(|id| !id.is_empty());
        }
    }

    fn add_text(&mut self, text: Option<Value>) {
        if let Some(text) = text.and_then(Value::bytes) {
            // Without it, only the weakest link is lost.
            _ = self.text.push(&text[..text.len().min(MAX_TEXT - self.text.len())]);
        }
    }
}

/// The id, the name and the input of Bedrock's `toolUse`.
fn local_tool_use(tool_use: Value<'_>) -> Option<[Option<Value<'_>>; 3]> {
    let [kind, id, name, input] = tool_use.fields(["type", "toolUseId", "name", "input"]);
    (!kind.is_some_and(|kind| kind.is("server_tool_use"))).then_some([id, name, input])
}

fn has_members(object: Value) -> bool {
    object.is_object() && object.0[1..].trim_ascii() != b"}"
}

fn each<'a>(array: Option<Value<'a>>, mut visit: impl FnMut(Value<'a>)) {
    array.and_then(|array| array.cursor().array(|cursor| cursor.value().map(&mut visit)));
}

fn number(value: Option<Value>) -> u32 {
    value.and_then(|value| serde_json::from_slice(value.0).ok()).unwrap_or_default()
}
