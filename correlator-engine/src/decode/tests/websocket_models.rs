//! OpenAI's Responses and Realtime over WebSocket, where the replies to several prompts can be open at once.

use serde_json::{Value, json};

use super::{
    websocket::connected,
    websocket_frames::{accept, upgrade},
    wire::End,
};
use crate::wire::{
    Flow::{self, Read, Write},
    ModelEvent, Observation,
};

/// Each step, with the number of its exchange by first appearance. A `null` is a message that is lost.
fn told(events: &[(Flow, Value)]) -> Vec<String> {
    let (mut wire, mut client, mut server) = connected("");
    for (flow, event) in events {
        let bytes = if *flow == Write { &mut client } else { &mut server }.text(event.to_string());
        _ = if event.is_null() { wire.lose(*flow, bytes.len()) } else { wire.transfer(*flow, bytes) };
    }
    let mut origins = Vec::new();
    let tell = |observation| {
        let Observation::Model(_, _, origin, event) = observation else { return None };
        if !origins.contains(&origin) {
            origins.push(origin);
        }
        let step = match event {
            ModelEvent::Prompted(prompt) => format!("prompted with {}", prompt.results.len()),
            ModelEvent::Asked(ask) => format!("asks {}", ask.tool),
            ModelEvent::Identified(_) => return None,
            other => format!("{other:?}"),
        };
        Some(format!("{} {step}", origins.iter().position(|it| *it == origin)?))
    };
    wire.decoder.observations().filter_map(tell).collect()
}

fn ask(tool: &str) -> Value {
    json!({"type": "function_call", "call_id": tool, "name": tool, "arguments": "{}"})
}

fn create(lane: &str) -> (Flow, Value) {
    (Write, json!({"type": "response.create", "model": "m", "input": "Hello", "stream_id": lane}))
}

fn event(kind: &str, lane: &str, id: &str) -> (Flow, Value) {
    let output = if kind == "completed" { vec![ask(id)] } else { vec![] };
    (
        Read,
        json!({"type": format!("response.{kind}"), "stream_id": lane, "response": {"id": id, "output": output}}),
    )
}

#[test]
fn each_lane_is_answered_in_its_own_order() {
    let events = [
        create("a"),
        create("a"),
        create("b"),
        event("created", "b", "third"),
        event("created", "a", "first"),
        (Read, json!({"type": "response.output_item.done", "stream_id": "b", "item": ask("third")})),
        event("completed", "a", "first"),
        (Read, json!({"type": "error", "stream_id": "a"})),
        event("completed", "b", "third"),
    ];
    assert_eq!(told(&events)[3..], ["2 asks third", "0 asks first", "0 Answered", "1 Refused", "2 Answered"]);
}

#[test]
fn after_a_gap_no_reply_is_taken_for_that_of_an_earlier_prompt() {
    let events = [
        create("a"),
        create("a"),
        (Read, Value::Null),
        event("created", "a", "f"),
        event("completed", "a", "f"),
    ];
    assert_eq!(told(&events)[2..], ["2 asks f", "2 Answered"]);
}

#[test]
fn realtime_prompts_with_the_items_that_went_ahead() {
    let item = |item| (Write, json!({"type": "conversation.item.create", "item": item}));
    let created = |id| (Read, json!({"type": "response.created", "event_id": "e", "response": {"id": id}}));
    let done = |id| (Read, json!({"type": "response.done", "response": {"id": id, "output": [ask(id)]}}));
    let events = [
        item(
            json!({"type": "message", "role": "user", "content": [{"type": "input_text", "text": "Hello"}]}),
        ),
        (Write, json!({"type": "response.create"})),
        created("f"),
        (Read, json!({"type": "error", "event_id": "e"})),
        // The model also answers what it has heard, unasked.
        created("g"),
        (Read, json!({"type": "response.output_item.done", "response_id": "f", "item": ask("f")})),
        done("g"),
        done("f"),
        item(json!({"type": "function_call_output", "call_id": "f", "output": "1"})),
        item(json!({"type": "function_call_output", "call_id": "g", "output": "2"})),
        (Write, json!({"type": "response.create", "response": {"instructions": "Go on"}})),
    ];
    let expected =
        ["0 prompted with 0", "0 asks f", "1 asks g", "1 Answered", "0 Answered", "2 prompted with 2"];
    assert_eq!(told(&events), expected);
}

#[test]
fn idle_items_leave_the_budget_to_others_and_are_a_gap_only_when_they_are_needed() {
    let (mut wire, mut client, _) = connected("");
    let item = json!({"type": "conversation.item.create", "item": {"content": "x".repeat(200_000)}});
    let item = client.text(item.to_string());
    let mut ends = Vec::new();
    for number in 1..=80 {
        wire.end = End::connection(number).0;
        assert_eq!(wire.write(upgrade()).read(accept("")).write(&item).messages()[1..], [""; 0]);
        ends.push(wire.end);
    }
    assert!(wire.decoder.shared.budget.is_ample());
    let prompt = client.text(r#"{"type":"response.create"}"#);
    assert_eq!(wire.write(&prompt).messages(), [""; 0]);
    wire.end = ends[0];
    assert_eq!(wire.write(&prompt).messages(), ["gap BufferBudget"]);
}

#[test]
fn text_beyond_a_connections_limit_is_a_gap_and_audio_is_not() {
    for (kind, expected) in [("input_text", &["gap BufferBudget"][..]), ("input_audio", &[])] {
        let (mut wire, mut client, _) = connected("");
        let content = json!([{"type": kind, "data": "x".repeat(300_000)}]);
        let item = json!({"type": "conversation.item.create", "item": {"content": content}});
        wire.write(client.text(item.to_string())).messages();
        assert_eq!(wire.write(client.text(r#"{"type":"response.create"}"#)).messages(), expected);
    }
}
