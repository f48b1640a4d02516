"""Standing between a graph and its tools while it is resumed.

LangChain's callbacks can watch a tool but not answer for it, and a call that is done must not run again.
So `BaseTool.run` is wrapped. Outside `watching`, and for a tool call that is not gated, it does as before.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import wraps
from typing import Any

from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool
from langgraph.errors import GraphBubbleUp, GraphInterrupt, ParentCommand
from langgraph.types import interrupt

from agentflow.integrations.async_client import AsyncClient
from agentflow.integrations.attempt import Attempt
from agentflow.integrations.client import as_raised
from agentflow.integrations.errors import AgentflowError, NotPerformed
from agentflow.integrations.frameworks.tool_calls import aturn, in_words, turn
from agentflow.integrations.frameworks.tool_order import ToolOrder
from agentflow.integrations.records import Call


@dataclass
class Gated:
    client: AsyncClient
    # By tool call id, or by key if that id is not known.
    calls: dict[str, Call] = field(default_factory=dict)
    # Those that were started before the graph was resumed, since its own code may be what runs them.
    begun: dict[str, Attempt] = field(default_factory=dict)
    # For each of those, the task that is to run it.
    run_by: dict[str, str] = field(default_factory=dict)
    # Empty, unless the tools themselves interrupt.
    in_order: ToolOrder = field(default_factory=ToolOrder)


class _Stop(GraphBubbleUp):
    """No error handler of a graph's turns this into a message, after which the model would go on."""


_gated: ContextVar[Gated | None] = ContextVar("agentflow_gated", default=None)
_run, _arun = BaseTool.run, BaseTool.arun


@contextmanager
def watching(gated: Gated | None) -> Iterator[None]:
    before = _gated.set(gated)
    try:
        yield
    except _Stop as stop:
        raise stop.args[0] from stop.args[0].__cause__
    finally:
        _gated.reset(before)


@wraps(_run)
def _run_in_order(tool: BaseTool, given: Any, *more: Any, **options: Any) -> Any:
    with gated.in_order.turn(options.get("tool_call_id")) if (gated := _gated.get()) else nullcontext():
        return _run_gated(tool, given, *more, **options)


def _run_gated(tool: BaseTool, given: Any, *more: Any, **options: Any) -> Any:
    if not (found := _find(tool, given, options)):
        return _run(tool, given, *more, **options)
    gated, name, given = found
    with _stopping():
        attempt = gated.begun.pop(name, None) or turn(gated.client.sync, gated.calls[name])
    if isinstance(attempt, Call):
        return _instead(gated, name, attempt, options.get("tool_call_id"))
    try:
        with watching(None):
            output = _run(tool, given, *more, **options)
    except BaseException as error:
        raise _report(attempt, error)  # noqa: B904
    attempt.done(_result(gated, name, output))
    return output


@wraps(_arun)
async def _arun_in_order(tool: BaseTool, given: Any, *more: Any, **options: Any) -> Any:
    gated = _gated.get()
    async with gated.in_order.aturn(options.get("tool_call_id")) if gated else nullcontext():
        return await _arun_gated(tool, given, *more, **options)


async def _arun_gated(tool: BaseTool, given: Any, *more: Any, **options: Any) -> Any:
    if not (found := _find(tool, given, options)):
        return await _arun(tool, given, *more, **options)
    gated, name, given = found
    with _stopping():
        attempt = gated.begun.pop(name, None) or await aturn(gated.client, gated.calls[name])
    if isinstance(attempt, Call):
        return _instead(gated, name, attempt, options.get("tool_call_id"))
    try:
        with watching(None):
            output = await _arun(tool, given, *more, **options)
    except asyncio.CancelledError:
        attempt.abandon()
        raise
    except BaseException as error:
        raise await asyncio.to_thread(_report, attempt, error)  # noqa: B904
    await asyncio.shield(asyncio.to_thread(attempt.done, _result(gated, name, output)))
    return output


def _find(tool: BaseTool, given: Any, options: dict[str, Any]) -> tuple[Gated, str, Any] | None:
    """Its id among the gated calls, and its input with the approved arguments."""
    if (gated := _gated.get()) is None or not isinstance(given, dict):
        return None
    own, name = {key: value for key, value in given.items() if key in tool.args}, options.get("tool_call_id")
    if name not in gated.calls:
        alike = (
            each
            for each, call in gated.calls.items()
            if (call.tool, call.args) == (tool.name, own) and (not name or each == call.key)
        )
        # Of two that are alike, one that has run may be in the checkpoint already.
        name = min(alike, key=lambda each: gated.calls[each].status in ("done", "rejected"), default=None)
    if name is None or (call := gated.calls[name]).tool != tool.name:
        return None
    injected = {key: value for key, value in given.items() if key not in own}
    if call.status == "approved" and name not in gated.begun:
        # Arguments that do not fit are refused here, as the tool would, so that nothing is left in doubt.
        tool._parse_input(injected | call.args, options.get("tool_call_id"))
    return gated, name, injected | call.args


@contextmanager
def _stopping() -> Iterator[None]:
    try:
        yield
    except AgentflowError as error:
        raise _Stop(error) from None


def _instead(gated: Gated, name: str, call: Call, tool_call_id: str | None) -> Any:
    del gated.calls[name]
    if gated.in_order:
        interrupt("")  # It takes the tool's own answer off the list, or the next tool would get it.
    if tool_call_id is None:
        return in_words(call) if call.result is None else call.result
    status = "success" if call.status == "done" else "error"
    return ToolMessage(in_words(call), tool_call_id=tool_call_id, name=call.tool, status=status)


def _result(gated: Gated, name: str, output: Any) -> Any:
    del gated.calls[name]  # A later turn may use the id again.
    return output.content if isinstance(output, ToolMessage) else output


def _report(attempt: Attempt, error: BaseException) -> BaseException:
    if isinstance(error, ParentCommand):
        attempt.done(None)
    elif isinstance(error, GraphInterrupt):
        attempt.failed(NotPerformed("It interrupted the graph, which runs it again from its start."))
    else:
        attempt.failed(error)
        return _Stop(as_raised(attempt, error)) if isinstance(error, Exception) else error
    return error


BaseTool.run, BaseTool.arun = _run_in_order, _arun_in_order  # type: ignore[method-assign,assignment]
