"""An agent on each framework, with its usual instrumentation, and one MCP session for all its runs.

Each is a context manager that gives a function from a question to its answer. `around` is given the work of
each tool call, and may run it elsewhere. `options` add the credential that the session is to send.
"""

from contextlib import asynccontextmanager


@asynccontextmanager
async def langchain(model_url, tools_url, around, options):
    from openinference.instrumentation.mcp import MCPInstrumentor

    if "meta" in options.carriers:
        MCPInstrumentor().instrument()

    import httpx
    from langchain.agents import create_agent
    from langchain_mcp_adapters.tools import load_mcp_tools
    from langchain_openai import ChatOpenAI
    from mcp import ClientSession
    from mcp.client.streamable_http import streamable_http_client
    from openinference.instrumentation.langchain import LangChainInstrumentor
    from opentelemetry.instrumentation.httpx import HTTPXClientInstrumentor

    LangChainInstrumentor().instrument()
    client = httpx.AsyncClient(timeout=100, event_hooks={"request": [options.authorise]})
    if "header" in options.carriers:
        HTTPXClientInstrumentor.instrument_client(client)
    async with (
        streamable_http_client(tools_url, http_client=client) as streams,
        ClientSession(*streams[:2]) as session,
    ):
        await session.initialize()

        async def intercept(request, handler):
            return await around(lambda: handler(request))

        tools = await load_mcp_tools(session, tool_interceptors=[intercept])
        agent = create_agent(ChatOpenAI(model="m", base_url=model_url, api_key="k"), tools)
        yield lambda question: agent.ainvoke({"messages": [question]})


@asynccontextmanager
async def pydantic_ai(model_url, tools_url, around, options):
    from pydantic_ai import Agent
    from pydantic_ai.mcp import MCPToolset
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    async def process(_, call_tool, name, arguments):
        return await around(lambda: call_tool(name, arguments))

    Agent.instrument_all()
    tools = MCPToolset(tools_url, process_tool_call=process, auth=options.auth(), init_timeout=100)
    model = OpenAIChatModel("m", provider=OpenAIProvider(base_url=model_url, api_key="k"))
    async with Agent(model, toolsets=[tools]) as agent:
        yield agent.run


@asynccontextmanager
async def openai_agents(model_url, tools_url, around, options):
    from agents import Agent, OpenAIResponsesModel, Runner, set_trace_processors
    from agents.mcp import MCPServerStreamableHttp
    from openai import AsyncOpenAI
    from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor

    class Tools(MCPServerStreamableHttp):
        async def call_tool(self, *arguments, **more):
            return await around(lambda: MCPServerStreamableHttp.call_tool(self, *arguments, **more))

    # By default it sends its own traces to its vendor.
    set_trace_processors([])
    OpenAIAgentsInstrumentor().instrument()
    address = {"url": tools_url, "auth": options.auth(), "timeout": 100}
    async with Tools(address, cache_tools_list=True, client_session_timeout_seconds=100) as tools:
        await tools.list_tools()
        model = OpenAIResponsesModel("m", AsyncOpenAI(base_url=model_url, api_key="k"))
        agent = Agent("shop", model=model, mcp_servers=[tools])
        yield lambda question: Runner.run(agent, question)
