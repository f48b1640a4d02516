import pytest

from agentflow.machine.actions.registration import registry
from agentflow.machine.errors import Invalid
from agentflow.machine.events import Event
from agentflow.machine.runtime.calls import Call
from agentflow.machine.runtime.snapshot import Next, Snapshot
from agentflow.machine.runtime.transition import IllegalEvent, transition
from tests.support.tables import program

RETRYING = """
FIRST | done | | work | SECOND
SECOND | done | | work | END
SECOND | timeout | retry_count < 2 | | SECOND
SECOND | timeout | | | FAILED
FAILED | retry | retry_count < max_retries | | @checkpoint
"""
LOST = {"error_type": "WorkerLost"}


class Walk:
    """A task on a table whose first given row's state follows INIT."""

    def __init__(self, rows, settings="", **context):
        first = rows.split()[0]
        self.program = program(
            f"INIT | task_received | | | {first}\n{rows.strip()}\nEND | | | | @completed", settings
        )
        self.history = [Snapshot("INIT", context)]
        self.send("task_received")

    @property
    def now(self):
        return self.history[-1]

    @property
    def call(self):
        return Call(self.program, self.now)

    def send(self, *names, **fields):
        for name in names:
            self.history.append(transition(self.program, self.now, Event(name, **fields), self.history))
        return self.now


def test_rows_are_tried_in_order_and_then_those_of_star():
    rows = """
W | poke | event.data.n == 1 | | A
* | poke | | | C
W | poke | event.data.n < 3 | | B
A | x | | | END
B | x | | | END
C | x | | | END
"""
    assert [Walk(rows).send("poke", data={"n": n}).state for n in (1, 2, 3)] == ["A", "B", "C"]


def test_a_result_is_merged_before_the_guards_are_read():
    rows = "W | done | big | work | END\nW | done | | | W"
    walk = Walk(rows, "guards: {big: context.n > 1}", n=5, kept=1)
    assert (walk.send("done", data={"n": 0}).next, walk.now.runs) == (Next.WORK, {"work": 1})
    assert walk.send("done", data={"n": 2}).next == Next.COMPLETED
    assert (walk.now.context, walk.now.runs) == ({"n": 2, "kept": 1}, {"work": 2})


def test_a_result_that_no_row_accepts_fails_the_task_and_is_not_counted():
    failed = Walk("W | done | false | work | END").send("done")
    assert (failed.state, failed.next, failed.cause, failed.runs) == ("W", Next.RETRY, "no_row", {})


def test_a_rows_own_action_runs_before_the_state_is_left_and_a_retry_reruns_only_it():
    walk = Walk(
        "W | done | | work | X\nX | go | | note | END | set: {n: context.n + 1}, with: {text: event.by}", n=0
    )
    walk.send("done")
    assert (walk.send("go", by="ann").state, walk.call.name()) == ("X", "note")
    assert walk.call.arguments(registry["note"]) == {"text": "ann"}
    assert (walk.send("error").state, walk.now.next) == ("X", Next.RETRY)
    assert (walk.send("retry").next, walk.call.arguments(registry["note"])) == (
        Next.ROW_ACTION,
        {"text": "ann"},
    )
    assert walk.send("action_done", data={"noted": True}).next == Next.COMPLETED
    assert (walk.now.context, walk.now.runs) == ({"n": 1, "noted": True}, {"work": 1, "note": 1})


@pytest.mark.parametrize("ending", ["completed", "failed", "cancelled", "compensate"])
def test_a_row_with_no_event_ends_the_task_after_its_clean_up(ending):
    walk = Walk(f"LAST | | | note | @{ending}")
    assert walk.now.next == Next.ROW_ACTION
    assert walk.send("action_done").next == ending
    with pytest.raises(IllegalEvent):
        walk.send("retry")


def test_a_states_with_sees_the_event_that_entered_it_through_every_retry():
    walk = Walk(
        "X | go | | | W\nW | done | | work | END | with: {n: event.data.n}\nW | error | retry_count < 1 | note | W"
    )
    walk.send("go", data={"n": 7})
    for names in [(), ("error", "action_done"), ("error", "retry")]:
        walk.send(*names)
        assert walk.call.arguments(registry["work"]) == {"n": 7}


def test_a_wait_merges_only_what_it_accepts():
    walk = Walk("W | shipped | | | END", "states: {W: {accepts: [tracking]}}", amount=1)
    assert walk.send("shipped", data={"tracking": "t", "amount": 9}).context == {"amount": 1, "tracking": "t"}


def test_an_answer_goes_where_ask_says():
    walk = Walk("Q | answered | | | END", "states: {Q: {ask: {prompt: Which, into: colour}}}")
    assert walk.now.next == Next.ASK
    assert walk.send("answered", data={"answer": "red"}).context == {"colour": "red"}


@pytest.mark.parametrize("event", ["done", "approve", "retry", "error", "unheard_of", "picky"])
def test_an_event_that_the_state_cannot_take_is_refused(event):
    walk = Walk("X | picky | false | | W\nW | done | | work | END")
    with pytest.raises(IllegalEvent):
        walk.send(event)


def test_a_row_back_to_the_same_state_backs_off_by_doubling():
    walk = Walk("W | done | | work | END\nW | error | | | W", "backoff: 2s")
    assert [walk.send("error").backoff for _ in range(11)] == [2, 4, 8, 16, 32, 64, 128, 256, 512, 600, 600]


def test_a_failure_row_whose_action_was_retried_still_leads_back():
    walk = Walk("W | done | | work | END\nW | error | | note | W")
    assert walk.send("error", "error", "retry", "action_done").next == Next.WORK


def test_an_operators_retry_starts_the_automatic_count_afresh_until_no_retry_row_holds():
    walk = Walk(RETRYING, "max_retries: 2")
    walk.send("done")
    for _ in range(2):
        assert [walk.send("timeout").state for _ in range(3)] == ["SECOND", "SECOND", "FAILED"]
        assert (walk.now.next, walk.send("retry").state, walk.now.backoff) == (Next.RETRY, "SECOND", 0)
    assert walk.send("timeout", "timeout", "timeout").next == Next.FAILED


def test_both_counters_reset_when_a_result_moves_the_task_on():
    walk = Walk(RETRYING)
    walk.send("error", "retry")
    walk.send("timeout", **LOST)
    assert (walk.now.operator_retries, walk.now.automatic_retries) == (1, {"FIRST": 1})
    assert (walk.send("done").operator_retries, walk.now.automatic_retries) == (0, {})


def test_a_result_that_leads_to_a_failed_state_resets_nothing_and_a_retry_undoes_it():
    walk = Walk("J | good | | judge | END\nJ | bad | | | F\nF | retry | retry_count < 1 | | @checkpoint", n=1)
    assert walk.send("bad", data={"n": 2}).cause == "bad"
    assert (walk.send("retry").state, walk.now.context, walk.now.runs) == ("J", {"n": 1}, {})
    assert walk.send("bad").next == Next.FAILED


def test_a_fallback_step_has_its_own_count():
    walk = Walk(
        "A | done | | work | END\nA | error | | | B\nB | done | | work | END\nB | error | retry_count < 1 | | B"
    )
    assert [walk.send("error").next for _ in range(3)] == [Next.WORK, Next.WORK, Next.RETRY]


def test_with_no_row_only_a_lost_worker_is_retried_and_only_up_to_max_retries():
    assert Walk("W | done | | work | END").send("timeout").next == Next.RETRY
    walk = Walk("W | done | | work | END", "max_retries: 2")
    assert [walk.send("timeout", **LOST).next for _ in range(3)] == [Next.WORK, Next.WORK, Next.RETRY]
    assert walk.send("retry", "error", "retry", "error").next == Next.FAILED


def test_checkpoint_means_the_gate_that_rejected_even_after_a_clean_up():
    walk = Walk(
        "G | approve | | | END\nG | reject | | | TIDY\nTIDY | done | | work | F\nF | retry | | | @checkpoint"
    )
    walk.send("reject", by="ann", comment="no")
    assert walk.send("done", data={"tidied": 1}).reason == "Rejected by ann: no"
    assert (walk.send("retry").next, walk.now.context) == (Next.GATE, {})


def test_checkpoint_on_an_ordinary_row_returns_without_rewinding():
    walk = Walk("G | approve | | | END\nG | request_changes | | | FIX\nFIX | done | | work | @checkpoint")
    walk.send("request_changes")
    assert (walk.send("done", data={"draft": 2}).state, walk.now.context) == ("G", {"draft": 2})


def test_a_retry_rewinds_to_the_last_checkpoint_of_the_state_it_names_or_to_a_chosen_one():
    walk = Walk(RETRYING.replace("@checkpoint", "FIRST | set: {again: 'true'}"), n=0)
    walk.send("done", data={"n": 1})
    walk.send("timeout", "timeout", "timeout")
    assert (walk.send("retry").state, walk.now.context, walk.now.runs) == (
        "FIRST",
        {"n": 0, "again": True},
        {},
    )
    walk.send("error")
    with pytest.raises(IllegalEvent, match="Checkpoint 5"):
        walk.send("retry", data={"checkpoint": 5})
    walk.send("retry", data={"checkpoint": 2, "context": {"fixed": 1}})
    assert (walk.now.state, walk.now.context, walk.now.runs) == ("SECOND", {"n": 1, "fixed": 1}, {"work": 1})


def test_the_action_of_a_retry_row_runs_anew_for_each_retry():
    walk = Walk("W | done | | work | END\nW | error | | | F\nF | retry | | note | @checkpoint")
    walk.send("error", "retry", "action_done", "error", "retry", "action_done")
    assert (walk.now.state, walk.now.runs) == ("W", {"note": 2})


def test_a_failed_states_ending_fires_once_retries_are_used_up():
    walk = Walk(
        "W | done | | work | END\nW | error | | | F\nF | retry | retry_count < 1 | | W\nF | | | | @compensate"
    )
    assert [walk.send(name).next for name in ("error", "retry", "error")] == [
        Next.RETRY,
        Next.WORK,
        Next.COMPENSATE,
    ]


@pytest.mark.parametrize("guard", ["context.missing > 1", "1 + 1"])
def test_a_guard_that_raises_or_is_not_boolean_fails_the_task_visibly(guard):
    failed = Walk(f"W | done | {guard} | work | END\nW | done | | | END").send("done")
    assert (failed.next, failed.cause) == (Next.RETRY, "guard_error")
    assert guard in failed.reason


def test_max_steps_ends_a_loop_for_good():
    walk = Walk("W | done | | work | W", "max_steps: 4")
    assert [walk.send("done").next for _ in range(4)] == [Next.WORK] * 3 + [Next.FAILED]
    assert walk.now.cause == "max_steps"


def test_a_tool_comes_from_the_states_list_and_gets_only_its_args():
    rows = "T | tool_result | | @tool | END | with: {name: context.tool, args: context.args}"
    settings = "states: {T: {tools: [work]}}"
    call = Walk(rows, settings, tool="work", args={}, n=3).call
    assert (call.name(), call.arguments(registry["work"])) == ("work", {})
    with pytest.raises(Invalid, match="'pay' is not among the tools"):
        Walk(rows, settings, tool="pay").call.name()
