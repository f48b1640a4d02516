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


SECRET = "secret:" + "a" * 32
WITH_SECRETS = {"key": SECRET, "users": [{"name": "ann", "password": SECRET}], "n": 0}


@pytest.mark.parametrize(
    "source",
    [
        "'Bearer ' + context.key",
        "{'headers': [string(context.key)]}",
        "has(context.key) && context.key != null ? context.key : ''",
        "size(context.users) == 1 && context.users[context.n].name == 'ann' && 'password' in context.users[0]",
        "context.users.filter(u, u.name != '').map(u, u.name + ':' + u.password)",
    ],
)
def test_a_secret_can_be_passed_on_and_its_neighbours_read(source):
    assert value(source, **WITH_SECRETS)


@pytest.mark.parametrize(
    "source",
    [
        "context.key.startsWith('RU')",
        "context.key == 'RU1'",
        "context['key'] in ['RU1']",
        "'RU1' in [context.key]",
        "size('' + context.key)",
        "context.key.iban",
        "has(context.key.iban)",
        "{'a': 1}[context.key]",
        "{'a': context.key}.a < 'b'",
        "context.users == []",
        "context.users.exists(u, u.password == 'x')",
        "context.users.map(u, u.password)[0].matches('x')",
        "(context.n == 0 ? context.key : 'a').contains('a')",
    ],
)
def test_any_other_use_of_a_secret_is_an_error(source):
    with pytest.raises(ExpressionError, match="looks into a secret"):
        value(source, **WITH_SECRETS)
