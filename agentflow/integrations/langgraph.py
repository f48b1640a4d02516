"""Put a LangGraph graph's interrupts to people, and resume it with their answers."""

from itertools import islice
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.pregel import Pregel
from langgraph.types import Command, StateSnapshot

from agentflow.integrations import interrupts
from agentflow.integrations.client import Approval, Ask, Client
from agentflow.integrations.interrupts import Unanswered

__all__ = ["Unanswered", "aresume", "resume"]

Graph = Pregel[Any, Any, Any, Any]


def resume(
    graph: Graph,
    config: RunnableConfig,
    client: Client | None = None,
    *,
    policy: str | None = None,
    requested_by: str | None = None,
    **options: Any,
) -> Any:
    """Until the thread has no interrupt left. Returns its values. `options` go to `graph.invoke`.

    Safe to call again after a restart: the same interrupt finds the same requests.
    """
    client = client or Client()
    options.setdefault("durability", "sync")
    while asks := _asks(state := graph.get_state(config), policy, requested_by):
        answers = _match(state, client.settle(asks))
        graph.invoke(Command(resume=answers), config, **options)
    return state.values


async def aresume(
    graph: Graph,
    config: RunnableConfig,
    client: Client | None = None,
    *,
    policy: str | None = None,
    requested_by: str | None = None,
    **options: Any,
) -> Any:
    client = client or Client()
    options.setdefault("durability", "sync")
    while asks := _asks(state := await graph.aget_state(config), policy, requested_by):
        answers = _match(state, await client.asettle(asks))
        await graph.ainvoke(Command(resume=answers), config, **options)
    return state.values


def _readings(state: StateSnapshot) -> dict[str, interrupts.Reading]:
    # A branch that has finished goes on listing its interrupt until its siblings have finished too.
    pending = (found for task in state.tasks if task.result is None for found in task.interrupts)
    return {
        found.id: interrupts.read(
            found.value, schema if isinstance(schema := found.response_schema, dict) else None
        )
        for found in pending
    }


def _asks(state: StateSnapshot, policy: str | None, requested_by: str | None) -> list[Ask]:
    thread = str(state.config["configurable"]["thread_id"])
    return [
        Ask(f"langgraph {thread} {name} {n}", thread=thread, policy=policy, requested_by=requested_by, **ask)
        for name, reading in _readings(state).items()
        for n, ask in enumerate(reading.asks)
    ]


def _match(state: StateSnapshot, approvals: list[Approval]) -> dict[str, Any]:
    in_order = iter(approvals)
    return {
        name: reading.answer(list(islice(in_order, len(reading.asks))))
        for name, reading in _readings(state).items()
    }
