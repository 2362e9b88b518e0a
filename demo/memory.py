"""The agents' shared memory. Each agent runs its own reference memory server on one file."""

from typing import Any

from mcp import StdioServerParameters


def memory_server(store: str) -> StdioServerParameters:
    # The server greets on standard error, which would land in the middle of correlator's report.
    command = "exec mcp-server-memory 2>/dev/null"
    return StdioServerParameters(command="sh", args=["-c", command], env={"MEMORY_FILE_PATH": store})


def note(name: str, text: str) -> dict[str, Any]:
    """The arguments of a `create_entities` call that stores one note."""
    return {"entities": [{"name": name, "entityType": "note", "observations": [text]}]}
