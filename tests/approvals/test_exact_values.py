"""A value goes through a start, the request page, an edit, an expression and an action unchanged, or is refused."""

import html
import json
import re
from decimal import Decimal

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from agentflow import action
from agentflow.accounts.tokens import issue_token
from agentflow.machine.data.schemas import require_match, require_schema
from agentflow.machine.errors import Invalid
from agentflow.testing.flows import Thread
from tests.support.tables import publish

NUMBERS = st.one_of(
    st.integers(-(10**25), 10**25).map(str),
    st.floats(allow_nan=False, allow_infinity=False).map(repr),
    st.from_regex(r"-?[1-9][0-9]{0,18}\.[0-9]{1,8}", fullmatch=True),
)
TEXTS = st.text(st.characters() | st.sampled_from("\0\r\n \ud800<&"), max_size=80).map(json.dumps)
# As JSON text, since that is all that holds a number's digits.
VALUES = st.recursive(
    NUMBERS | TEXTS | st.sampled_from(["true", "null"]),
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: f"[{','.join(items)}]")
        | st.tuples(TEXTS, inner).map(lambda pair: f"{{{pair[0]}: {pair[1]}}}")
    ),
    max_leaves=4,
)
ROWS = """
INIT | task_received | | | GATE
GATE | approve | | | SEND
SEND | done | | send | @completed | with: {body: "{'kept': [context.kept].map(x, x)[0], 'edited': context.edited[0]}"}
"""


def exactly(text):
    return json.loads(text, parse_float=Decimal)


def test_any_value_arrives_exactly_or_is_refused(flows, cast, client):
    arrived, refusals = [], []

    @action(emits="done")
    def send(step, body):
        arrived.append(body)

    publish(ROWS, "states: {GATE: {approval: {editable: [edited]}}}")
    headers = {"Authorization": f"Bearer {issue_token(cast.agent)}"}
    client.force_login(cast.approver)

    @settings(max_examples=40, deadline=None, derandomize=True, database=None)
    @given(VALUES, VALUES)
    @example("89340712345678901234", "0.1")
    @example("98765432109876.99", "1")
    @example("1", "98765432109876.99")
    def check(kept, edited):
        body = f'{{"workflow": "flow", "input": {{"kept": {kept}, "edited": [0, 0]}}}}'
        answer = client.post("/api/v1/tasks", body, "application/json", headers=headers)
        if answer.status_code == 201:
            request = Thread(flows, answer.json()["thread_id"]).approval
            page = client.get(url := f"/approvals/{request.pk}/").text
            shown = html.unescape(re.search(r"As JSON</summary><pre>(.*?)</pre>", page, re.S)[1])
            assert "Hidden character" in shown or exactly(shown)["kept"] == exactly(kept)
            form = {"decision": "approve", "digest": request.digest, "edit:edited": f"[{edited}]"}
            answer = client.post(url, form)
        if answer.status_code == 422:
            assert "would be rounded" in answer.text
            refusals.append(answer)
        else:
            flows.run()
            assert exactly(json.dumps(arrived.pop())) == {"kept": exactly(kept), "edited": exactly(edited)}

    check()
    assert 2 <= len(refusals) < 35


@pytest.mark.parametrize("amount", ["98765432109876.99", 2**53 + 1])
def test_a_decimal_takes_every_digit_and_a_float_refuses_to_round(amount):
    @action
    def exact(step, amounts: list[Decimal]): ...

    @action
    def rough(step, amounts: list[float]): ...

    assert exact.signature.bind({"amounts": [amount]}) == {"amounts": [Decimal(amount)]}
    with pytest.raises(Invalid, match="would be rounded"):
        rough.signature.bind({"amounts": [amount]})


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"pattern": "^ES[0-9]+$"}, "ES12", "RU12"),
        ({"format": "email"}, "a@example.com", "nobody"),
        ({"format": "date"}, "2026-12-25", "2026-02-30"),
        ({"pattern": "^(a+)+$"}, "aaa", "a" * 10_000 + "!"),
        ({"pattern": "^(?!b)(a+)+$"}, "aaa", "a" * 10_000 + "!"),
        (
            {"patternProperties": {"^(a+)+$": {}}, "additionalProperties": False},
            {"aa": 1},
            {"a" * 10_000 + "!": 1},
        ),
    ],
    ids=range(6),
)
def test_a_schemas_patterns_and_formats_are_enforced(schema, good, bad):
    require_match(schema, good, "edits")
    with pytest.raises(Invalid, match="edits"):
        require_match(schema, bad, "edits")


def test_a_schema_whose_references_multiply_is_refused():
    twice = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(50)}
    with pytest.raises(Invalid, match="parts"):
        require_schema({"$ref": "#/$defs/d0", "$defs": twice | {"d50": {}}})
