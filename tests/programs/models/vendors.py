"""Each vendor's own client asks the stand-in, and the calls that it asks for go out in the wrong trace.

Usage: vendors.py URL CLIENT... It prints, for each call, its id and the trace of the request that caused it.
"""

import json
import socket
import ssl
import sys
from http.client import HTTPConnection

from serving import start, traceparent

URL, NAMES = sys.argv[1], sys.argv[2:]
TRUST = ssl.create_default_context()


def openai_client():
    import openai

    return openai.OpenAI(
        base_url=URL, api_key="k", http_client=openai.DefaultHttpxClient(http2=True, verify=TRUST)
    )


def chat(question, streams):
    completions, prompt = openai_client().chat.completions, {"model": "m", "messages": [user(question)]}
    if streams:
        with completions.stream(**prompt) as stream:
            reply = stream.get_final_completion()
    else:
        reply = completions.create(**prompt)
    return [
        (call.function.name, json.loads(call.function.arguments))
        for call in reply.choices[0].message.tool_calls
    ]


def responses(question, streams):
    reply = openai_client().responses.create(model="m", input=question, stream=streams)
    items = list(reply)[-1].response.output if streams else reply.output
    return [(item.name, json.loads(item.arguments)) for item in items]


def anthropic(question, streams):
    import anthropic

    client = anthropic.Anthropic(
        base_url=URL, api_key="k", http_client=anthropic.DefaultHttpxClient(verify=TRUST)
    )
    prompt = {"model": "m", "max_tokens": 9, "messages": [user([{"type": "text", "text": question}])]}
    if streams:
        with client.messages.stream(**prompt) as stream:
            reply = stream.get_final_message()
    else:
        reply = client.messages.create(**prompt)
    return [(block.name, block.input) for block in reply.content]


def gemini(question, streams):
    from google import genai

    with genai.Client(api_key="k", http_options={"base_url": URL}) as client:
        prompt = {"model": "m", "contents": question}
        models = client.models
        chunks = models.generate_content_stream(**prompt) if streams else [models.generate_content(**prompt)]
        return [(call.name, call.args) for chunk in chunks for call in chunk.function_calls]


def converse(question, streams):
    import boto3
    from botocore.config import Config

    keys = {"aws_access_key_id": "k", "aws_secret_access_key": "s", "config": Config(defaults_mode="legacy")}
    verify = ssl.get_default_verify_paths().cafile
    client = boto3.client("bedrock-runtime", "us-east-1", endpoint_url=URL, verify=verify, **keys)
    prompt = {"modelId": "m", "messages": [user([{"text": question}])]}
    if not streams:
        blocks = client.converse(**prompt)["output"]["message"]["content"]
        return [(block["toolUse"]["name"], block["toolUse"]["input"]) for block in blocks]
    asks = []
    for event in client.converse_stream(**prompt)["stream"]:
        if "contentBlockStart" in event:
            asks.append([event["contentBlockStart"]["start"]["toolUse"]["name"], ""])
        elif "contentBlockDelta" in event:
            asks[-1][1] += event["contentBlockDelta"]["delta"]["toolUse"]["input"]
    return [(name, json.loads(text)) for name, text in asks]


def ollama(question, streams):
    import ollama

    reply = ollama.Client(URL, verify=TRUST).chat("m", [user(question)], stream=streams)
    calls = [call for line in (reply if streams else [reply]) for call in line.message.tool_calls or []]
    return [(call.function.name, call.function.arguments) for call in calls]


def user(content):
    return {"role": "user", "content": content}


def post(server, body, **headers):
    connection = HTTPConnection(*server.server_address)
    connection.request("POST", "/", json.dumps(body), {"content-type": "application/json"} | headers)
    connection.getresponse().read()


def agent(request):
    number = request["number"]
    for index, (name, arguments) in enumerate(
        globals()[request["client"]](request["question"], request["streams"])
    ):
        params = {"name": name, "arguments": arguments, "_meta": {"traceparent": traceparent(1)}}
        post(tools, {"jsonrpc": "2.0", "id": number * 10 + index, "method": "tools/call", "params": params})
        print(number * 10 + index, f"{number:032x}", flush=True)


socket.setdefaulttimeout(100)
tools = start(lambda call: {"jsonrpc": "2.0", "id": call["id"], "result": {"content": []}})
service = start(agent)
for number, (name, streams) in enumerate([(name, streams) for name in NAMES for streams in [False, True]], 1):
    request = {
        "number": number,
        "client": name,
        "streams": streams,
        "question": f"Où est mon order no. {number}?",
    }
    post(service, request, traceparent=traceparent(number))
