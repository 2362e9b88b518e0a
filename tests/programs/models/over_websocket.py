"""OpenAI's client asks a stand-in over one WebSocket, and makes the call that it asks for, in four requests.

Usage: over_websocket.py responses|realtime own|first [deflate]. With `first`, all calls go out in the
first request's trace. It prints, for each call, its id and the trace of the request that caused it.
"""

import json
import socket
import sys
from http.client import HTTPConnection
from multiprocessing import Process

import openai
from websockets.sync.server import serve

from serving import start, traceparent

API, TRACE, *COMPRESSION = sys.argv[1:]
END = {"responses": "response.completed", "realtime": "response.done"}[API]


def stand_in(peer):
    """Its asks have none of the question's words, so only the exchange can link a call to its request."""
    for number, _ in enumerate(text for text in peer if json.loads(text)["type"] == "response.create"):
        arguments = json.dumps({"shelf": number})
        item = {"type": "function_call", "call_id": f"call_{number}", "name": "look", "arguments": arguments}
        response = {"id": f"resp_{number}"}
        peer.send(json.dumps({"type": "response.created", "response": response}))
        peer.send(json.dumps({"type": "response.output_item.done", "item": item}))
        peer.send(json.dumps({"type": END, "response": response | {"output": [item]}}))


def ask(question):
    if API == "responses":
        model.response.create(model="m", input=question)
    else:
        content = [{"type": "input_text", "text": question}]
        model.conversation.item.create(item={"type": "message", "role": "user", "content": content})
        model.response.create()
    return next(event for event in model if event.type == END).response.output[0]


def post(server, body, **headers):
    connection = HTTPConnection(*server.server_address)
    connection.request("POST", "/", json.dumps(body), {"content-type": "application/json"} | headers)
    connection.getresponse().read()


def agent(request):
    number, item = request["number"], ask(request["question"])
    meta = {"traceparent": traceparent(1 if TRACE == "first" else number)}
    params = {"name": item.name, "arguments": json.loads(item.arguments), "_meta": meta}
    post(tools, {"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": params})
    print(number, f"{number:032x}", flush=True)


# A provider is a process of its own. One that serves prompts may be working for them, and is not judged.
listener = socket.create_server(("127.0.0.1", 0))
Process(target=lambda: serve(stand_in, sock=listener).serve_forever(), daemon=True).start()
tools = start(lambda call: {"jsonrpc": "2.0", "id": call["id"], "result": {"content": []}})
service = start(agent)
client = openai.OpenAI(api_key="k", websocket_base_url=f"ws://127.0.0.1:{listener.getsockname()[1]}")
settings = {"websocket_connection_options": {"compression": "deflate" if COMPRESSION else None}}
opening = (
    client.responses.connect(**settings)
    if API == "responses"
    else client.realtime.connect(model="m", **settings)
)
with opening as model:
    for number in range(1, 5):
        request = {"number": number, "question": f"Where is my order no. {number}, which is late?"}
        post(service, request, traceparent=traceparent(number))
