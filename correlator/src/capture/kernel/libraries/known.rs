//! The packages that are looked for. Nothing else in an environment is ever named.

/// As PyPI normalises their names.
const PYTHON: [&str; 32] = [
    "a2a-sdk",
    "agent-framework-core",
    "agno",
    "autogen-core",
    "claude-agent-sdk",
    "crewai",
    "ddtrace",
    "fasta2a",
    "fastmcp",
    "google-adk",
    "langchain",
    "langchain-mcp-adapters",
    "langgraph",
    "llama-index-core",
    "logfire",
    "mcp",
    "openai-agents",
    "openinference-instrumentation-langchain",
    "openinference-instrumentation-mcp",
    "opentelemetry-api",
    "opentelemetry-instrumentation-aiohttp-client",
    "opentelemetry-instrumentation-asgi",
    "opentelemetry-instrumentation-grpc",
    "opentelemetry-instrumentation-httpx",
    "opentelemetry-instrumentation-mcp",
    "opentelemetry-instrumentation-requests",
    "opentelemetry-instrumentation-threading",
    "opentelemetry-sdk",
    "pydantic-ai-slim",
    "semantic-kernel",
    "smolagents",
    "strands-agents",
];

pub const NODE: [&str; 20] = [
    "@a2a-js/sdk",
    "@ai-sdk/mcp",
    "@anthropic-ai/claude-agent-sdk",
    "@arizeai/openinference-instrumentation-mcp",
    "@langchain/langgraph",
    "@langchain/mcp-adapters",
    "@mastra/core",
    "@mastra/mcp",
    "@modelcontextprotocol/client",
    "@modelcontextprotocol/sdk",
    "@modelcontextprotocol/server",
    "@openai/agents",
    "@opentelemetry/api",
    "@opentelemetry/instrumentation-http",
    "@opentelemetry/instrumentation-undici",
    "@opentelemetry/sdk-node",
    "@opentelemetry/sdk-trace-base",
    "@opentelemetry/sdk-trace-node",
    "ai",
    "langchain",
];

pub fn is_known(library: &str) -> bool {
    PYTHON.contains(&library) || NODE.contains(&library)
}
