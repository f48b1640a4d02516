import json
from datetime import UTC, date, datetime
from decimal import Decimal
from uuid import UUID

import pytest

from agentflow import File
from agentflow.machine.data.values import MAX_BYTES, digest, dumps, plain
from agentflow.machine.errors import Invalid, TooLarge


def test_dates_decimals_uuids_and_files_become_json():
    given = [
        date(2026, 1, 2),
        datetime(2026, 1, 2, 3, tzinfo=UTC),
        Decimal("1.10"),
        UUID(int=1),
        File("a", "b"),
    ]
    assert plain(given, "x") == [
        "2026-01-02",
        "2026-01-02T03:00:00+00:00",
        "1.10",
        "00000000-0000-0000-0000-000000000001",
        {"name": "a", "sha256": "b", "size": 0, "content_type": "application/octet-stream"},
    ]


def test_nan_in_a_result_becomes_null_with_a_note_and_in_an_input_is_refused():
    notes = []
    assert plain({"a": [float("nan")]}, "result", notes) == {"a": [None]}
    assert notes == ["result.a[0] was nan and is stored as null."]
    with pytest.raises(Invalid, match=r"input\.a\[0\] is nan"):
        plain({"a": [float("nan")]}, "input")


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"a": {1, 2}}, r"x\.a is a set"),
        ({1: 0, "1": 0}, "two keys"),
        ({(1,): 0}, "keys must be text"),
        (10**5000, "digits"),
    ],
    ids=["set", "colliding keys", "tuple key", "huge number"],
)
def test_what_json_cannot_hold_is_refused_by_place(value, message):
    with pytest.raises(Invalid, match=message):
        plain(value, "x")


def test_limits_on_size_and_depth():
    loop = []
    loop.append(loop)
    for value in ("x" * MAX_BYTES, loop):
        with pytest.raises(TooLarge):
            plain(value, "input")


def test_any_string_and_number_survives():
    value = ["a\0b", "\ud800", "é😀", 10**30, 0.1, -0.0, 1e300]
    assert repr(json.loads(dumps(plain(value, "x")))) == repr(value)


def test_a_digest_ignores_key_order_but_not_types():
    assert digest({"a": 1, "b": 2}) == digest({"b": 2, "a": 1})
    assert len({digest(1), digest(1.0), digest(True), digest("1")}) == 4
