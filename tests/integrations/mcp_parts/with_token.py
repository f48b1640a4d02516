"""The gateway, for the conformance suite, which cannot send a token of its own."""

import os

from agentflow.integrations.gateway import listening, main

serve = listening.Listener.__call__
header = (b"authorization", f"Bearer {os.environ['AGENTFLOW_TOKEN']}".encode())


async def with_token(listener, scope, receive, send):
    await serve(listener, scope | {"headers": [*scope["headers"], header]}, receive, send)


listening.Listener.__call__ = with_token
main()
