import pytest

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
