"""Run a Pydantic AI agent. Each tool call that needs approval is put to people, and recorded."""

import asyncio
import inspect
from dataclasses import dataclass, field
from functools import reduce
from operator import or_
from pathlib import Path
from typing import Any, get_type_hints

from pydantic import TypeAdapter
from pydantic_ai import (
    Agent,
    AgentRunResult,
    DeferredToolRequests,
    DeferredToolResults,
    ModelMessagesTypeAdapter,
    ModelRetry,
    RunContext,
    ToolApproved,
    ToolCallPart,
    ToolDefinition,
    ToolDenied,
    ToolReturn,
)
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.exceptions import ToolRetryError

from agentflow.integrations import async_client
from agentflow.integrations.async_client import AsyncClient
from agentflow.integrations.client import Client
from agentflow.integrations.frameworks.run_file import RunFile
from agentflow.integrations.frameworks.tool_calls import asettled, aturn, in_words
from agentflow.integrations.records import Call, Terms

__all__ = ["run", "run_sync"]


@dataclass
class _Recording(AbstractCapability[Any]):
    client: AsyncClient
    file: RunFile
    terms: Terms
    # By tool call id, and by tool name.
    calls: dict[str, Call] = field(default_factory=dict)
    tools: dict[str, ToolDefinition] = field(default_factory=dict)

    async def prepare_tools(
        self, ctx: RunContext[Any], tool_defs: list[ToolDefinition]
    ) -> list[ToolDefinition]:
        self.tools |= {tool.name: tool for tool in tool_defs}
        return tool_defs

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults | None:
        # After a restart, the agent comes back to the pause that the file already has.
        if requests.approvals and (self.file.state or {}).get("count") != len(ctx.messages):
            self.file.pause(
                {
                    "count": len(ctx.messages),
                    "messages": ModelMessagesTypeAdapter.dump_json(ctx.messages).decode(),
                }
            )
        asked, answers = [await self._submit(part) for part in requests.approvals], DeferredToolResults()
        for part, call in zip(requests.approvals, await asettled(self.client, asked), strict=True):
            self.calls[part.tool_call_id] = call
            is_rejected = call.status == "rejected"
            answers.approvals[part.tool_call_id] = (
                ToolDenied(in_words(call)) if is_rejected else ToolApproved(override_args=call.args)
            )
        return answers if asked else None

    async def _submit(self, part: ToolCallPart) -> Call:
        terms, key = self.terms, self.file.key("pydantic-ai", part.tool_call_id)
        if tool := self.tools.get(part.tool_name):
            terms = {**terms, "description": tool.description, "args_schema": tool.parameters_json_schema}
        return await self.client.submit(key, part.tool_name, part.args_as_dict(), **terms)

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: Any, handler: Any
    ) -> Any:
        if not ctx.tool_call_approved or (gated := self.calls.pop(call.tool_call_id, None)) is None:
            return await handler(args)
        if isinstance(taken := await aturn(self.client, gated), Call):
            return in_words(taken) if taken.result is None else taken.result
        ending: list[Any] = []

        async def perform(_: Any) -> Any:
            try:
                ending.append(await handler(args))
            except (ModelRetry, ToolRetryError) as retry:  # The tool has ended, with words for the model.
                if _follows_timeout(retry):
                    raise
                ending.append(retry)
                return str(retry)
            return ending[0].return_value if isinstance(ending[0], ToolReturn) else ending[0]

        await async_client.run(taken, perform)
        if isinstance(ending[0], Exception):
            raise ending[0]
        return ending[0]


async def run(
    agent: Agent[Any, Any],
    prompt: Any,
    client: Client | AsyncClient | None = None,
    *,
    thread_id: str,
    state_file: str | Path,
    policy: str | None = None,
    requested_by: str | None = None,
    **options: Any,
) -> AgentRunResult[Any]:
    """Like `agent.run`, which gets `options`, until no tool waits for approval.

    Safe to call again after a crash, or after it has finished. Raises `InDoubt` if a tool may have run and
    nobody knows.
    """
    history = list(options.pop("message_history", None) or ())
    # The same words at another place in a conversation are another input.
    file = RunFile(state_file, thread_id, [prompt, len(history)])
    kind: Any = _type_of(options.get("output_type") or agent.output_type)
    stored = TypeAdapter[AgentRunResult[Any]](AgentRunResult[kind])
    if file.is_finished:
        return stored.validate_json(file.output)
    terms: Terms = {"thread": thread_id, "policy": policy, "requested_by": requested_by}
    options["capabilities"] = [
        *options.get("capabilities", ()),
        _Recording(AsyncClient.of(client), file, terms),
    ]
    if file.state:
        result = await agent.run(
            message_history=ModelMessagesTypeAdapter.validate_json(file.state["messages"]), **options
        )
        result._new_message_index = len(history)
    else:
        result = await agent.run(prompt, message_history=history, **options)
    file.finish(None, stored.dump_json(result, warnings=False).decode()) if file.state else file.forget()
    return result


def run_sync(*arguments: Any, **options: Any) -> AgentRunResult[Any]:
    return asyncio.run(run(*arguments, **options))


def _type_of(spec: Any) -> Any:
    """What a run with this `output_type` can return."""
    if isinstance(spec, list | tuple):
        return reduce(or_, map(_type_of, spec))
    for holder in ("output", "outputs", "output_function"):
        if not isinstance(spec, type) and hasattr(spec, holder):
            return _type_of(getattr(spec, holder))
    return get_type_hints(spec).get("return", Any) if inspect.isroutine(spec) else spec or type(None)


def _follows_timeout(error: BaseException | None) -> bool:
    """A tool that was cut off may have done its work."""
    while error and not isinstance(error, TimeoutError):
        error = error.__context__
    return error is not None
