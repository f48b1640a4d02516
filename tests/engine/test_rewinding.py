import pytest

from agentflow import action, engine
from agentflow.machine.errors import Conflict, Invalid
from agentflow.records.models import AuditEntry
from approvals.models import ApprovalRequest
from tests.support.shop import Shop

# Checkpoints: 1 is at A, 2 at B, 3 at the gate, 4 at C, and 5 has failed.
ROWS = Shop.ROWS.replace(
    "b | C", "b | G\nG | approve | | | C\nG | reject | | | F\nF | retry | | | @checkpoint"
)


@pytest.fixture
def shop():
    return Shop(ROWS, a={"effect": "none"}, b={"cost": 2}, c={"needs_approval": True})


@pytest.fixture
def thread(flows, shop):
    shop.refuse("c")
    thread = flows.start("flow", {"n": 1}, budget=10)
    thread.decide("approve")
    shop.b = thread.task.effects.get(action="b").pk
    return thread


def foreseen(thread, **how):
    return [
        (step.action or step.state, step.does) for step in engine.preview_retry(thread.thread_id, **how).steps
    ]


def test_by_default_only_the_failed_step_runs_again(thread, shop):
    assert foreseen(thread) == [("c", "run")]
    thread.retry()
    assert (thread.status, shop.log) == ("completed", ["a", "b", "c"])


def test_a_rewind_reruns_reads_keeps_effects_and_asks_again_just_as_its_preview_says(thread, shop):
    entries, preview = AuditEntry.objects.count(), engine.preview_retry(thread.thread_id, checkpoint=1)
    assert [(s.action or s.state, s.does, s.certain) for s in preview.steps] == [
        ("a", "run", True), ("b", "keep", False), ("G", "ask", False), ("c", "run", False),
    ]  # fmt: skip
    assert (preview.state, preview.context, preview.approvals) == ("A", {"n": 1}, ["G"])
    assert preview.effects == [{"id": shop.b, "action": "b", "fate": "keep"}]
    assert (thread.status, AuditEntry.objects.count()) == ("failed", entries)
    thread.retry(checkpoint=1)
    assert (thread.state, shop.log, thread.task.spent) == ("G", ["a", "b", "a"], 2)
    thread.decide("approve")
    assert (thread.status, shop.log) == ("completed", ["a", "b", "a", "c"])


def test_a_redo_gets_a_new_key_and_is_paid_for_again(thread, shop):
    how = {"checkpoint": 2, "effects": {shop.b: "redo"}}
    assert engine.preview_retry(thread.thread_id, **how).effects[0]["fate"] == "redo"
    assert thread.task.effects.get(pk=shop.b).choice == ""
    thread.retry(**how)
    assert (shop.log, len(shop.keys), thread.task.spent) == (["a", "b", "b"], 3, 4)


@pytest.mark.parametrize(("choice", "log"), [("keep", ["a", "b"]), ("redo", ["a", "b", "b"])])
def test_a_correction_that_changes_a_done_effects_arguments_conflicts_until_an_operator_chooses(
    thread, shop, choice, log
):
    how = {"checkpoint": 2, "context": {"n": 2}, "keep_results": True}
    assert foreseen(thread, **how) == [("b", "effect_conflict")]
    thread.retry(**how)
    assert (thread.task.cause, thread.task.reason) == (
        "effect_conflict",
        "b has already run. It would now get different arguments: n 2 instead of 1.",
    )
    thread.retry(effects={str(shop.b): choice})
    assert (thread.state, thread.context["n"], shop.log) == ("G", 2, log)


def test_a_redo_that_was_not_performed_can_be_given_up_for_the_original(thread, shop):
    shop.refuse("b")
    thread.retry(checkpoint=2, effects={shop.b: "redo"})
    thread.retry(effects={shop.b: "keep"})
    assert (thread.state, shop.log) == ("G", ["a", "b"])


def test_a_changed_signature_conflicts(thread):
    def b(step, n: float = 0): ...

    b.__module__ = Shop.__module__
    action(emits="done")(b)
    thread.retry(checkpoint=2)
    assert thread.task.reason == "b has already run. Its parameters have been changed in the code since."


def test_a_correction_after_the_gate_does_not_run_unapproved(thread, shop):
    assert foreseen(thread, context={"n": 2}, keep_results=True) == [("c", "approval_required")]
    assert foreseen(thread, context={"n": 2}, keep_results=True, ask_again=True) == [
        ("G", "ask"),
        ("c", "run"),
    ]
    thread.retry(context={"n": 2}, keep_results=True)
    assert (thread.task.cause, shop.log) == ("approval_required", ["a", "b"])
    thread.retry(checkpoint=3, context={"n": 2}, keep_results=True)
    thread.decide("approve")
    assert thread.task.effects.get(action="c", status="done").arguments == {"n": 2}


def test_a_rewind_never_restores_a_grant(thread, shop):
    thread.retry(checkpoint=3)
    thread.decide("reject")
    thread.retry(checkpoint=4)
    assert (thread.task.cause, shop.log) == ("approval_required", ["a", "b"])
    assert sorted(ApprovalRequest.objects.values_list("status", flat=True)) == ["approved", "rejected"]


def test_preview_and_retry_refuse_alike_and_change_nothing(thread, shop):
    c = thread.task.effects.get(action="c").pk
    for how, refusal, message in [
        ({"checkpoint": 9}, Invalid, "from 0 to 5"),
        ({"checkpoint": 5}, Invalid, "had failed at checkpoint 5"),
        ({"effects": {shop.b: "redo"}}, Invalid, "retry from checkpoint 2"),
        ({"effects": {shop.b: "skip"}}, Invalid, "keep, redo or replace"),
        ({"effects": {"x": "keep"}}, Invalid, "not one of this task's effects"),
        ({"effects": {c: "redo"}}, Conflict, "c is not_performed"),
        ({"context": {"n": "x"}}, Invalid, r"context\.n"),
    ]:
        for command in (thread.retry, lambda **how: engine.preview_retry(thread.thread_id, **how)):
            with pytest.raises(refusal, match=message):
                command(**how)
    assert thread.task.sequence == 5
