"""An MCP server with one tool, on standard input and output."""

from mcp.server.mcpserver import MCPServer

FARES = {"Lisbon": 120, "Oslo": 180, "Tokyo": 1400}

server = MCPServer("fares", log_level="WARNING")


@server.tool()
def find_fare(city: str) -> int:
    return FARES[city]


if __name__ == "__main__":
    server.run()
