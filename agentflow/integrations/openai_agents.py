"""Run an OpenAI Agents SDK agent, and put the tool calls that need approval to people."""

import json
import os
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any
from uuid import uuid4

from agents import Agent, RunConfig, Runner, RunResult, RunState
from agents.items import ToolApprovalItem

from agentflow.integrations.client import Ask, Client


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
        calls = state.get_interruptions()
        terms: dict[str, Any] = {"thread": thread_id, "policy": policy, "requested_by": requested_by}
        # The SDK has no way to change a call's arguments.
        terms |= {"editable": [], "decisions": ["approve"]}
        asks = [
            Ask(f"openai-agents {saved['pause']} {n}", f"Run {call.name}", _subject(call), **terms)
            for n, call in enumerate(calls)
        ]
        for call, approval in zip(calls, await client.asettle(asks), strict=True):
            if approval.approved:
                state.approve(call)
            else:
                state.reject(call, rejection_message=approval.reason)
        result = await Runner.run(agent, state, **options)
    file.unlink(missing_ok=True)
    return result


def _subject(call: ToolApprovalItem) -> dict[str, Any]:
    args: Any = call.arguments
    with suppress(ValueError):
        args = json.loads(args or "{}")
    return {"tool": call.name, "args": args}


def _save(file: Path, content: dict[str, str]) -> None:
    """Whole or not at all, and for its owner's eyes alone."""
    file.parent.mkdir(parents=True, exist_ok=True)
    with NamedTemporaryFile("w", dir=file.parent, delete=False) as draft:
        json.dump(content, draft)
        draft.flush()
        os.fsync(draft.fileno())
    Path(draft.name).replace(file)
