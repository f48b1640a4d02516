"""A retry with a correction, and undoing an effect in order to do it again."""

import pytest

from agentflow import NotPerformed, engine
from agentflow.console.filters import TaskFilter
from agentflow.examples.models import Account, Product
from agentflow.machine.errors import Conflict, Invalid
from agentflow.records.models import Task
from agentflow.records.verify import verify
from tests.support.shop import Shop
from tests.support.tables import ORDER, publish_report

INPUT = {"order_id": "7", "sku": "lamp", "quantity": 2, "account": "office", "email": "a@example.com"}


@pytest.fixture
def order(flows):
    """For two lamps. It has failed in NOTIFYING."""
    flows.publish(ORDER)
    Product.objects.create(sku="lamp", in_stock=10, cents=100)
    Account.objects.create(name="office", cents=900)
    flows.stub("open_ticket", {"ticket": 1})
    flows.stub("email_customer", NotPerformed("down"), {})
    thread = flows.start("order", INPUT)
    thread.send("shipped")
    yield thread
    assert verify().problems == []


def effect_of(thread, action):
    return thread.task.effects.get(action=action).pk


def books():
    return Product.objects.get().in_stock, Account.objects.get().cents


def test_what_depends_on_a_redone_step_is_uncertain_and_needs_a_choice(order):
    how = {
        "checkpoint": 1,
        "context": {"quantity": 3},
        "effects": {effect_of(order, "take_inventory"): "redo"},
    }
    preview = engine.preview_retry(order.thread_id, **how)
    assert [each["fate"] for each in preview.effects] == ["redo", "uncertain", "keep"]
    with pytest.raises(Conflict, match="debit_budget has already run, and takes cents from take_inventory"):
        order.retry(**how)
    assert (books(), order.status) == ((8, 700), "failed")


def test_replacing_undoes_each_effect_just_before_it_runs_again(order):
    order.retry(
        context={"quantity": 3},
        effects={effect_of(order, name): "replace" for name in ("take_inventory", "debit_budget")},
    )
    assert (books(), order.status) == ((7, 600), "completed")
    order.compensate()
    assert (books(), order.status) == ((10, 900), "compensated")


def test_a_correction_that_only_later_steps_read_goes_back_no_further(order):
    assert engine.preview_retry(order.thread_id, context={"email": "b@example.com"}).state == "NOTIFYING"
    with pytest.raises(Invalid, match=r"no value called emial\. Did you mean 'email'"):
        order.retry(context={"emial": "b@example.com"})


@pytest.mark.parametrize("given", [{"quarter": 1}, {}])
@pytest.mark.parametrize("checkpoint", [None, 2])
def test_a_correction_goes_back_before_the_steps_that_read_the_old_value(flows, given, checkpoint):
    publish_report()
    flows.stub("send_report", NotPerformed("down"))
    third = flows.start("report", {"recipients": ["a@example.com"], "quarter": 3})
    thread = flows.start("report", {"recipients": ["a@example.com"]} | given)
    thread.decide("approve")
    how = {"checkpoint": checkpoint, "context": {"quarter": 3}}
    with pytest.raises(Conflict, match=r"generate_report has already run.*Or keep the results"):
        thread.retry(**how)
    how["effects"] = {thread.task.effects.get(action="generate_report").pk: "replace"}
    kept = engine.preview_retry(thread.thread_id, **how | {"checkpoint": 2, "keep_results": True})
    assert kept.state == "REPORT_GENERATING"
    thread.retry(**how)
    assert (thread.state, thread.context["regions"]) == ("APPROVAL_PENDING", third.context["regions"])


def failed_at_c(flows, **options):
    shop = Shop(**options)
    shop.refuse("c")
    thread = flows.start("flow", {})
    return shop, thread, {"checkpoint": 2, "effects": {thread.task.effects.get(action="b").pk: "replace"}}


@pytest.mark.parametrize("kind", ["external", "idempotent", "database"])
def test_an_undo_that_did_nothing_leaves_the_first_effect_standing(flows, kind):
    shop, thread, how = failed_at_c(flows, b={"effect": kind})
    shop.refuse("undo b")
    thread.retry(**how)
    assert (thread.status, shop.log) == ("failed", ["a", "b"])
    thread.retry(**how)
    assert (thread.status, shop.log) == ("completed", ["a", "b", "undo b", "b", "c"])


@pytest.mark.parametrize(("happened", "log"), [(True, ["b", "c"]), (False, [])])
def test_an_unknown_undo_is_settled_before_anything_runs_again(flows, happened, log):
    shop, thread, how = failed_at_c(flows)
    shop.trouble["undo b"] = [TimeoutError()]
    thread.retry(**how)
    assert (thread.status, shop.log) == ("in_doubt", ["a", "b", "undo b"])
    thread.resolve(happened=happened)
    assert shop.log[3:] == log


def test_a_cancel_waits_for_an_unknown_undo_and_no_retry_goes_past_it(flows):
    shop, thread, how = failed_at_c(flows, b={"effect": "idempotent"})
    shop.trouble["undo b"] = [TimeoutError()]
    thread.retry(**how)
    with pytest.raises(Conflict, match="began to undo"):
        thread.retry(checkpoint=3)
    thread.cancel()
    assert thread.status == "in_doubt"
    thread.resolve(happened=True)
    assert (thread.status, thread.task.effects.get(action="b", undoes=None).status) == ("cancelled", "undone")


def test_no_retry_relies_on_an_effect_that_was_undone_and_not_done_again(flows):
    shop, thread, how = failed_at_c(flows)
    shop.refuse("b")
    thread.retry(**how)
    with pytest.raises(Conflict, match="relies on b"):
        thread.retry(checkpoint=3)
    thread.retry()
    assert (thread.status, shop.log) == ("completed", ["a", "b", "undo b", "b", "c"])


def test_the_last_retry_is_announced_and_standing_effects_then_need_a_person(flows):
    shop = Shop(settings="max_retries: 2")
    shop.refuse("c", 3)
    thread, announced = flows.start("flow", {}), []
    while thread.task.recoverable:
        announced.append(engine.preview_retry(thread.thread_id).is_last)
        thread.retry()
    needing = TaskFilter(view="attention").apply(Task.objects.all())
    assert (announced, needing.count()) == ([False, True], 1)
    thread.compensate()
    assert (thread.status, needing.count()) == ("compensated", 0)


@pytest.mark.parametrize("previewed", [0, 200])
def test_a_batch_refuses_a_retry_that_is_sure_to_fail(flows, monkeypatch, previewed):
    monkeypatch.setattr("agentflow.engine.commands.batch.MOST_PREVIEWED", previewed)
    Shop(b={"cost": 2})
    thread = flows.start("flow", {}, budget=1)
    sequence, batch = thread.task.sequence, engine.preview_batch("retry", Task.objects.all())
    assert batch.items.get().status == ("refused" if previewed else "ready")
    engine.start_batch(batch.pk, reason="r")
    flows.run()
    assert ("b costs 2, and 1 is left" in batch.items.get().message, thread.task.sequence) == (True, sequence)
