"""Whatever an action raises or returns is its own failure, after one run."""

from collections import UserDict

import pytest

from agentflow import NotPerformed, action
from tests.support.tables import one_step


class Unspeakable(Exception):
    def __str__(self):
        raise SystemExit


class Unlistable(UserDict):
    def items(self):
        raise KeyboardInterrupt


def circular():
    made = {}
    made["self"] = made
    return made


ODD = [
    KeyboardInterrupt(),
    GeneratorExit(),
    SystemExit(3),
    BaseExceptionGroup("several", [SystemExit(), ValueError()]),
    type("Long" * 100, (BaseException,), {})("\0\ud800"),
    Unspeakable(),
    NotPerformed("later", retry_after="soon"),
    NotPerformed("later", retry_after=float("nan")),
    Unlistable(a=1),
    circular(),
    {"n": 10**5000},
    (n for n in ()),
]


@pytest.mark.parametrize("kind", ["none", "database", "external", "async"])
def test_it_fails_or_is_in_doubt_and_no_worker_is_lost(flows, kind):
    runs = []

    def misbehave(step, n: int):
        runs.append(n)
        with step.span("inner") as attributes:
            attributes["odd"] = ODD[n]
            if isinstance(ODD[n], BaseException):
                raise ODD[n]
        return ODD[n]

    async def later(step, n: int):
        return misbehave(step, n)

    function = later if kind == "async" else misbehave
    one_step(action(emits="done", effect=kind.replace("async", "none"))(function).name)
    tasks = [flows.start("flow", {"n": n}).task for n in range(len(ODD))]
    flows.advance("10m")
    assert runs == list(range(len(ODD)))
    assert {task.cause for task in tasks} <= {"error", "in_doubt", "bad_result"}


def test_a_generator_has_not_run_and_is_not_recorded_as_done(flows):
    @action(emits="done")
    def pay(step):
        yield

    one_step("pay")
    assert flows.start("flow").effects == [("pay", "not_performed")]
