import time

import pytest

from agentflow.machine.expressions import ExpressionError, compile_expression, fill


def value(source, **context):
    return compile_expression(source).value({"context": context})


def test_loops_over_a_map_always_go_in_key_order():
    keys = dict.fromkeys("qwertyuiop", 1)
    assert {tuple(value("context.m.map(k, k)", m=keys)) for _ in range(20)} == {tuple(sorted(keys))}
    assert value("'a.map(x, y)' + r'\\.map(z'") == "a.map(x, y)\\.map(z"


def test_a_plain_path_passes_any_value_through_intact():
    odd = {"z": 10**30, "a": "\ud800"}
    assert repr(value("context.odd", odd=odd)) == repr(odd)


def test_a_lone_surrogate_does_not_break_a_guard():
    assert value("size(context.s) == 2 && size(context) == 1", s="a\ud800") is True


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("context.missing > 1", "missing key 'missing'.*has()"),
        ("context.missing", "missing key 'missing'"),
        ("context.price * 2", "float \\* int"),
        ("context.price.x", "a number has no key 'x'"),
        ("1 / 0", "division by zero"),
        ("b'x'", "JSON cannot hold"),
        ("a and b", "not valid CEL at character 3.*&&"),
    ],
)
def test_errors_say_what_to_do(source, message):
    with pytest.raises(ExpressionError, match=message):
        value(source, price=1.5)


@pytest.mark.parametrize(
    "source", ["1" + "+1" * 50_000, "(" * 30 + "1" + ")" * 30, "l.all(a, l.all(b, l.all(c, true)))"], ids=len
)
def test_an_expression_past_a_limit_is_refused_quickly(source):
    began = time.monotonic()
    with pytest.raises(ExpressionError, match=r"limit|at most"):
        compile_expression(source)
    assert time.monotonic() - began < 2


def test_text_from_the_context_is_never_read_as_a_placeholder():
    assert fill("{{a}} {context.x}", {"context": {"x": "{1 + 1}"}}) == "{a} {1 + 1}"
