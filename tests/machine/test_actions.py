import subprocess
import sys
from typing import Annotated, Optional

import pytest
from pydantic import BaseModel, Field

from agentflow import File, Outcome, action
from agentflow.machine.actions.signature import Signature
from agentflow.machine.data.values import digest
from agentflow.machine.errors import Invalid


def test_writing_actions_does_not_import_django():
    code = "import sys, agentflow; sys.exit('django' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_parameters_are_validated_and_a_bad_one_is_named():
    @action
    def send(step, report: File, to: list[str], schema: int = 3): ...

    bound = send.signature.bind({"report": {"name": "a", "sha256": "b"}, "to": []})
    assert bound == {"report": File("a", "b"), "to": [], "schema": 3}
    with pytest.raises(Invalid, match=r"report: This must be given. to\[1\]: Write this as text"):
        send.signature.bind({"to": ["a", 2]})
    assert send.signature.json_schema()["required"] == ["report", "to"]


def test_the_schema_hash_is_of_our_own_spelling_of_names_and_types():
    def one(step, to: list[str], n: int | None = None): ...
    def respelt(step, *, n: Optional[Annotated[int, Field(gt=0)]] = 1, to: list[str]): ...  # noqa: UP045
    def retyped(step, to: list[int], n: int | None = None): ...

    spelling = {
        "to": [["list", "str"], True],
        "n": [{"any_of": sorted(["int", "NoneType"], key=digest)}, False],
    }
    assert Signature(one).hash == Signature(respelt).hash == digest(spelling) != Signature(retyped).hash


def test_the_schema_hash_sees_inside_models():
    def signature(kind):
        class Line(BaseModel):
            amount: kind

        def pay(step, lines: list[Line]): ...

        return Signature(pay).hash

    assert signature(int) == signature(int) != signature(str)


@pytest.mark.parametrize(
    "options",
    [{"effect": "maybe"}, {"emits": "approve"}, {"timeout": 0}, {"cost": -1}, {"key": lambda order: order}],
)
def test_a_bad_declaration_fails_at_import(options):
    with pytest.raises(ValueError, match="work"):

        @action(**options)
        def work(step): ...


def test_a_database_effect_cannot_be_async():
    with pytest.raises(ValueError, match="cannot be async"):

        @action(effect="database")
        async def work(step): ...


def test_a_check_or_undo_that_does_not_fit_its_action_fails_at_import():
    @action
    def wire(step, amount: int): ...

    with pytest.raises(TypeError, match=r"must take \(step, result, amount\)"):
        wire.undo(lambda step, amount: None)
    with pytest.raises(TypeError, match=r"must take \(step, amount\)"):
        wire.check(lambda step: None)


def test_two_modules_cannot_define_one_name():
    with pytest.raises(ValueError, match="both define an action named send_report"):

        @action
        def send_report(step): ...


def test_an_action_with_several_events_must_say_which():
    @action(emits=["yes", "no"])
    def ask(step): ...

    assert ask.read_result(Outcome("no", {"a": 1}), []) == Outcome("no", {"a": 1})
    for returned in ({}, Outcome("perhaps")):
        with pytest.raises(Invalid, match="ask"):
            ask.read_result(returned, [])
