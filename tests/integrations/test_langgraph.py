import asyncio
import operator
from typing import Annotated, TypedDict

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt
from pydantic import BaseModel

from agentflow import engine
from agentflow.integrations import InDoubt
from agentflow.integrations.langgraph import Unanswered, aresume, resume
from agentflow.machine.errors import Invalid, Refused
from agentflow.records.models import Effect
from tests.integrations.conftest import meanwhile
from tests.integrations.scripted import langchain_agent

CONFIG = {"configurable": {"thread_id": "t"}}
ALLOW_ALL = {f"allow_{kind}": True for kind in ("accept", "edit", "respond", "ignore")}
OLDER = {"action_request": {"action": "pay", "args": {"euros": 5}}, "config": ALLOW_ALL}


class State(TypedDict):
    answers: Annotated[list, operator.add]


class Choice(BaseModel):
    euros: int


def graph_of(*nodes, saver=InMemorySaver):
    """Each function is a branch of its own."""
    builder = StateGraph(State)
    for n, node in enumerate(nodes):
        builder.add_node(
            f"n{n}", node if hasattr(node, "invoke") else lambda _, node=node: {"answers": [node()]}
        )
        builder.add_edge(START, f"n{n}")
    return builder.compile(checkpointer=saver and saver())


def paused(graph):
    graph.invoke({"answers": []}, CONFIG)
    return meanwhile(lambda: resume(graph, CONFIG)["answers"])


def paused_agent(folder, amounts, **options):
    graph = langchain_agent(folder, amounts, saver=InMemorySaver(), **options)
    graph.invoke({"messages": [("user", "Go")]}, CONFIG)
    return graph


@pytest.mark.parametrize("mode", ["batched", "per_call"])
def test_three_refunds_at_once_are_answered_in_reverse_and_each_touches_only_its_own(
    inbox, refunds, tmp_path, mode
):
    running = meanwhile(resume, paused_agent(tmp_path, [10, 10, 30], mode=mode), CONFIG)
    first, second, third = inbox(3)
    assert [request.subject for request in (first, second, third)] == [
        {"tool": "refund", "args": {"order": 1042, "euros": n}} for n in (10, 10, 30)
    ]
    third.say("approve")
    second.say("reject", comment="That is the same one")
    assert refunds() == []
    with pytest.raises(Invalid):
        first.say("approve", edits={"tool": "other"})
    first.say("approve", edits={"args": {"order": 1042, "euros": 7}})
    heard = {
        message.tool_call_id: message.content
        for message in running.result(30)["messages"]
        if message.type == "tool"
    }
    assert refunds() == [7, 30]
    assert ("refunded 7" in heard["call0"], "That is the same one" in heard["call1"], heard["call2"]) == (
        True,
        True,
        "refunded 30",
    )


@pytest.mark.parametrize("mode", ["batched", "per_call"])
def test_only_what_the_interrupt_allows_is_offered(inbox, refunds, tmp_path, mode):
    graph = paused_agent(tmp_path, [10], mode=mode, allowed={"allowed_decisions": ["approve"]})
    running = meanwhile(lambda: asyncio.run(aresume(graph, CONFIG)))
    (request,) = inbox(1)
    for decision, said in (
        ("approve", {"edits": {"args": {"order": 1, "euros": 1}}}),
        ("request_changes", {"comment": "c"}),
    ):
        with pytest.raises(Refused):
            request.say(decision, **said)
    request.say("reject", comment="no")
    assert (type(running.exception(30)), refunds()) == (Unanswered, [])


def test_an_edit_must_fit_the_tools_own_schema(inbox, tmp_path):
    running = meanwhile(resume, paused_agent(tmp_path, [10], mode="per_call"), CONFIG)
    (request,) = inbox(1)
    with pytest.raises(Invalid, match="euros"):
        request.say("approve", edits={"args": {"order": 1042}})
    request.say("request_changes", comment="Offer a voucher")
    told = running.result(30)["messages"][-2]
    assert (told.status, "Offer a voucher" in told.content) == ("error", True)


def test_respond_is_only_for_a_tool_that_a_person_answers(inbox, refunds, tmp_path):
    running = meanwhile(
        resume, paused_agent(tmp_path, [10], allowed={"allowed_decisions": ["respond"]}), CONFIG
    )
    inbox(1)[0].say("approve", edits={"answer": "Ten is fine"})
    assert (running.result(30)["messages"][-1].content, refunds()) == ("Ten is fine", [])


def test_the_older_shape_alone_or_in_a_list(inbox):
    running = paused(graph_of(lambda: interrupt(OLDER), lambda: interrupt([OLDER] * 3)))
    alone, edited, answered, ignored = inbox(4)
    alone.say("approve")
    edited.say("approve", edits={"args": {"euros": 4}})
    answered.say("request_changes", comment="Ask later")
    ignored.say("reject", comment="no")
    assert running.result(30) == [
        [{"type": "accept", "args": None}],
        [
            {"type": "edit", "args": {"action": "pay", "args": {"euros": 4}}},
            {"type": "response", "args": "Changes requested by approver: Ask later"},
            {"type": "ignore", "args": None},
        ],
    ]


def test_free_form_interrupts_in_a_row_in_parallel_and_in_a_subgraph(inbox):
    inner = graph_of(lambda: interrupt({"question": "How much?"}, response_schema=Choice).euros, saver=None)
    running = paused(graph_of(lambda: [interrupt("Go on?"), interrupt("Go on?"), interrupt("Name?")], inner))
    go_on, how_much = inbox(2)
    assert (go_on.title, how_much.title) == ("Go on?", "How much?")
    go_on.say("approve")
    how_much.say("approve", edits={"answer": {"euros": 3}})
    inbox(1)[0].say("reject", comment="no")
    inbox(1)[0].say("approve", edits={"answer": "Ada"})
    assert running.result(30) == [[True, False, "Ada"], 3]


def test_a_breakpoint_before_the_tools_gates_each_of_them(inbox, refunds, tmp_path):
    running = meanwhile(
        resume, paused_agent(tmp_path, [10, 20], mode=None, interrupt_before=["tools"]), CONFIG
    )
    first, second = inbox(2)
    first.say("reject", comment="Not that one")
    second.say("approve", edits={"args.euros": 15})
    assert "Not that one / refunded 15" in running.result(30)["messages"][-1].content
    assert refunds() == [15]


@pytest.mark.parametrize("go_on", [resume, lambda *given: asyncio.run(aresume(*given))])
def test_a_tool_that_raises_stops_the_graph_and_runs_again_only_once_it_is_ruled_out(
    inbox, refunds, tmp_path, go_on
):
    running = meanwhile(go_on, graph := paused_agent(tmp_path, [13]), CONFIG)
    inbox(1)[0].say("approve")
    assert type(running.exception(30)) is InDoubt
    for expected in ([13], [13, 13]):
        with pytest.raises(InDoubt):
            go_on(graph, CONFIG)
        assert refunds() == expected
        engine.resolve(Effect.objects.get().pk, happened=False, reason="r")


def test_a_step_behind_a_breakpoint_is_one_call_and_is_passed_over_once_it_has_happened(inbox):
    ran = []
    graph = graph_of(lambda: ran.append(1) or 1 / 0).builder.compile(InMemorySaver(), interrupt_before=["n0"])
    running = paused(graph)
    inbox(1)[0].say("approve")
    assert type(running.exception(30)) is InDoubt
    with pytest.raises(InDoubt):
        resume(graph, CONFIG)
    engine.resolve(Effect.objects.get().pk, happened=True, reason="r")
    assert (resume(graph, CONFIG), ran) == ({"answers": []}, [1])
