import pytest

from agentflow import action
from agentflow.accounts.tokens import issue_token
from tests.support.tables import one_step

AWKWARD = {"text": "<script>\x00", "big": 10**30}


@pytest.fixture
def send(client, cast):
    headers = {"Authorization": f"Bearer {issue_token(cast.agent)}"}
    return lambda method, path, body=None: getattr(client, method)(
        f"/api/v1/store/{path}", body, "application/json", headers=headers
    )


def test_a_value_outlives_its_thread_and_is_shared_with_the_api_and_the_console(
    flows, send, api, cast, client
):
    @action(emits="done", effect="database")
    def count(step):
        step.store.put("visits", "acme", step.store.get("visits", "acme", 0) + 1)
        return {"keys": step.store.keys("visits")}

    one_step("count")
    assert send("put", "visits/other", {"value": AWKWARD}).status_code == 200
    flows.start("flow")
    assert flows.start("flow").context["keys"] == ["acme", "other"]
    assert [item["value"] for item in api(cast.auditor, "/store/visits").json()["items"]] == [2, AWKWARD]
    client.force_login(cast.operator)
    assert "&lt;script&gt;" in client.get("/store/?namespace=visits").text
    assert send("delete", "visits/acme").status_code == 204
    assert api(cast.agent, "/store/visits/acme").status_code == 404


def test_a_database_actions_write_goes_back_with_its_step(flows, api, cast):
    @action(emits="done", effect="database")
    def stumble(step):
        step.store.put("a", "b", 1)
        raise RuntimeError

    one_step("stumble")
    assert flows.start("flow").status == "failed"
    assert api(cast.agent, "/store/a").json()["items"] == []


def test_a_name_that_cannot_be_kept_is_refused(send):
    assert {send("put", path, {"value": 1}).status_code for path in ("a/%00", "a/" + "k" * 201)} == {422}
