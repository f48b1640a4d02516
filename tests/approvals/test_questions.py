import pytest

from agentflow import action, engine
from agentflow.actions.smtp import Address
from agentflow.machine.errors import Forbidden, Invalid
from approvals import decisions
from approvals.requests import open_request
from tests.support.inline import advance, context, run
from tests.support.tables import publish


@pytest.fixture
def question(cast, client):
    @action(effect="none")
    def write(step, address: Address): ...

    def start(settings="into: reply", use=""):
        rows = f"INIT | task_received | | | ASK\nASK | answered | | {use} | @completed"
        publish(
            rows,
            f"states: {{ASK: {{deadline: 1h, ask: {{prompt: 'Where is {{context.who}}?', {settings}}}}}}}",
        )
        task = engine.start("flow", {"who": "it"}, by=cast.approver)
        return task, open_request(task)

    client.force_login(cast.approver)
    return start


@pytest.mark.parametrize(
    ("settings", "bad", "good", "stored"),
    [
        ("type: text", " ", " At home\r\nall day ", "At home\nall day"),
        ("type: integer", "1.5", "-12", -12),
        ("type: number", "1,250", "12,5", 12.5),
        ("type: boolean", "", "false", False),
        ("choices: [here, there]", "elsewhere", "there", "there"),
    ],
)
def test_the_form_validates_an_answer_and_the_task_gets_it(question, client, settings, bad, good, stored):
    task, request = question(f"into: reply, {settings}")
    url, form = f"/approvals/{request.pk}/", {"decision": "answered", "digest": request.digest}
    assert "Where is it?" in client.get("/inbox/").text
    assert client.post(url, form | {"answer": bad}).status_code == 422
    assert "Answered: Where is it?" in client.post(url, form | {"answer": good}, follow=True).text
    assert (run(task).status, repr(context(task)["reply"])) == ("completed", repr(stored))


def test_an_answer_that_the_next_action_would_refuse_is_refused_and_kept(question, client):
    _, request = question("into: address", use="write")
    refused = client.post(f"/approvals/{request.pk}/", {"digest": request.digest, "answer": "nowhere"})
    assert (
        refused.status_code,
        "is not an email address" in refused.text,
        "nowhere</textarea>" in refused.text,
    ) == (422, True, True)


def test_a_question_has_groups_a_link_and_a_deadline_and_cannot_be_approved(
    question, cast, post, client, confirm
):
    task, request = question("into: reply, groups: [finance]")
    with pytest.raises(Forbidden):
        decisions.answer(request.pk, "x", by=cast.approver, digest=request.digest)
    with pytest.raises(Invalid):
        decisions.decide(request.pk, "approve", by=cast.finance, digest=request.digest)
    client.logout()
    client.post(confirm(client, post()["finance"].path), {"digest": request.digest, "answer": "Here"})
    assert context(task)["reply"] == "Here"
    task, request = question()
    advance(3601)
    assert (run(task).cause, task.approval_requests.get().status) == ("timeout", "expired")


def test_a_choice_that_was_ticked_goes_with_a_hand_over_as_a_suggestion(question, client):
    _, request = question("into: reply, choices: [here, there]")
    form = {"decision": "hand_over", "to": "finance", "answer": "there", "digest": request.digest}
    assert client.post(f"/approvals/{request.pk}/", form).status_code == 302
    assert (request.handovers.get().comment, request.decisions.count()) == ("Suggested answer: there", 0)
