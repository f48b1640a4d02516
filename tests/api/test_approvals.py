import pytest

from agentflow import engine
from agentflow.accounts.people import add_user
from agentflow.accounts.roles import Role
from approvals.requests import open_request
from tests.support.inline import context
from tests.support.tables import publish


@pytest.fixture
def gate(cast):
    def start(policy="{}"):
        publish(
            "INIT | task_received | | | G\nG | approve | | | @completed",
            f"states: {{G: {{approval: {policy}}}}}",
        )
        request = open_request(engine.start("flow", {}))
        return request, f"/approvals/{request.pk}", {"digest": request.digest}

    return start


def test_a_delegate_carries_a_decision_within_the_policy_and_both_are_audited(api, cast, gate):
    bot = add_user("bot", "bot@example.com", [Role.DELEGATE])
    _, strict, _ = gate("{require_login: true}")
    request, url, body = gate("{groups: [finance]}")
    body |= {"decision": "approve", "on_behalf_of": "finance"}
    assert len(api(bot, "/approvals?waiting=true&on_behalf_of=finance").json()["items"]) == 2
    refused = [
        (cast.approver, url, body),
        (bot, url, body | {"on_behalf_of": "approver"}),
        (bot, strict, body),
    ]
    assert [api(user, f"{path}/decisions", said).status_code for user, path, said in refused] == [403] * 3
    [vote] = api(bot, f"{url}/decisions", body).json()["decisions"]
    entry = request.task.audit.get(action="decision")
    assert (vote["by"], vote["delegate"]) == (entry.actor, entry.details["delegate"]) == ("finance", "bot")


def test_a_request_is_handed_over_and_a_question_answered(api, cast, gate):
    _, url, body = gate()
    assert api(cast.approver, f"{url}/hand-over", body | {"to": "finance"}).status_code == 200
    assert api(cast.approver, "/approvals?waiting=true").json()["items"] == []
    publish(
        "INIT | task_received | | | Q\nQ | answered | | | @completed",
        "states: {Q: {ask: {prompt: How many, into: n, type: integer}}}",
    )
    question = open_request(engine.start("flow", {}))
    codes = [
        api(
            cast.approver, f"/approvals/{question.pk}/answer", {"digest": question.digest, "answer": n}
        ).status_code
        for n in (True, 3, 4)
    ]
    assert (codes, context(question.task)) == ([422, 200, 409], {"n": 3})


def test_a_gate_that_nobody_can_satisfy_is_among_the_flagged_tasks(api, cast, gate):
    gate()
    request, _, _ = gate("{groups: [nobody]}")
    assert [task["thread_id"] for task in api(cast.operator, "/tasks?flagged=true").json()["items"]] == [
        request.task.thread_id
    ]


def test_an_unknown_parameter_route_or_method_is_a_problem_that_names_it(api, cast, gate):
    request, url, body = gate()
    answers = [
        api(cast.approver, f"{url}/decisions?on_behalf_of=finance", body | {"decision": "approve"}),
        api(cast.operator, "/tasks?staus=failed"),
        api(cast.operator, "/tasks/"),
        api(cast.operator, f"{url}/decisions"),
    ]
    assert [answer.json()["status"] for answer in answers] == [422, 422, 404, 405]
    assert ("Did you mean 'status'" in answers[1].json()["detail"], request.decisions.count()) == (True, 0)
