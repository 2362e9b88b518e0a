"""An agent of Google's ADK, served over A2A. See member.py."""

import asyncio

import httpx
from a2a.client import ClientConfig, ClientFactory
from a2a.types import CancelTaskRequest
from google.adk.a2a.utils.agent_to_a2a import to_a2a
from google.adk.agents import LlmAgent
from google.adk.agents.remote_a2a_agent import RemoteA2aAgent
from google.adk.models.google_llm import Gemini
from google.adk.tools.agent_tool import AgentTool
from google.adk.tools.mcp_tool import McpToolset, StdioConnectionParams

import member
from member import options
from memory import memory_server


class ForwardingAgent(RemoteA2aAgent):
    async def _run_async_impl(self, ctx):
        task_id = None
        try:
            async for event in super()._run_async_impl(ctx):
                task_id = (event.custom_metadata or {}).get("a2a:task_id", task_id)
                yield event
        except (asyncio.CancelledError, GeneratorExit):
            await self._a2a_client.cancel_task(CancelTaskRequest(id=task_id))
            raise


def tool():
    if not (url := member.next_agent()):
        server = memory_server(options.store)
        return McpToolset(connection_params=StdioConnectionParams(server_params=server, timeout=60))
    card = f"{url}/.well-known/agent-card.json"
    if not options.forward:
        return AgentTool(RemoteA2aAgent("delegate", card))
    # Only a stream tells the task's id before it has ended.
    clients = ClientFactory(ClientConfig(streaming=True, httpx_client=httpx.AsyncClient(timeout=100)))
    return AgentTool(ForwardingAgent("delegate", card, a2a_client_factory=clients))


model = Gemini(model="gemini-2.5-flash", base_url=options.model)
agent = LlmAgent(name="member", model=model, instruction="Do as you are asked.", tools=[tool()])
member.serve(lambda url: to_a2a(agent, host="127.0.0.1", port=int(url.rpartition(":")[2])))
