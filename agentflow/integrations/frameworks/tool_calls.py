"""Running a framework's tool as a call, and what its model is told when the tool does not run."""

import json
from collections.abc import Sequence

from agentflow.integrations.async_client import AsyncClient
from agentflow.integrations.attempt import Attempt
from agentflow.integrations.client import Client
from agentflow.integrations.errors import InDoubt
from agentflow.integrations.records import Call


def settled(client: Client, calls: Sequence[Call]) -> list[Call]:
    """Once none is pending. Raises `InDoubt` before any of them has been started."""
    return _beyond_doubt([client.wait_for(call) for call in calls])


async def asettled(client: AsyncClient, calls: Sequence[Call]) -> list[Call]:
    return _beyond_doubt([await client.wait_for(call) for call in calls])


def turn(client: Client, call: Call) -> Attempt | Call:
    """An attempt to make, or the call if it is done or rejected."""
    while (call := settled(client, [call])[0]).status == "approved":
        if attempt := client.begin(call):
            return attempt
        call = client.find_call(call.id)
    return call


async def aturn(client: AsyncClient, call: Call) -> Attempt | Call:
    while (call := (await asettled(client, [call]))[0]).status == "approved":
        if attempt := await client.begin(call):
            return attempt
        call = await client.find_call(call.id)
    return call


def in_words(call: Call) -> str:
    """For the model, in the place of running a call that is done or rejected."""
    if call.status != "done":
        return f"This call was not run. {call.reason}"
    if call.result is None:
        return has_run(call.tool)
    return call.result if isinstance(call.result, str) else json.dumps(call.result, ensure_ascii=False)


def has_run(tool: str) -> str:
    return f"{tool} has run. Its result was not recorded."


def _beyond_doubt(calls: list[Call]) -> list[Call]:
    if doubtful := next((call for call in calls if call.status == "in_doubt"), None):
        raise InDoubt(doubtful)
    return calls
