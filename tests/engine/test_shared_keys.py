import pytest

from agentflow import engine
from agentflow.machine.errors import Invalid
from tests.support.processes import reaches
from tests.support.shop import Shop
from tests.support.tables import publish

KEYED = {"key": lambda n: n // 10}


def test_a_second_thread_reuses_the_effect_and_cannot_undo_or_redo_it(flows):
    shop = Shop(a=KEYED)
    owner = flows.start("flow", {"n": 1})
    shop.refuse("c")
    other = flows.start("flow", {"n": 1})
    assert (other.context["a"], shop.log.count("a")) == (owner.context["a"], 1)
    with pytest.raises(Invalid, match="only its owner"):
        other.retry(checkpoint=1, effects={owner.task.effects.get(action="a").pk: "redo"})
    other.compensate()
    assert (other.status, "undo a" in shop.log) == ("compensated", False)


def test_other_arguments_conflict_and_another_key_runs(flows):
    shop = Shop(a=KEYED)
    flows.start("flow", {"n": 1}, thread_id="first")
    assert (
        flows.start("flow", {"n": 2}).task.reason
        == "a has already run in first. It would now get different arguments: n."
    )
    assert (flows.start("flow", {"n": 11}).status, shop.log.count("a")) == ("completed", 2)


@pytest.mark.parametrize("happened", [True, False])
def test_others_wait_while_it_is_unsettled(flows, happened):
    shop = Shop(without=["a.check"], a=KEYED)
    shop.trouble["a"] = [TimeoutError() if happened else ConnectionError()]
    owner, other = flows.start("flow", thread_id="first"), flows.start("flow")
    flows.advance(5)
    assert (other.status, other.task.reason) == ("queued", "Waiting for first to settle the same a.")
    owner.resolve(happened=happened)
    flows.advance(5)
    if not happened:
        owner.retry()
    assert (owner.status, other.status, shop.log.count("a")) == ("completed", "completed", 1)


def test_once_undone_it_runs_again_and_not_before(flows):
    shop = Shop(a=KEYED)
    shop.refuse("undo b")
    flows.start("flow").compensate()
    other = flows.start("flow")
    assert other.status == "queued"
    flows.advance(5)
    assert (other.status, [entry for entry in shop.log if entry.endswith("a")]) == (
        "completed",
        ["a", "undo a", "a"],
    )


def test_the_owner_may_redo_it_and_others_then_get_the_new_result(flows):
    shop = Shop(a=KEYED)
    shop.refuse("b")
    owner = flows.start("flow")
    owner.retry(checkpoint=1, effects={owner.task.effects.get(action="a").pk: "redo"})
    assert (flows.start("flow").context["a"], shop.log.count("a")) == (2, 2)


def test_threads_racing_on_real_workers_run_it_once(worker, provider, provider_actions):
    publish("INIT | task_received | | | A\nA | done | | look | B\nB | done | | charge_once | @completed")
    tasks = [engine.start("flow", {"url": provider.url, "order": n % 3}) for n in range(30)]
    worker(), worker()
    assert all(reaches(task, "completed") for task in tasks)
    assert len(provider.requests) == 3
