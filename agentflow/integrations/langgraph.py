"""Put a LangGraph graph's interrupts to people, resume it, and record what its tools do."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.types import StateSnapshot

from agentflow.integrations.async_client import AsyncClient
from agentflow.integrations.attempt import Attempt
from agentflow.integrations.client import Client
from agentflow.integrations.frameworks.graph_pause import Graph, Pause
from agentflow.integrations.frameworks.interrupts import Unanswered
from agentflow.integrations.frameworks.langchain_tools import Gated, watching
from agentflow.integrations.frameworks.tool_calls import asettled, settled, turn
from agentflow.integrations.records import Approval, Call

__all__ = ["Unanswered", "aresume", "resume"]


def resume(
    graph: Graph,
    config: RunnableConfig,
    client: Client | None = None,
    *,
    policy: str | None = None,
    requested_by: str | None = None,
    **options: Any,
) -> Any:
    """Until the thread has ended. Returns its values. `options` go to `graph.invoke`.

    Safe to call again after a crash. Raises `InDoubt` if a tool may have run and nobody knows.
    """
    client = client or Client()
    options.setdefault("durability", "sync")
    while (state := graph.get_state(config, subgraphs=True)).tasks:
        history = list(graph.get_state_history(config, limit=2))
        pause, calls = _ask(client, graph, state, history, policy, requested_by, options)
        calls = settled(client, calls)
        if step := _step_that_has_run(pause, calls):
            graph.update_state(step[1], None, as_node=step[0])
            continue
        command, gated = _prepare(client, pause, calls, client.settle(pause.asks))
        with _recording(gated):
            graph.invoke(command, config, **options)
    return state.values


async def aresume(
    graph: Graph,
    config: RunnableConfig,
    client: Client | AsyncClient | None = None,
    *,
    policy: str | None = None,
    requested_by: str | None = None,
    **options: Any,
) -> Any:
    client = AsyncClient.of(client)
    options.setdefault("durability", "sync")
    while (state := await graph.aget_state(config, subgraphs=True)).tasks:
        history = [each async for each in graph.aget_state_history(config, limit=2)]
        pause, calls = await asyncio.to_thread(
            _ask, client.sync, graph, state, history, policy, requested_by, options
        )
        calls = await asettled(client, calls)
        if step := _step_that_has_run(pause, calls):
            await graph.aupdate_state(step[1], None, as_node=step[0])
            continue
        approvals = await client.settle(pause.asks)
        command, gated = await asyncio.to_thread(_prepare, client.sync, pause, calls, approvals)
        with _recording(gated):
            await graph.ainvoke(command, config, **options)
    return state.values


def _ask(
    client: Client,
    graph: Graph,
    state: StateSnapshot,
    history: list[StateSnapshot],
    policy: str | None,
    requested_by: str | None,
    options: dict[str, Any],
) -> tuple[Pause, list[Call]]:
    """The pause's calls in order, and then any other of the thread's that may have run unrecorded."""
    thread = str(state.config["configurable"]["thread_id"])
    known = {
        call.key: call for call in client.calls(thread) if call.key and call.key.startswith("langgraph ")
    }
    pause = Pause(thread, policy, requested_by, known)
    pause.read(graph, state, options, last_nodes=history[1].next if len(history) > 1 else ())
    for ask in pause.asks:
        client.request(ask)
    calls = [
        known.get(each.key) or client.submit(each.key, each.tool, each.args, **each.terms)
        for each in pause.calls
    ]
    return pause, [*calls, *(call for call in known.values() if call.status in ("running", "in_doubt"))]


def _step_that_has_run(pause: Pause, calls: list[Call]) -> tuple[str, RunnableConfig] | None:
    done = (wanted.step for wanted, call in zip(pause.calls, calls, strict=False) if call.status == "done")
    return next(filter(None, done), None)


def _prepare(client: Client, pause: Pause, calls: list[Call], approvals: list[Approval]) -> tuple[Any, Gated]:
    outcomes: dict[str, Approval | Call] = {
        ask.key: each for ask, each in zip(pause.asks, approvals, strict=True)
    }
    outcomes |= {wanted.key: call for wanted, call in zip(pause.calls, calls, strict=False)}
    pause.command(outcomes)  # If it cannot be answered, nothing must have been started.
    gated = Gated(AsyncClient.of(client))
    for wanted, call in zip(pause.calls, calls, strict=False):
        gated.calls[wanted.id] = call
        if wanted.starts_first and isinstance(taken := turn(client, call), Attempt):
            gated.begun[wanted.id] = taken
        elif wanted.starts_first and isinstance(taken, Call):
            outcomes[wanted.key] = gated.calls[wanted.id] = taken
    return pause.command(outcomes), gated


@contextmanager
def _recording(gated: Gated) -> Iterator[None]:
    """What the graph ran by its own code is done once the graph has come to rest."""
    try:
        with watching(gated):
            yield
    except BaseException as error:
        for attempt in gated.begun.values():
            attempt.failed(error) if isinstance(error, Exception) else attempt.abandon()
        raise
    for attempt in gated.begun.values():
        attempt.done(None)
