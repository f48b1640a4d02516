"""An MCP server on the official SDK, which speaks both protocols. Its argument is a port, or none for stdio."""

import os
import sys
import time
from pathlib import Path

from mcp.server import MCPServer
from mcp.server.mcpserver import Context

server = MCPServer("bank", log_level="ERROR")


@server.tool()
def refund(order: int, euros: int) -> str:
    """Refund an order."""
    with Path(os.environ["REFUNDS"]).open("a") as file:
        print(order, euros, file=file)
    if euros == 13:
        os._exit(1)
    time.sleep(1.5 * (euros == 99))
    return f"refunded {euros}"


@server.tool()
async def count(context: Context) -> str:
    await context.report_progress(0, 1)
    return os.environ.get("AGENTFLOW_TOKEN", "no token")


@server.tool()
def fail() -> str:
    raise ValueError("Half done")


server.run("streamable-http", port=int(sys.argv[1])) if sys.argv[1:] else server.run()
