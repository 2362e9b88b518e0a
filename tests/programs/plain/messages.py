"""Hand-made MCP messages. Request N has id N and, unless its step says otherwise, `traceparent(N)`."""

import json
import os

# Planted wherever a payload or a credential goes, for tests that search the output for it.
SECRET = os.environ.get("TEST_SECRET", "nothing-secret")


def traceparent(number):
    return f"00-{f'{number:02x}' * 16}-{f'{0xA0 + number:02x}' * 8}-01"


def encode(message):
    return json.dumps(message).encode()


def request(number, method, params, context):
    # `_meta` and `id` come last, as with the SDKs, so a prefix of the message holds neither.
    meta = {"_meta": {"traceparent": context, "baggage": f"user={SECRET}"}} if context else {}
    return {"method": method, "params": params | meta, "jsonrpc": "2.0", "id": number}


def initialize(number):
    params = {
        "protocolVersion": "2025-03-26",
        "capabilities": {},
        "clientInfo": {"name": "plain", "version": "1"},
    }
    return request(number, "initialize", params, traceparent(number))


def tool_call(number, context, size=0, tool="echo"):
    # The `traceparent` among the arguments is a decoy: it is data, not context.
    arguments = {"message": SECRET + "x" * size, "traceparent": traceparent(0x5F)}
    return request(number, "tools/call", {"name": tool, "arguments": arguments}, context)


def reply_to(message):
    """The server's answer, or None for a notification or a call of the tool `hang`."""
    if isinstance(message, list):
        return [reply_to(member) for member in reversed(message)]
    if "id" not in message or message["params"].get("name") == "hang":
        return None
    if message["params"].get("name") == "unknown":
        return {"error": {"code": -32602, "message": SECRET}, "jsonrpc": "2.0", "id": message["id"]}
    if message["method"] == "initialize":
        result = {
            "protocolVersion": message["params"]["protocolVersion"],
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "plain", "version": "1"},
        }
    else:
        result = {"content": [{"type": "text", "text": SECRET}]}
    return {"result": result, "jsonrpc": "2.0", "id": message["id"]}
