"""Sends a message to an agent that it knows only by its URL, so the SDK first fetches its card."""

import asyncio
import sys
from pathlib import Path

from a2a.client import ClientConfig, create_client
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore
from starlette.applications import Starlette

from processes import running
from tasks import agent_card, send, task_of
from web import serve


class Completer(AgentExecutor):
    async def execute(self, context, event_queue):
        await (await task_of(context, event_queue)).complete()

    cancel = execute


def app_at(url):
    card = agent_card(url)
    handler = DefaultRequestHandler(Completer(), InMemoryTaskStore(), card)
    return Starlette(routes=[*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/")])


async def ask(url):
    async with await create_client(url, ClientConfig(streaming=False)) as agent:
        await send(agent, "hello")


if sys.argv[1:] == ["serve"]:
    asyncio.run(serve(app_at))
else:
    with running(Path(__file__), "serve") as url:
        asyncio.run(ask(url))
