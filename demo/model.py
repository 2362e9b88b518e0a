"""Stands in for a model, as OpenAI's Chat Completions. It asks for the fare to the city that it is told."""

import asyncio
import json
import uuid

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

from web import serve

# A real model takes seconds, in which other users come. This one waits for the second.
both_users = asyncio.Barrier(2)


async def complete(request: Request) -> JSONResponse:
    city = (await request.json())["messages"][-1]["content"].rstrip("?").split()[-1]
    await both_users.wait()
    function = {"name": "find_fare", "arguments": json.dumps({"city": city})}
    ask = {"id": f"call_{uuid.uuid4().hex}", "type": "function", "function": function}
    return JSONResponse({"choices": [{"message": {"role": "assistant", "tool_calls": [ask]}}]})


if __name__ == "__main__":
    asyncio.run(serve(lambda _: Starlette(routes=[Route("/chat/completions", complete, methods=["POST"])])))
