"""An MCP gateway on mcp 1.x, which passes a call on with no context unless it is told to copy it."""

import argparse
import asyncio

from mcp.server.fastmcp import Context, FastMCP

import sessions

parser = argparse.ArgumentParser()
sessions.add_options(parser)
parser.add_argument("context", choices=["copied", "dropped"])
options = parser.parse_args()


async def main():
    gateway = FastMCP("gateway", log_level="WARNING")
    async with sessions.open_session(options) as upstream:

        @gateway.tool()
        async def echo(message: str, context: Context) -> str:
            meta = context.request_context.meta.model_extra if options.context == "copied" else None
            return await sessions.call(upstream, "echo", {"message": message}, meta=meta)

        await gateway.run_stdio_async()


asyncio.run(main())
