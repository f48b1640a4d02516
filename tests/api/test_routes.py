import pytest

from agentflow import engine
from agentflow.records.models import Task
from tests.support.inline import run
from tests.support.tables import publish_report

START = {"workflow": "report", "input": {"recipients": ["a@example.com"]}, "thread_id": "t1"}


@pytest.fixture(autouse=True)
def _report(database):
    publish_report()


def problem(response, status):
    assert (response.status_code, response["Content-Type"]) == (status, "application/problem+json")
    return response.json()["detail"]


def test_starting_is_safe_to_repeat(api, cast):
    assert [api(cast.agent, "/tasks", START).status_code for _ in range(2)] == [201, 200]
    assert "t1" in problem(api(cast.agent, "/tasks", START | {"budget": 3}), 409)


def test_start_reject_retry_and_approve(api, cast):
    api(cast.agent, "/tasks", START)
    run()
    task = api(cast.agent, "/tasks/t1").json()
    expected = {
        "workflow": "report",
        "version": 1,
        "status": "waiting",
        "state": "APPROVAL_PENDING",
        "sequence": 3,
    }
    assert task.items() >= (expected | {"recoverable": False, "reason": None}).items()
    assert task["approval"]["subject"] == {
        "report": task["context"]["report"],
        "recipients": ["a@example.com"],
    }

    def decide(approval, **body):
        return api(
            cast.approver, f"/approvals/{approval['id']}/decisions", {"digest": approval["digest"]} | body
        )

    problem(decide(task["approval"], decision="approve", digest="old"), 409)
    rejected = decide(task["approval"], decision="reject", comment="Wrong quarter").json()
    assert (rejected["status"], rejected["decisions"][0]["by"]) == ("rejected", "approver")
    assert api(cast.agent, "/tasks/t1").json()["reason"] == "reject: Rejected by approver: Wrong quarter"

    problem(api(cast.operator, "/tasks/t1/retry", {"reason": "It was right", "sequence": 3}), 409)
    again = api(cast.operator, "/tasks/t1/retry", {"reason": "It was right", "sequence": 4}).json()
    problem(decide(task["approval"], decision="approve"), 409)
    assert (
        decide(again["approval"], decision="approve", edits={"recipients": ["b@example.com"]}).status_code
        == 200
    )
    assert api(cast.agent, "/tasks/t1").json()["context"]["recipients"] == ["b@example.com"]
    assert [a["status"] for a in api(cast.approver, "/approvals").json()["items"]] == ["approved", "rejected"]


def test_a_tasks_history_comes_oldest_first(api, cast):
    run(engine.start(**START))

    def column(name, key):
        return [item[key] for item in api(cast.auditor, f"/tasks/t1/{name}").json()["items"]]

    assert column("checkpoints", "state") == [
        "INIT",
        "QUERY_RUNNING",
        "REPORT_GENERATING",
        "APPROVAL_PENDING",
    ]
    assert (column("effects", "action"), column("effects", "status")) == (["generate_report"], ["done"])
    assert column("audit", "action")[:3] == ["start", "task_received", "query_completed"]
    assert column("trace", "name") == ["query_data", "sql", "generate_report", "write"]


def test_lists_are_filtered_and_paged(api, cast):
    for n in range(5):
        engine.start("report", START["input"], thread_id=f"t{n}")
    seen, cursor = [], ""
    while cursor is not None:
        page = api(
            cast.operator, f"/tasks?workflow=report&status=queued&since=2020-01-01&limit=2&cursor={cursor}"
        ).json()
        seen, cursor = seen + [item["thread_id"] for item in page["items"]], page["next"]
    assert seen == ["t4", "t3", "t2", "t1", "t0"]
    assert api(cast.operator, "/tasks?state=%00").json() == {"items": [], "next": None}
    for query in ("status=sleepy", "cursor=x", "since=then"):
        assert query.partition("=")[0] in problem(api(cast.operator, f"/tasks?{query}"), 422)


def test_each_role_has_only_its_rights(api, cast):
    run(engine.start(**START, by=cast.agent))
    approval = api(cast.agent, "/tasks/t1").json()["approval"]
    problem(api(None, "/tasks"), 401)
    problem(api(cast.operator, "/tasks/nothing"), 404)
    assert (
        api(cast.other_agent, "/tasks").json()["items"]
        == api(cast.other_agent, "/approvals").json()["items"]
        == []
    )
    for user, path, body in [
        (cast.other_agent, "/tasks/t1", None),
        (cast.other_agent, "/tasks/t1/audit", None),
        (cast.other_agent, f"/approvals/{approval['id']}", None),
        (cast.approver, "/tasks/t1", None),
        (cast.auditor, "/tasks", START),
        (cast.agent, "/tasks/t1/retry", {"reason": "x"}),
        (
            cast.operator,
            f"/approvals/{approval['id']}/decisions",
            {"decision": "approve", "digest": approval["digest"]},
        ),
    ]:
        problem(api(user, path, body), 403)


@pytest.mark.parametrize(
    ("body", "status", "place"),
    [
        (START | {"workflow": "nope"}, 422, "no workflow 'nope'"),
        (START | {"workflow": 3}, 422, "workflow: "),
        (START | {"input": "text"}, 422, "input must be an object"),
        (START | {"input": {"recipients": [1]}}, 422, "input.recipients[0]"),
        (START | {"imput": {}}, 422, "imput: "),
        (START | {"input": {"x": float("nan")}}, 422, "input.x"),
        (b"[1]", 422, "body"),
        (b"", 422, "body"),
        (b"{oops", 422, "line 1 column 2"),
        (b"[" * 100_000, 422, "not JSON"),
        (START | {"input": {"x": "y" * 9_000_000}}, 413, "input is"),
        (b" " * 11_000_000, 413, "10 MB"),
    ],
    ids=range(12),
)
def test_a_bad_body_names_the_place_and_stores_nothing(api, cast, body, status, place):
    assert place in problem(api(cast.agent, "/tasks", body), status)
    assert not Task.objects.exists()


def test_each_route_declares_its_answer_and_each_error_has_a_code(api, cast, client):
    paths = client.get("/api/v1/openapi.json").json()["paths"]
    for path, methods in paths.items():
        for operation in methods.values():
            answers = {status: each.get("content") for status, each in operation["responses"].items()}
            assert (
                path,
                "default" in answers,
                all(each for status, each in answers.items() if status != "204"),
            ) == (path, True, True)
    refusals = [
        api(None, "/tasks"),
        api(cast.approver, "/tasks"),
        api(cast.agent, "/tasks/none"),
        api(cast.agent, "/tasks", b"{"),
        api(cast.agent, "/none"),
    ]
    assert [each.json()["code"] for each in refusals] == [
        "bad_token",
        "role_needed",
        "not_found",
        "bad_json",
        "no_route",
    ]
