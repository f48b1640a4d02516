"""Calling a tool of one of the MCP servers that AGENTFLOW_MCP_SERVERS lists."""

import json
from contextlib import AsyncExitStack
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from django.conf import settings

from agentflow import NotPerformed, Step, action
from agentflow.machine.data.values import Data
from agentflow.machine.errors import did_you_mean

MAX_QUOTED = 2000


class ToolError(Exception):
    """A tool can report an error after it has done part of its work."""


@action(emits="responded", effect="external", timeout=120)
async def mcp_call(
    step: Step, server: str, tool: str, arguments: Data | None = None, into: str = "response"
) -> Data:
    """Call a tool of an MCP server."""
    if not find_spec("mcp"):
        raise NotPerformed("The MCP SDK is missing. Install agentflow with its `mcp` extra.")
    from mcp import MCPError
    from mcp_types import INVALID_PARAMS, METHOD_NOT_FOUND

    described, stack = _configured(server), AsyncExitStack()
    try:
        client = await _connect(described, stack)
    except Exception as error:
        await stack.aclose()
        raise NotPerformed(f"The MCP server {server} cannot be reached: {error!r}") from None
    try:
        result = await client.call_tool(tool, arguments or {})
    except MCPError as error:
        raise (NotPerformed if error.code in (INVALID_PARAMS, METHOD_NOT_FOUND) else ToolError)(
            str(error)
        ) from None
    finally:
        await stack.aclose()
    text = "\n".join(part.text for part in result.content if part.type == "text")
    if result.is_error:
        raise ToolError(text[:MAX_QUOTED])
    others = [
        part.model_dump(mode="json", by_alias=True, exclude_none=True)
        for part in result.content
        if part.type != "text"
    ]
    return {into: {"text": text, "data": result.structured_content, "other": others}}


def _configured(name: str) -> Data:
    if not (path := getattr(settings, "AGENTFLOW_MCP_SERVERS", "")):
        raise NotPerformed(
            "No MCP server is configured. Set AGENTFLOW_MCP_SERVERS to the file that lists them."
        )
    try:
        servers = dict(json.loads(Path(path).read_bytes())["mcpServers"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise NotPerformed(f'{path} must be JSON like {{"mcpServers": {{...}}}}: {error!r}') from None
    if name not in servers:
        raise NotPerformed(f"{path} lists no MCP server {name!r}.{did_you_mean(name, servers)}")
    return dict(servers[name])


async def _connect(server: Data, stack: AsyncExitStack) -> Any:
    import httpx2
    from mcp import Client, StdioServerParameters, stdio_client
    from mcp.client.streamable_http import streamable_http_client

    if "url" in server:
        http = await stack.enter_async_context(httpx2.AsyncClient(headers=server.get("headers"), timeout=120))
        return await stack.enter_async_context(
            Client(streamable_http_client(server["url"], http_client=http))
        )
    # Celery has put a logger in the place of `sys.stderr`, and a process needs a real file.
    errors = stack.enter_context(open(2, "w", closefd=False))  # noqa: SIM115
    return await stack.enter_async_context(Client(stdio_client(StdioServerParameters(**server), errors)))
