"""`agentflow-mcp`: it stands in front of an MCP server, and makes every tool call a call of agentflow's."""

import argparse
import asyncio
import importlib.util
import logging
import math
import os
import sys
from contextlib import suppress

from agentflow.integrations.errors import AgentflowError

# Clients commonly give up on a call after 60 seconds.
DEFAULT_HOLD = 50.0


def main() -> None:
    parser = argparse.ArgumentParser(
        "agentflow-mcp",
        description="Gate an MCP server's tools. It reads AGENTFLOW_PUBLIC_URL and AGENTFLOW_TOKEN.",
    )
    parser.add_argument("--policy", help="default: the agent's own")
    parser.add_argument(
        "--hold",
        type=float,
        default=DEFAULT_HOLD,
        metavar="SECONDS",
        help="how long a call waits for a person; default: 50",
    )
    parser.add_argument("--name", default="", help="of the server, for approvers and for telling calls apart")
    parser.add_argument("--url", help="of a Streamable HTTP server, instead of a command")
    parser.add_argument(
        "--header",
        action="append",
        default=[],
        metavar="'NAME: VALUE'",
        help="for --url; $VARIABLES are filled in",
    )
    parser.add_argument(
        "--listen", metavar="[HOST:]PORT", help="serve Streamable HTTP at /mcp, each agent with its own token"
    )
    parser.add_argument("command", nargs="*", help="after --, the command that starts the server")
    given = parser.parse_args()
    host, _, port = (given.listen or "0").rpartition(":")
    headers = [os.path.expandvars(header).partition(":") for header in given.header]
    if bool(given.url) == bool(given.command):
        parser.error("give either --url, or -- and the server's command")
    if not (math.isfinite(given.hold) and given.hold >= 0):
        parser.error("--hold takes a number of seconds")
    if not port.isdecimal() or int(port) > 65535:
        parser.error("--listen takes a port, or HOST:PORT")
    if not all(colon for _, colon, _ in headers):
        parser.error("--header takes 'NAME: VALUE'")
    if not importlib.util.find_spec("mcp"):
        parser.error("the MCP SDK is missing. Install this package with its `mcp` extra")
    from agentflow.integrations.gateway import listening, relay, upstream

    logging.basicConfig(stream=sys.stderr, format="agentflow-mcp: %(message)s")
    server = upstream.Address(
        given.command,
        given.url,
        {name.strip(): value.strip() for name, _, value in headers},
        given.name[:200],
    )
    settings = relay.Settings(server, given.policy, given.hold)
    try:
        with suppress(KeyboardInterrupt):
            server.require_usable()
            asyncio.run(
                listening.serve(settings, host.strip("[]") or "127.0.0.1", int(port))
                if given.listen
                else relay.serve_stdio(settings)
            )
    except AgentflowError as error:
        sys.exit(f"agentflow-mcp: {error}")
