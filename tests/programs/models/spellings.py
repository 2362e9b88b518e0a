"""A model's reply as each provider spells it, whole and streamed. With no asks, it says that it is done."""

import json
import struct
import zlib
from typing import NamedTuple

DONE = "Done."


class Ask(NamedTuple):
    id: str
    name: str
    arguments: dict

    def fragments(self):
        """Some of them split an escape."""
        text = json.dumps(self.arguments)
        return [text[start : start + 5] for start in range(0, len(text), 5)]


def reply(path, request, reply_id, asks):
    """The content type, and the pieces of the body."""
    streams = request.get("stream") or "stream" in path.lower()
    endings = {"completions": chat, "responses": responses, "messages": anthropic, "api/chat": ollama}
    spell = next((spell for ending, spell in endings.items() if path.endswith(ending)), None)
    whole, (kind, events) = (spell or (converse if "converse" in path else gemini))(reply_id, asks)
    return (kind, events) if streams else ("application/json", [json.dumps(whole).encode()])


def sse(events):
    names = (f"event: {event['type']}\n" if "type" in event else "" for event in events)
    pieces = [
        f"{name}data: {json.dumps(event)}\n\n".encode() for name, event in zip(names, events, strict=True)
    ]
    return "text/event-stream", pieces


def chat(reply_id, asks):
    def completion(kind, **choice):
        usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
        choices = [{"index": 0, "finish_reason": None} | choice]
        return {
            "id": reply_id,
            "object": kind,
            "created": 1,
            "model": "m",
            "choices": choices,
            "usage": usage,
        }

    def call(ask, arguments):
        return {"id": ask.id, "type": "function", "function": {"name": ask.name, "arguments": arguments}}

    said = {"role": "assistant", "content": None if asks else DONE}
    calls = {"tool_calls": [call(ask, json.dumps(ask.arguments)) for ask in asks]} if asks else {}
    reason = "tool_calls" if asks else "stop"
    parts = [{"index": index} | call(ask, "") for index, ask in enumerate(asks)]
    # The fragments of parallel asks take turns.
    numbered = [(*each, index) for index, ask in enumerate(asks) for each in enumerate(ask.fragments())]
    parts += [{"index": index, "function": {"arguments": text}} for _, text, index in sorted(numbered)]
    chunks = [{"delta": delta} for delta in [said] + [{"tool_calls": [part]} for part in parts]]
    chunks.append({"delta": {}, "finish_reason": reason})
    kind, events = sse([completion("chat.completion.chunk", **chunk) for chunk in chunks])
    whole = completion("chat.completion", message=said | calls, finish_reason=reason)
    return whole, (kind, [*events, b"data: [DONE]\n\n"])


def responses(reply_id, asks):
    done = {"status": "completed"}
    text = {"type": "output_text", "text": DONE, "annotations": []}
    items = [
        {"type": "function_call", "id": f"fc_{ask.id}", "call_id": ask.id, "name": ask.name}
        | {"arguments": json.dumps(ask.arguments)}
        | done
        for ask in asks
    ] or [{"type": "message", "id": f"msg_{reply_id}", "role": "assistant", "content": [text]} | done]
    whole = {"id": reply_id, "object": "response", "created_at": 1, "model": "m", "output": items} | done
    whole |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    events = [{"type": "response.created", "response": whole | {"output": [], "status": "in_progress"}}]
    for index, item in enumerate(items):
        events.append(
            {"type": "response.output_item.added", "output_index": index, "item": item | {"arguments": ""}}
        )
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    events.append({"type": "response.completed", "response": whole})
    return whole, sse([event | {"sequence_number": number} for number, event in enumerate(events)])


def anthropic(reply_id, asks):
    blocks = [{"type": "tool_use", "id": ask.id, "name": ask.name, "input": ask.arguments} for ask in asks]
    blocks = blocks or [{"type": "text", "text": DONE}]
    usage, reason = (
        {"input_tokens": 1, "output_tokens": 1},
        {"stop_reason": "tool_use" if asks else "end_turn"},
    )
    whole = {
        "id": reply_id,
        "type": "message",
        "role": "assistant",
        "model": "m",
        "content": blocks,
        "usage": usage,
    }
    events = [{"type": "message_start", "message": whole | {"content": []}}]
    for index, block in enumerate(blocks):
        opening = block | {"input": {}} if asks else block
        events.append({"type": "content_block_start", "index": index, "content_block": opening})
        for text in asks[index].fragments() if asks else []:
            delta = {"type": "input_json_delta", "partial_json": text}
            events.append({"type": "content_block_delta", "index": index, "delta": delta})
        events.append({"type": "content_block_stop", "index": index})
    events += [{"type": "message_delta", "delta": reason, "usage": usage}, {"type": "message_stop"}]
    return whole | reason, sse(events)


def gemini(reply_id, asks):
    def chunk(parts, **more):
        return {"candidates": [{"content": {"role": "model", "parts": parts}} | more], "responseId": reply_id}

    parts = [{"functionCall": {"name": ask.name, "args": ask.arguments}} for ask in asks] or [{"text": DONE}]
    chunks = [chunk([part]) for part in parts[:-1]] + [chunk(parts[-1:], finishReason="STOP")]
    return chunk(parts, finishReason="STOP"), sse(chunks)


def ollama(_, asks):
    def line(is_done, **message):
        return {"model": "m", "message": {"role": "assistant", "content": ""} | message, "done": is_done}

    calls = [{"function": {"name": ask.name, "arguments": ask.arguments}} for ask in asks]
    lines = [line(False, tool_calls=[call]) for call in calls] + [line(True)]
    return line(True, tool_calls=calls), (
        "application/x-ndjson",
        [f"{json.dumps(it)}\n".encode() for it in lines],
    )


def converse(_, asks):
    content = [{"toolUse": {"toolUseId": ask.id, "name": ask.name, "input": ask.arguments}} for ask in asks]
    reason = {"stopReason": "tool_use" if asks else "end_turn"}
    frames = [frame("messageStart", role="assistant")]
    for index, ask in enumerate(asks):
        start = {"toolUse": {"toolUseId": ask.id, "name": ask.name}}
        frames.append(frame("contentBlockStart", contentBlockIndex=index, start=start))
        for text in ask.fragments():
            frames.append(
                frame("contentBlockDelta", contentBlockIndex=index, delta={"toolUse": {"input": text}})
            )
        frames.append(frame("contentBlockStop", contentBlockIndex=index))
    body = b"".join([*frames, frame("messageStop", **reason)])
    # Frames ignore the boundaries of chunks.
    pieces = [body[start : start + 70] for start in range(0, len(body), 70)]
    whole = {"output": {"message": {"role": "assistant", "content": content or [{"text": DONE}]}}} | reason
    return whole, ("application/vnd.amazon.eventstream", pieces)


def frame(name, **payload):
    def checked(data):
        return data + struct.pack(">I", zlib.crc32(data))

    headers = b"".join(
        bytes([len(key)]) + key + struct.pack(">BH", 7, len(value)) + value
        for key, value in [(b":event-type", name.encode()), (b":message-type", b"event")]
    )
    body = headers + json.dumps(payload).encode()
    return checked(checked(struct.pack(">II", len(body) + 16, len(headers))) + body)
