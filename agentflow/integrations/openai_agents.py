"""Run an OpenAI Agents SDK agent, and put the tool calls that need approval to people."""

import json
import math
import os
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any
from uuid import uuid4

from agents import Agent, RunConfig, Runner, RunResult, RunState
from agents.items import ToolApprovalItem
from pydantic_core import to_jsonable_python

from agentflow.integrations.client import Ask, Client

CANNOT_BE_SHOWN = "This call was not run, because what it would do cannot be shown to a person."

_SERVER = "server_label"
_BOOKKEEPING = {"id", "call_id", "type", "status", "name", "namespace", "created_by", "caller", _SERVER}


async def run(
    agent: Agent[Any],
    input: Any,
    client: Client | None = None,
    *,
    thread_id: str,
    state_file: str | Path,
    policy: str | None = None,
    requested_by: str | None = None,
    **options: Any,
) -> RunResult:
    """Like `Runner.run`, which gets `options`, until no interruption is left.

    While it waits, the run is kept in `state_file`. If that is there already, the run in it goes on, and
    `input` is not used.
    """
    client, file = client or Client(), Path(state_file)
    config = options.pop("run_config", None) or RunConfig()
    options["run_config"] = replace(config, group_id=config.group_id or thread_id)
    context = options.pop("context", None)
    result = None if file.exists() else await Runner.run(agent, input, context=context, **options)
    while result is None or result.interruptions:
        if result:
            _save(
                file, {"thread_id": thread_id, "pause": uuid4().hex, "state": result.to_state().to_string()}
            )
        saved = json.loads(file.read_text())
        if saved["thread_id"] != thread_id:
            raise ValueError(
                f"{file} holds a run of the thread {saved['thread_id']!r}. Give each its own file."
            )
        state = (
            result.to_state()
            if result
            else await RunState.from_string(agent, saved["state"], context_override=context)
        )
        terms: dict[str, Any] = {"thread": thread_id, "policy": policy, "requested_by": requested_by}
        # The SDK has no way to change a call's arguments.
        terms |= {"editable": [], "decisions": ["approve"]}
        calls, asks = [], []
        for n, call in enumerate(state.get_interruptions()):
            if subject := _subject(call):
                calls.append(call)
                asks.append(
                    Ask(f"openai-agents {saved['pause']} {n}", f"Run {subject['tool']}", subject, **terms)
                )
            else:
                state.reject(call, rejection_message=CANNOT_BE_SHOWN)
        for call, approval in zip(calls, await client.asettle(asks), strict=True):
            if approval.approved:
                state.approve(call)
            else:
                state.reject(call, rejection_message=approval.reason)
        result = await Runner.run(agent, state, **options)
    file.unlink(missing_ok=True)
    return result


def _subject(call: ToolApprovalItem) -> dict[str, Any] | None:
    """None if there is no telling what the call would do."""
    raw = to_jsonable_python(call.raw_item, exclude_none=True, fallback=lambda _: None) or {}
    subject = {"tool": call.qualified_name or call.name} | (
        {"server": raw[_SERVER]} if _SERVER in raw else {}
    )
    if call.arguments is not None:
        return subject | {"args": _parsed(call.arguments)}
    # A shell call has an `action`, and a patch an `operation`.
    content = {key: value for key, value in raw.items() if value and key not in _BOOKKEEPING}
    return subject | {"args": content} if content else None


def _parsed(arguments: str) -> Any:
    """The text itself, unless JSON says exactly the same. The tool does its own parsing."""

    def exact(number: str) -> float:
        if not math.isfinite(real := float(number)) or Decimal(repr(real)) != Decimal(number):
            raise ValueError(number)
        return real

    def once_each(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(made := dict(pairs)) < len(pairs):
            raise ValueError("A key is given twice.")
        return made

    with suppress(ValueError, ArithmeticError):
        return json.loads(
            arguments or "{}", parse_float=exact, parse_constant=exact, object_pairs_hook=once_each
        )
    return arguments


def _save(file: Path, content: dict[str, str]) -> None:
    """Whole or not at all, and for its owner's eyes alone."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with NamedTemporaryFile("w", dir=file.parent, delete=False) as draft:
        json.dump(content, draft)
        draft.flush()
        os.fsync(draft.fileno())
    Path(draft.name).replace(file)
