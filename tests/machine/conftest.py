import pytest

from agentflow import action


@pytest.fixture(autouse=True)
def _actions(_own_actions):
    @action(emits="done", effect="none")
    def work(step, n: int = 0): ...

    @action(emits=["good", "bad"], effect="none")
    def judge(step): ...

    @action(emits="paid", needs_approval=True)
    def pay(step, amount: int): ...

    @action(effect="none")
    def note(step, text: str = ""): ...
