import asyncio

import pytest
from pydantic import BaseModel
from pydantic_ai import Agent, Tool, ToolOutput
from pydantic_ai.models.test import TestModel

from agentflow.integrations import InDoubt
from agentflow.integrations.pydantic_ai import run_sync
from agentflow.machine.errors import Invalid
from tests.integrations.conftest import meanwhile
from tests.integrations.scripted import pydantic_agent


def test_edits_and_rejections_reach_the_tools_and_the_model_and_a_new_prompt_asks_again(
    inbox, refunds, tmp_path
):
    def start(prompt):
        return meanwhile(
            run_sync, pydantic_agent(tmp_path, [10, 20]), prompt, thread_id="t", state_file=tmp_path / "run"
        )

    running = start("Go")
    first, second = inbox(2)
    with pytest.raises(Invalid, match="euros"):
        first.say("approve", edits={"args": {"order": 1042}})
    first.say("approve", edits={"args.euros": 7})
    second.say("reject", comment="Twice")
    assert running.result(30).output == "refunded 7 / This call was not run. Rejected by approver: Twice"
    assert (start("Go").result(30).all_messages(), refunds()) == (running.result().all_messages(), [7])
    running = start("And again")
    for request in inbox(2):
        request.say("approve")
    assert (running.result(30).output, refunds()) == ("refunded 10 / refunded 20", [7, 10, 20])


def test_a_tool_that_raises_is_in_doubt(allow_all, refunds, tmp_path):
    for _ in range(2):
        with pytest.raises(InDoubt, match="The bank did not answer"):
            run_sync(pydantic_agent(tmp_path, [13]), "Go", thread_id="t", state_file=tmp_path / "run")
    assert refunds() == [13]
    with pytest.raises(ValueError, match="unfinished run of another input"):
        run_sync(pydantic_agent(tmp_path, [13]), "Do not refund", thread_id="t", state_file=tmp_path / "run")


class Receipt(BaseModel):
    euros: int


def test_a_tool_that_times_out_is_in_doubt(allow_all, tmp_path):
    async def refund():
        await asyncio.sleep(30)

    agent = Agent(TestModel(), tools=[Tool(refund, requires_approval=True, timeout=0.1)])
    with pytest.raises(InDoubt):
        run_sync(agent, "Go", thread_id="t", state_file=tmp_path / "run")


@pytest.mark.parametrize(
    "kind", [list[Receipt], ToolOutput(Receipt), [Receipt, int]], ids=["list", "tool", "either"]
)
def test_a_run_keeps_its_validators_its_messages_and_its_outputs_type(allow_all, tmp_path, kind):
    agent = Agent(
        TestModel(), output_type=kind, tools=[Tool(lambda: "paid", name="refund", requires_approval=True)]
    )
    agent.output_validator(lambda output: output)
    first, again = (run_sync(agent, "Go", thread_id="t", state_file=tmp_path / "run") for _ in range(2))
    assert (again.output, first.new_messages()[0].parts[0].content) == (first.output, "Go")
