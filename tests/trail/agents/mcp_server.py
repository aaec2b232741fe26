"""A stdio server in the official MCP SDK."""

import asyncio

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("harbour-office", version="1.2")
cork_was_asked = asyncio.Event()


@server.tool()
async def tides(harbour: str) -> dict[str, str]:
    """The next high tide. Brest's answer waits for the question about Cork."""
    if harbour == "Cork":
        cork_was_asked.set()
        raise ToolError("no gauge")
    await cork_was_asked.wait()
    return {"high": "06:12"}


server.run()
