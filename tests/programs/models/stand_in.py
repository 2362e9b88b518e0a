"""A stand-in for each provider's model. Usage: stand_in.py [--tls] [--coding gzip|br|zstd] [--together N]

It asks for two tools at once, with the order that the question names, and ends when it has their results. It
prints its URL, and speaks HTTP/1 and HTTP/2. With --together, it answers a first prompt only when so many
have come.
"""

import argparse
import asyncio
import itertools
import json
import os
import re
import sys
import zlib

import brotli
import zstandard
from hypercorn.asyncio import serve
from hypercorn.config import Config

import spellings
from processes import listen

parser = argparse.ArgumentParser()
parser.add_argument("--tls", action="store_true")
parser.add_argument("--coding")
parser.add_argument("--together", type=int, default=1)
options = parser.parse_args()
serials = itertools.count(1)
gathering = asyncio.Barrier(options.together)


def compressor():
    """Gives a function for each piece, whose output can be decoded at once, and one for the end."""
    match options.coding:
        case "gzip":
            gzip = zlib.compressobj(wbits=31)
            return lambda piece: gzip.compress(piece) + gzip.flush(zlib.Z_SYNC_FLUSH), gzip.flush
        case "br":
            br = brotli.Compressor()
            return lambda piece: br.process(piece) + br.flush(), br.finish
        case "zstd":
            zstd = zstandard.ZstdCompressor().compressobj()
            return (
                lambda piece: zstd.compress(piece) + zstd.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK),
                zstd.flush,
            )
    return lambda piece: piece, bytes


def asks_for(prompt):
    """The arguments are not distinctive, so nothing but the ask ties a call to its request."""
    if re.search(r'"role": ?"tool"|function_call_output|tool_result|toolResult|functionResponse', prompt):
        return []
    number = int(re.search(r"order no\. (\d+)", prompt)[1])
    return [
        spellings.Ask(f"call_{next(serials):024}", tool, {"number": number, "note": 'é "PLANTED"'})
        for tool in ["find_order", "find_parcel"]
    ]


async def application(scope, receive, send):
    if scope["type"] != "http":
        return
    body, more = b"", True
    while more:
        message = await receive()
        body, more = body + message.get("body", b""), message.get("more_body")
    asks = asks_for(body.decode())
    if asks:
        await gathering.wait()
    kind, pieces = spellings.reply(scope["path"], json.loads(body), f"reply_{next(serials):024}", asks)
    headers = [(b"content-type", kind.encode())]
    if options.coding:
        headers.append((b"content-encoding", options.coding.encode()))
    await send({"type": "http.response.start", "status": 200, "headers": headers})
    compress, finish = compressor()
    for piece in pieces:
        await send({"type": "http.response.body", "body": compress(piece), "more_body": True})
    await send({"type": "http.response.body", "body": finish()})


async def main():
    listener, url = listen()
    config = Config()
    config.bind, config.loglevel = [f"fd://{listener.detach()}"], "ERROR"
    if options.tls:
        directory, url = os.environ["TEST_CERTIFICATES"], url.replace("http", "https")
        config.certfile, config.keyfile = f"{directory}/server.pem", f"{directory}/server.key"
    print(url, flush=True)
    await serve(application, config, shutdown_trigger=lambda: asyncio.to_thread(sys.stdin.read))


asyncio.run(main())
