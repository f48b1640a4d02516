from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from django.db import connection, transaction

from agentflow import action, engine
from agentflow.machine.errors import Conflict, Invalid
from agentflow.machine.tables import formats
from agentflow.machine.tables.findings import BadTable
from agentflow.records.models import AuditEntry, Checkpoint, Task, Workflow
from tests.support.inline import context, run
from tests.support.tables import one_step, publish, publish_report

INPUT = {"recipients": ["a@example.com"]}


@pytest.mark.parametrize(
    ("workflow", "given", "options", "message"),
    [
        ("reprot", INPUT, {}, "no workflow 'reprot'. Did you mean 'report'"),
        ("report", [1], {}, "input must be an object, not a list"),
        ("report", {"recipients": "a@example.com"}, {}, r"input\.recipients: This must be a list"),
        (
            "report",
            {"recipients": ["a@example.com\nBcc: b@example.com"]},
            {},
            r"input\.recipients\[0\]: .* not an email",
        ),
        ("report", INPUT | {"quarter": "two"}, {}, r"input\.quarter: Write a whole number"),
        (
            "report",
            {"recipents": []},
            {},
            r"input\.recipients is missing, and send_report needs it.*'recipents'",
        ),
        ("report", INPUT | {"x": object()}, {}, r"input\.x is a"),
        ("report", INPUT, {"thread_id": "a/b"}, "thread_id must be"),
        ("report", INPUT, {"budget": "lots"}, "budget must be"),
        ("report", INPUT, {"budget": float("nan")}, "budget must be"),
    ],
)
def test_a_bad_start_names_the_place_and_stores_nothing(workflow, given, options, message):
    publish_report()
    with pytest.raises(Invalid, match=message):
        engine.start(workflow, given, **options)
    assert (Task.objects.count(), Checkpoint.objects.count(), AuditEntry.objects.count()) == (0, 0, 1)


def test_input_that_an_earlier_step_may_replace_is_not_judged_at_the_door():
    @action(emits="done", effect="none")
    def parse(step, amount: str) -> dict:
        return {"amount": len(amount)}

    @action(effect="none")
    def use(step, amount: int): ...

    publish("INIT | task_received | | | A\nA | done | | parse | B\nB | | | use | @completed")
    assert run(engine.start("flow", {"amount": "twelve"})).status == "completed"


def test_the_same_start_again_gives_the_same_task_and_another_is_refused(cast):
    publish_report()
    first = engine.start("report", INPUT, thread_id="t", by=cast.agent)
    assert engine.start("report", INPUT, thread_id="t", by=cast.agent) == first
    for given, by in [(INPUT | {"quarter": 1}, cast.agent), (INPUT, cast.other_agent)]:
        with pytest.raises(Conflict):
            engine.start("report", given, thread_id="t", by=by)


def test_racing_starts_make_one_task():
    def start(_):
        with closing(connection):
            return engine.start("report", INPUT, thread_id="t").pk

    publish_report()
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(start, range(8))) == {Task.objects.get().pk}
    assert Checkpoint.objects.count() == 2


def test_start_joins_the_callers_transaction():
    publish_report()
    with transaction.atomic():
        engine.start("report", INPUT)
        transaction.set_rollback(True)
    assert not Task.objects.exists()


def test_a_task_keeps_the_version_it_started_on():
    rows = "INIT | task_received | | | W\nW | done | | idle | END | set: {v: '%d'}\nEND | | | | @completed"

    @action(emits="done", effect="none")
    def idle(step): ...

    publish(rows % 1)
    old = engine.start("flow", {})
    assert (publish(rows % 2).number, publish(rows % 2).number) == (2, 2)
    new = run(engine.start("flow", {}))
    assert (context(old), context(new)) == ({"v": 1}, {"v": 2})


def test_a_table_with_errors_stores_nothing():
    with pytest.raises(BadTable, match="line 3, row 2, Action"):
        one_step("no_such_action")
    assert (Workflow.objects.count(), AuditEntry.objects.count()) == (0, 0)


def test_publishing_rows_alone_keeps_the_gates_policy():
    publish(
        "INIT | task_received | | | G\nG | approve | | | @completed", "states: {G: {approval: {quorum: 2}}}"
    )
    rows = b"State,Event,Next\nINIT,task_received,G\nG,approve,@completed\nG,reject,@failed\n"
    engine.publish(formats.load(rows, "flow.csv"))
    program = engine.start("flow", {}).program
    assert (len(program.table.rows), program.policy("G").quorum) == (3, 2)
