"""A Strands agent, served over A2A. See member.py."""

import asyncio

from a2a.types import TaskIdParams
from mcp.client.stdio import stdio_client
from strands import Agent, tool
from strands.agent.a2a_agent import A2AAgent
from strands.models.openai import OpenAIModel
from strands.multiagent.a2a import A2AServer
from strands.tools.mcp import MCPClient

import member
from member import options
from memory import memory_server

next_url = member.next_agent()


@tool
async def delegate(request: str) -> str:
    """Hands a request to another agent."""
    remote, task = A2AAgent(next_url), None
    try:
        async for event in remote.stream_async(request):
            task = event["event"][0] if "event" in event else task
    except asyncio.CancelledError:
        if options.forward:
            async with remote._get_a2a_client() as client:
                await client.cancel_task(TaskIdParams(id=task.id))
        raise
    return "done"


def serve(tools):
    def agent(_):
        model = OpenAIModel(client_args={"base_url": f"{options.model}/v1", "api_key": "none"}, model_id="m")
        return Agent(model, tools=tools, name="member", description="Does as asked.", callback_handler=None)

    member.serve(lambda url: A2AServer(agent_factory=agent, http_url=url).to_starlette_app())


if next_url:
    serve([delegate])
else:
    with MCPClient(lambda: stdio_client(memory_server(options.store))) as memory:
        serve(memory.list_tools_sync())
