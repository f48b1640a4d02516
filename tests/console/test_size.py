"""No page costs more, in queries or in bytes, because there is more behind it."""

from django.db import connection
from django.test.utils import CaptureQueriesContext

from agentflow import NotPerformed, action, engine
from agentflow.accounts.people import add_user
from agentflow.accounts.roles import Role
from agentflow.engine.commands.batch import preview_batch
from agentflow.records.models import Task
from tests.support.inline import run
from tests.support.tables import publish

TASK_PAGES = [
    "",
    "checkpoints/",
    "effects/",
    "audit/",
    "trace/",
    "evidence.json",
    "retry/",
    "cancel/",
    "compensate/",
    "rerun/",
]
PAGES = [
    "/dashboard/",
    "/tasks/",
    "/tasks/?view=attention",
    "/audit/",
    "/actions/",
    "/start/",
    "/start/?workflow=flow",
    "/people/",
    "/account/",
]


def test_the_number_of_queries_does_not_grow_with_the_rows(cast, client, flows):
    @action(emits="done", needs_approval=True)
    def pay(step, n: int):
        with step.span("inner"):
            if n == 0:
                raise NotPerformed
        return {"n": n - 1}

    rows = (
        "INIT | task_received | | | G\nG | approve | | | P\nP | done | | pay | G\nG | reject | | | @completed"
    )
    publish(rows)
    client.force_login(add_user("everything", "e@example.com", list(Role)))
    counts = []
    for size in (1, 6):
        for n in range(size):
            publish(rows, name=f"other {size} {n}")
            thread = flows.start("flow", {"n": size}, by=cast.agent)
            while thread.status == "waiting":
                thread.decide("approve")
        batches = [
            f"/batches/{preview_batch(command, Task.objects.all()).pk}/"
            for command in ("retry", "cancel", "compensate")
        ]
        counts.append([])
        for url in (*PAGES, *batches, *(f"/tasks/{thread.thread_id}/{page}" for page in TASK_PAGES)):
            assert client.get(url).status_code == 200  # Once, to fill the caches of versions.
            with CaptureQueriesContext(connection) as queries:
                client.get(url)
            counts[-1].append((url.split("/")[1], url.split("/")[3:], len(queries)))
    assert counts[0] == counts[1]


def test_a_task_with_1000_checkpoints_and_a_megabyte_of_context_opens_without_sending_it_all(operator):
    @action(emits="done", effect="none")
    def count(step, n: int):
        if n == 998:
            raise ValueError("x" * 100_000)
        return {"n": n + 1}

    publish(
        "INIT | task_received | | | W\nW | done | context.n < 2000 | count | W\nW | done | | | @completed",
        "max_steps: 2000",
    )
    big = {"n": 0, "text": "word " * 100_000, "rows": [{"id": n, "name": "y" * 80} for n in range(5000)]}
    assert run(engine.start("flow", big, thread_id="t")).sequence == 1000
    for page in (*(p for p in TASK_PAGES if p != "evidence.json"), "checkpoints/0/", "checkpoints/500/"):
        assert len(operator.get(f"/tasks/t/{page}").content) < 80_000, page
    assert "498,500 more characters" in operator.get("/tasks/t/checkpoints/").text
    assert operator.get("/tasks/t/checkpoints/1000.json").json()["context"] == big | {"n": 998}
