import pytest
from django.db import OperationalError, connection

from agentflow import NotPerformed, action, engine
from agentflow.engine.state.write import Write
from agentflow.examples.models import Report
from agentflow.machine.errors import Conflict, Invalid
from tests.support.inline import Frozen, advance, context, run, states
from tests.support.tables import one_step, publish

RETRY_ROWS = "WORK | error | retry_count < 3 | | WORK\nWORK | timeout | retry_count < 3 | | WORK"


class Bank:
    """`script` holds what goes wrong with each call: (whether it happens anyway, the exception)."""

    def __init__(self, *script, check=True, rows=RETRY_ROWS, **options):
        self.script, self.calls, self.charged, self.check_fails = list(script), [], [], False

        @action(emits="done", **options)
        def charge(step):
            self.calls.append(step.key)
            happens, error = self.script.pop(0) if self.script else (True, None)
            if happens:
                self.charged.append(step.key)
            if error:
                raise error
            return {"via": "call"}

        def find(step):
            if self.check_fails:
                raise ConnectionError("no answer")
            return {"via": "check"} if step.key in self.charged else None

        if check:
            charge.check(find)
        one_step("charge", rows)
        self.task = engine.start("flow", {})


def from_timeout():
    try:
        raise NotPerformed from TimeoutError()
    except NotPerformed as error:
        return error


@pytest.mark.parametrize(
    ("error", "event"), [(NotPerformed("refused"), "error"), (from_timeout(), "timeout")]
)
def test_not_performed_reaches_the_table_at_once_and_the_retry_has_the_same_key(error, event):
    bank = Bank((False, error), check=False)
    task = run(bank.task)
    assert (task.status, task.checkpoints.get(sequence=2).event) == ("completed", event)
    assert bank.calls == [task.effects.get().key] * 2


def test_a_failure_that_the_check_finds_counts_as_success_at_once():
    bank = Bank((True, ConnectionError()))
    assert (run(bank.task).status, context(bank.task), len(bank.calls)) == ("completed", {"via": "check"}, 1)


def test_finding_nothing_counts_only_once_the_provider_has_had_time_to_settle():
    bank = Bank((False, TimeoutError()), settle=30)
    assert run(bank.task).status == "in_doubt"
    advance(25)
    assert (run(bank.task).status, states(bank.task), len(bank.calls)) == ("in_doubt", ["INIT", "WORK"], 1)
    advance(6)
    assert (run(bank.task).status, len(bank.charged)) == ("completed", 1)


def test_a_check_that_raises_is_asked_again():
    bank = Bank((True, ConnectionError()))
    bank.check_fails = True
    for _ in range(3):
        advance(3600)
        assert (run(bank.task).status, len(bank.calls)) == ("in_doubt", 1)
    assert "no answer" in run(bank.task).reason
    bank.check_fails = False
    advance(60)
    assert (run(bank.task).status, len(bank.calls)) == ("completed", 1)


def test_a_check_that_returns_false_is_not_taken_for_a_result():
    @action(emits="done")
    def charge(step):
        raise ConnectionError

    charge.check(lambda step: False)
    one_step("charge")
    task = run(engine.start("flow", {}))
    assert (task.status, "never True or False" in task.reason) == ("in_doubt", True)


def test_with_no_check_the_task_stays_in_doubt_whatever_the_table_says():
    bank = Bank((True, TimeoutError()), check=False)
    run()
    advance(10**6)
    task = run(bank.task)
    assert (task.status, task.effects.get().status, len(bank.calls)) == ("in_doubt", "unknown", 1)


def test_finding_nothing_does_not_count_while_the_worker_may_be_alive():
    bank = Bank(settle=30)
    frozen = Frozen(bank.task)
    for _ in range(3):
        advance(3600)
        assert (run(bank.task).status, bank.calls) == ("in_doubt", [])
    frozen.worker.die()
    advance(29)
    assert run(bank.task).status == "in_doubt"
    advance(60)
    assert (run(bank.task).status, len(bank.calls)) == ("completed", 1)


def test_a_late_success_settles_an_unknown_effect():
    bank = Bank(check=False)
    frozen = Frozen(bank.task)
    advance(16)
    assert run(bank.task).status == "in_doubt"
    frozen.thaw()
    assert (run(bank.task).status, context(bank.task), len(bank.calls)) == ("completed", {"via": "call"}, 1)


def test_a_late_not_performed_lets_the_task_go_on():
    bank = Bank((False, NotPerformed()), check=False)
    frozen = Frozen(bank.task)
    advance(16)
    run()
    frozen.thaw()
    assert (run(bank.task).status, len(bank.charged)) == ("completed", 1)


def test_a_fenced_worker_cannot_move_the_task_or_commit_its_database_writes():
    @action(emits="done", effect="database")
    def write(step):
        Report.objects.create(key=f"{step.attempt}", quarter=1)
        return {"attempt": step.attempt}

    one_step("write")
    task = engine.start("flow", {})
    frozen = Frozen(task)
    advance(16)
    sequence = run(task).sequence
    assert frozen.thaw() is None
    assert (run(task).sequence, context(task), Report.objects.get().key) == (sequence, {"attempt": 2}, "2")


def test_an_idempotent_effect_runs_again_with_its_key_and_stays_unknown_after_a_refusal():
    bank = Bank(
        (True, TimeoutError()),
        (False, NotPerformed()),
        effect="idempotent",
        rows="WORK | timeout | retry_count < 3 | | WORK",
    )
    task = run(bank.task)
    assert (task.status, task.effects.get().status) == ("failed", "unknown")
    assert run(engine.retry(task, reason="again")).status == "completed"
    assert bank.calls == [task.effects.get().key] * 3


def test_past_key_ttl_an_idempotent_effect_is_settled_and_not_repeated():
    bank = Bank((True, TimeoutError()), effect="idempotent", key_ttl=100, rows="")
    task = run(bank.task)
    advance(101)
    assert run(engine.retry(task, reason="again")).status == "completed"
    assert (context(task), len(bank.calls)) == ({"via": "check"}, 1)


def test_a_result_that_cannot_be_stored_does_not_lose_the_effect():
    calls = []

    @action(emits="done")
    def charge(step):
        calls.append(1)
        return {"client": object()}

    one_step("charge")
    task = run(engine.retry(run(engine.start("flow", {})), reason="again"))
    assert (task.cause, task.effects.get().status, calls) == ("bad_result", "done", [1])
    assert "result.client" in task.reason


@pytest.mark.parametrize(("second_price", "cause"), [(1, "error"), (2, "effect_conflict")])
def test_a_done_effect_met_again_is_reused_unless_its_arguments_differ(second_price, cause):
    prices, charges = [1, second_price], []

    @action(emits="done", effect="none")
    def quote(step):
        return {"price": prices.pop(0)}

    @action(emits="done")
    def charge(step, price: int):
        charges.append(price)

    @action(emits="done", effect="none")
    def fail(step):
        raise ValueError

    publish("""
        INIT | task_received | | | Q
        Q | done | | quote | C
        C | done | | charge | X
        X | done | | fail | @completed
        X | error | | | F
        F | retry | | | Q
    """)
    task = run(engine.retry(run(engine.start("flow", {})), reason="again"))
    assert (task.cause, charges) == (cause, [1])


@pytest.mark.parametrize(("happened", "via", "calls"), [(True, "operator", 1), (False, "call", 2)])
def test_an_operator_resolves_what_nobody_else_can(cast, happened, via, calls):
    bank = Bank((happened, TimeoutError()), check=False)
    effect = run(bank.task).effects.get()
    said = {"happened": happened, "reason": "I rang the bank", "by": cast.operator}
    engine.resolve(effect.pk, result={"via": "operator"} if happened else None, **said)
    with pytest.raises(Conflict):
        engine.resolve(effect.pk, **said)
    assert (run(bank.task).status, context(bank.task), len(bank.calls)) == ("completed", {"via": via}, calls)
    assert bank.task.audit.get(actor="operator").details["comment"] == "I rang the bank"


def test_resolving_an_action_with_several_events_must_name_one():
    @action(emits=["done", "declined"])
    def charge(step):
        raise ConnectionError

    one_step("charge", "WORK | declined | | | @cancelled")
    task = run(engine.start("flow", {}))
    with pytest.raises(Invalid, match="done, declined"):
        engine.resolve(task.effect_id, happened=True, reason="r")
    engine.resolve(task.effect_id, happened=True, event="declined", reason="r")
    assert run(task).status == "cancelled"


@pytest.mark.parametrize("retried_first", [False, True])
def test_a_late_success_that_contradicts_a_resolution_is_flagged(retried_first):
    bank = Bank(check=False)
    frozen = Frozen(bank.task)
    advance(16)
    engine.resolve(run(bank.task).effect_id, happened=False, reason="It seemed not to have")
    if retried_first:
        run()
    frozen.thaw()
    effect = run(bank.task).effects.get()
    assert (effect.status, len(bank.calls)) == ("done", 1 + retried_first)
    assert "succeeded after it was settled as not performed" in effect.flag
    assert bank.task.audit.filter(action="contradiction").count() == 1


@pytest.mark.parametrize("committed", [False, True])
def test_losing_the_connection_around_a_steps_write_repeats_nothing_and_leaves_nothing_in_doubt(
    monkeypatch, committed
):
    calls, execute = [], Write.store

    @action(emits="done")
    def call(step, name: str):
        calls.append(name)

    def lose_connection(write):
        monkeypatch.undo()
        if committed:
            execute(write)
        with connection.cursor() as cursor:  # No decision may rest on a span.
            cursor.execute(
                "BEGIN; SET LOCAL session_replication_role = replica; DELETE FROM agentflow_span; COMMIT"
            )
        raise OperationalError("server closed the connection")

    rows = "INIT | task_received | | | A\nA | done | | call | B | with: {name: \"'a'\"}\nB | done | | call | @completed | with: {name: \"'b'\"}"
    publish(rows, "backoff: 0")
    task = engine.start("flow", {})
    frozen = Frozen(task)
    monkeypatch.setattr(Write, "store", lose_connection)
    while frozen.thaw():
        pass
    assert (run(task).status, calls) == ("completed", ["a", "b"])
    assert not task.audit.filter(action__in=["late_action", "contradiction"]).exists()


def test_a_late_check_that_finds_a_later_attempts_work_contradicts_nothing():
    bank = Bank((False, ConnectionError()), settle=30)
    frozen = Frozen(bank.task)
    assert frozen.thaw()[1].purpose == "check"
    advance(100)
    assert run(bank.task).status == "in_doubt"
    advance(100)
    assert (run(bank.task).status, len(bank.charged)) == ("completed", 1)
    frozen.thaw()
    assert bank.task.effects.get().flag == ""


def test_without_settle_an_empty_check_rules_nothing_out_and_a_slow_provider_is_found():
    bank = Bank((False, TimeoutError()))
    for _ in range(3):
        assert (run(bank.task).status, len(bank.calls)) == ("in_doubt", 1)
        advance(86400)
    assert "only a person can rule it out" in run(bank.task).reason
    bank.charged.append(bank.calls[0])
    advance(80)
    assert (run(bank.task).status, context(bank.task), len(bank.calls)) == ("completed", {"via": "check"}, 1)
