"""What a stopped LangGraph thread is waiting for, and how it goes on."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel
from langgraph.types import Command, StateSnapshot
from pydantic_core import to_jsonable_python

from agentflow.integrations.frameworks import interrupts
from agentflow.integrations.frameworks.interrupts import Reading, Tool, Unanswered
from agentflow.integrations.records import Approval, Ask, Call, Data, Terms

Graph = Pregel[Any, Any, Any, Any]


@dataclass(frozen=True)
class Wanted:
    key: str
    tool: str
    args: Data
    terms: Terms
    # Its tool call's id, or else its key.
    id: str
    # The graph's own code may run it, so it is started before the graph is resumed.
    starts_first: bool = False
    # For a step behind a breakpoint: the node, and where its graph stands.
    step: tuple[str, RunnableConfig] | None = None


@dataclass
class Pause:
    thread: str
    policy: str | None
    requested_by: str | None
    # This thread's calls so far, by key.
    known: dict[str, Call]
    calls: list[Wanted] = field(default_factory=list)
    asks: list[Ask] = field(default_factory=list)
    # By interrupt id: how it is answered, and the key of each of its parts.
    _readings: dict[str, tuple[Reading, list[str]]] = field(default_factory=dict)
    _breakpoints: list[str] = field(default_factory=list)

    def read(
        self, graph: Graph, state: StateSnapshot, options: Data, last_nodes: tuple[str, ...] = ()
    ) -> None:
        """`last_nodes` are those that ran just before this checkpoint."""
        subgraphs, message = dict(graph.get_subgraphs()), _last_request(state)
        before, after = (
            options.get(f"interrupt_{when}") or getattr(graph, f"interrupt_{when}_nodes")
            for when in ("before", "after")
        )
        follows_breakpoint = any(after == "*" or node in after for node in last_nodes)
        # A branch that has finished goes on listing its interrupt until its siblings have finished too.
        for task in (task for task in state.tasks if task.result is None):
            if isinstance(task.state, StateSnapshot) and task.state.tasks and task.name in subgraphs:
                self.read(subgraphs[task.name], task.state, {})  # type: ignore[arg-type]
            elif task.interrupts:
                for found in task.interrupts:
                    schema = found.response_schema if isinstance(found.response_schema, dict) else None
                    self._interrupt(graph, found.id, interrupts.read(found.value, schema), message)
            else:
                is_breakpoint = follows_breakpoint or before == "*" or task.name in before
                self._step(graph, task.name, task.id, state, message, is_breakpoint)

    def command(self, outcomes: dict[str, Approval | Call]) -> Command[Any] | None:
        for key in self._breakpoints:
            if isinstance(call := outcomes[key], Call) and call.status == "rejected":
                raise Unanswered(f"The step {call.tool} is not to run. {call.reason}")
        answers = {
            name: reading.answer([outcomes[key] for key in keys])
            for name, (reading, keys) in self._readings.items()
        }
        return Command(resume=answers) if answers else None

    def _interrupt(self, graph: Graph, name: str, reading: Reading, message: AIMessage | None) -> None:
        keys = []
        for n, part in enumerate(reading.parts):
            keys.append(f"langgraph {self.thread} {name} {n}")
            if not isinstance(part, Tool):
                self.asks.append(Ask(keys[-1], **self._terms(), **part))  # type: ignore[misc]
                continue
            taken = {wanted.id for wanted in self.calls}
            alike = (
                call["id"]
                for call in (message.tool_calls if message else ())
                if (call["name"], call["args"]) == (part.name, part.args) and call["id"] not in taken
            )
            if (call_id := part.id or next(alike, None)) and message:
                keys[-1] = self._key(message, call_id)
            terms: Terms = {
                **self._terms(),
                **part.terms(),
                "description": part.note or _describe(graph, part.name),
            }
            starts_first = part.is_older or not call_id
            self.calls.append(
                Wanted(keys[-1], part.name, part.args, terms, call_id or keys[-1], starts_first)
            )
        self._readings[name] = reading, keys

    def _step(
        self,
        graph: Graph,
        node: str,
        task_id: str,
        state: StateSnapshot,
        message: AIMessage | None,
        is_breakpoint: bool,
    ) -> None:
        """A step with no interrupt stands behind a breakpoint, or the agent was killed in it or before it."""
        if message:
            keys = {self._key(message, str(call["id"])): call for call in _unanswered(state, message)}
            # If nobody has been asked about its tools, the breakpoint may have been given to `invoke`.
            is_gate = isinstance(graph.nodes[node].bound, ToolNode) and (
                is_breakpoint or self.known.keys().isdisjoint(keys)
            )
            for key, call in keys.items():
                if (is_gate or key in self.known) and all(key != wanted.key for wanted in self.calls):
                    terms: Terms = {**self._terms(), "description": _describe(graph, call["name"])}
                    self.calls.append(Wanted(key, call["name"], call["args"], terms, str(call["id"])))
            if is_gate:
                return
        if is_breakpoint:
            key = f"langgraph {self.thread} {task_id}"
            shown = (
                {"tool_calls": message.tool_calls}
                if message and _unanswered(state, message)
                else state.values
            )
            args = to_jsonable_python(shown if isinstance(shown, dict) else {"state": shown}, fallback=repr)
            terms = {**self._terms(), "editable": [], "title": f"Run the step {node}"}
            self.calls.append(
                Wanted(key, node, args, terms, key, starts_first=True, step=(node, state.config))
            )
            self._breakpoints.append(key)

    def _key(self, message: AIMessage, tool_call_id: str) -> str:
        """Some models number their calls afresh in each message."""
        return f"langgraph {self.thread} {message.id} {tool_call_id}"

    def _terms(self) -> Terms:
        return {"thread": self.thread, "policy": self.policy, "requested_by": self.requested_by}


def _messages(state: StateSnapshot) -> list[Any]:
    messages = state.values.get("messages") if isinstance(state.values, dict) else state.values
    return messages if isinstance(messages, list) else []


def _last_request(state: StateSnapshot) -> AIMessage | None:
    last = next((each for each in reversed(_messages(state)) if isinstance(each, AIMessage)), None)
    return last if last and last.tool_calls and last.id else None


def _unanswered(state: StateSnapshot, message: AIMessage) -> list[Any]:
    later = _messages(state)[_messages(state).index(message) :]
    answered = {getattr(each, "tool_call_id", None) for each in later}
    return [call for call in message.tool_calls if call["id"] not in answered]


def _describe(graph: Graph, name: str) -> str:
    nodes: Iterator[Any] = (node.bound for node in graph.nodes.values() if isinstance(node.bound, ToolNode))
    return next((node.tools_by_name[name].description for node in nodes if name in node.tools_by_name), "")
