"""Run a Pydantic AI agent. Each tool call that needs approval is put to people, and recorded."""

import asyncio
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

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

_REQUESTS = TypeAdapter(DeferredToolRequests)


@dataclass
class _Recording(AbstractCapability[Any]):
    client: AsyncClient
    # By tool call id, and by tool name.
    calls: dict[str, Call] = field(default_factory=dict)
    tools: dict[str, ToolDefinition] = field(default_factory=dict)

    async def prepare_tools(
        self, ctx: RunContext[Any], tool_defs: list[ToolDefinition]
    ) -> list[ToolDefinition]:
        self.tools |= {tool.name: tool for tool in tool_defs}
        return tool_defs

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
    file, recording = RunFile(state_file, thread_id, prompt), _Recording(AsyncClient.of(client))
    terms: Terms = {"thread": thread_id, "policy": policy, "requested_by": requested_by}
    kind = options.pop("output_type", agent.output_type)
    stored: TypeAdapter[AgentRunResult[Any]] = TypeAdapter(
        AgentRunResult[kind if isinstance(kind, type) else Any]
    )  # type: ignore[misc,arg-type]
    if file.is_finished:
        return stored.validate_json(file.output)
    options |= {
        "output_type": [kind, DeferredToolRequests],
        "capabilities": [*options.get("capabilities", ()), recording],
    }
    history = options.pop("message_history", None)
    result = None if file.state else await agent.run(prompt, message_history=history, **options)
    while result is None or (isinstance(result.output, DeferredToolRequests) and result.output.approvals):
        if result:
            requests = _REQUESTS.dump_python(result.output, mode="json")
            file.pause({"messages": result.all_messages_json().decode(), "requests": requests})
        answers = await _answer(_REQUESTS.validate_python(file.state["requests"]), file, recording, terms)
        history = ModelMessagesTypeAdapter.validate_json(file.state["messages"])
        result = await agent.run(message_history=history, deferred_tool_results=answers, **options)
    file.finish(None, stored.dump_json(result).decode()) if file.state else file.forget()
    return result


def run_sync(*arguments: Any, **options: Any) -> AgentRunResult[Any]:
    return asyncio.run(run(*arguments, **options))


async def _answer(
    requests: DeferredToolRequests, file: RunFile, recording: _Recording, terms: Terms
) -> DeferredToolResults:
    asked, answers = [], DeferredToolResults()
    for part in requests.approvals:
        tool, key = recording.tools.get(part.tool_name), file.key("pydantic-ai", part.tool_call_id)
        more: Terms = (
            {**terms, "description": tool.description, "args_schema": tool.parameters_json_schema}
            if tool
            else terms
        )
        asked.append(await recording.client.submit(key, part.tool_name, part.args_as_dict(), **more))
    for part, call in zip(requests.approvals, await asettled(recording.client, asked), strict=True):
        recording.calls[part.tool_call_id] = call
        is_rejected = call.status == "rejected"
        answers.approvals[part.tool_call_id] = (
            ToolDenied(in_words(call)) if is_rejected else ToolApproved(override_args=call.args)
        )
    return answers
