"""The tool server, over HTTPS if it is given a directory with `server.pem` and `server.key`."""

import argparse
import asyncio
import sys
from pathlib import Path

import uvicorn

from processes import listen
from tool_server import server

parser = argparse.ArgumentParser()
parser.add_argument("certificates", nargs="?", type=Path)
parser.add_argument("--uvloop", action="store_true")
parser.add_argument("--json", action="store_true", help="make mcp 1.x answer with JSON, not a stream")
options = parser.parse_args()


async def main():
    listener, url = listen()
    tls = {}
    if options.certificates:
        url = url.replace("http:", "https:")
        tls["ssl_certfile"] = options.certificates / "server.pem"
        tls["ssl_keyfile"] = options.certificates / "server.key"
    if options.json:
        server.settings.json_response = True
    app = server.streamable_http_app()
    web = uvicorn.Server(uvicorn.Config(app, log_level="warning", timeout_keep_alive=600, **tls))
    serving = asyncio.create_task(web.serve([listener]))
    print(url, flush=True)
    await asyncio.to_thread(sys.stdin.read)
    web.should_exit = True
    await serving


if options.uvloop:
    import uvloop

    uvloop.run(main())
else:
    asyncio.run(main())
