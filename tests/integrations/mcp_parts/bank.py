"""An MCP server on the official SDK, which speaks both protocols. Its argument is a port, or none for stdio."""

import os
import sys
import time
from pathlib import Path

from mcp.server import MCPServer
from mcp.server.mcpserver import Context
from mcp_types import SamplingMessage, TextContent
from pydantic import create_model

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


@server.tool(description="Count")
async def count(context: Context) -> str:
    await context.report_progress(0, 1)
    return os.environ.get("AGENTFLOW_TOKEN", "no token")


# The conformance suite looks for these by name. Each sends the client something before it answers.


@server.tool(description="Progress")
async def test_tool_with_progress(context: Context) -> str:
    for done in (0, 50, 100):
        await context.report_progress(done, 100)
    return "done"


@server.tool(description="Sampling")
async def test_sampling(prompt: str, context: Context) -> str:
    message = SamplingMessage(role="user", content=TextContent(text=prompt))
    return str(
        await context.session.create_message([message], max_tokens=10, related_request_id=context.request_id)
    )


@server.tool(description="Elicitation")
async def test_elicitation(message: str, context: Context) -> str:
    return str(await context.elicit(message, create_model("Person", username=str, email=str)))


server.run("streamable-http", port=int(sys.argv[1])) if sys.argv[1:] else server.run()
