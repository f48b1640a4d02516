import pytest

from agentflow.machine.data.expressions import ExpressionError, compile_expression, fill


def value(source, **context):
    return compile_expression(source).value({"context": context})


def test_loops_over_a_map_always_go_in_key_order():
    keys = dict.fromkeys("qwertyuiop", 1)
    assert {tuple(value("context.m.map(k, k)", m=keys)) for _ in range(20)} == {tuple(sorted(keys))}
    assert value("'a.map(x, y)' + r'\\.map(z'") == "a.map(x, y)\\.map(z"


def test_a_plain_path_passes_any_value_through_intact():
    odd = {"z": 10**30, "a": "\ud800"}
    assert repr(value("context.odd", odd=odd)) == repr(odd)


@pytest.mark.parametrize(
    ("source", "wanted"),
    [
        ("size('ñandú')", 5),
        ("timestamp('2026-12-25T23:30:00+02:00').getHours()", 21),
        ("timestamp('2026-07-01T12:00:00Z').getHours('Europe/Madrid')", 14),
        ("int(timestamp('1970-01-02T00:00:00Z'))", 86400),
        ("timestamp('2026-12-25T23:30:00+02:00') + duration('1h0.5s')", "2026-12-25T22:30:00.5Z"),
        ("string(true) + string(1.50) + string(context.sim)", "true1.589340712345678901234"),
        ("{'sim': [context.sim]}", {"sim": [89340712345678901234]}),
        ("context.sim == 89340712345678901234.0 || context.sim < 1", False),
        ("[-7 / 2, -7 % 2, 2 + 3 * 4 - 1]", [-3, -1, 13]),
        ("true || false && false", True),
        ("context.missing || true", True),
        ("[1 == true, 1 == 1.0, true in [1], true in {1: 2}]", [False, True, False, False]),
        ("[1, 2, 3].map(x, x > 1, x * 2) + [1].filter(x, [2].exists_one(x, x == 2))", [4, 6, 1]),
        ("'a\\x00b' + r'\\n'", "a\0b\\n"),
        ("type(context.sim) == int && 'aaab'.matches('^(a+)+b$')", True),
    ],
)
def test_it_does_what_the_specification_says(source, wanted):
    assert repr(value(source, sim=89340712345678901234)) == repr(wanted)


def test_a_loop_over_a_long_list_is_within_the_limit():
    assert value("size(context.xs.map(a, a + 1))", xs=list(range(100_000))) == 100_000


@pytest.mark.parametrize(
    "source",
    [
        "context.xs.all(a, context.xs.all(b, true)) || true",
        "context.xs.map(a, context.xs + context.xs)",
        "context.xs.all(a, context.xs == context.xs)",
        "context.xs.all(a, !context.text.matches('(a|b){900}c'))",
        "context.xs.map(a, context.text)",
    ],
)
def test_work_or_a_result_that_multiplies_is_cut_off(source):
    with pytest.raises(ExpressionError, match="the limit"):
        value(source, xs=[0] * 5000, text="a" * 100_000)


def test_a_lone_surrogate_does_not_break_a_guard():
    assert value("size(context.s) == 2 && size(context) == 1", s="a\ud800") is True


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("context.missing > 1", "missing key 'missing'.*has()"),
        ("context.missing", "missing key 'missing'"),
        ("context.price * 2", "double and int. Convert one"),
        ("context.price.x", "a number has no key 'x'"),
        ("1 / 0", "division by zero"),
        ("b'x'", "JSON cannot hold"),
        ("a\u200b > 1", "U\\+200B \\(zero width space"),
        ("“a”", "left double quotation mark"),
        ("context.price + 9223372036854775808", "does not fit 64 bits"),
        ("9223372036854775807 + 1", "too large"),
        ("a and b", "not valid CEL at character 3.*&&"),
    ],
)
def test_errors_say_what_to_do(source, message):
    with pytest.raises(ExpressionError, match=message):
        value(source, price=1.5)


@pytest.mark.parametrize(
    "source", ["1" + "+1" * 50_000, "(" * 40 + "1" + ")" * 40, "a" + ".b" * 200], ids=len
)
def test_an_expression_past_a_limit_is_refused(source):
    with pytest.raises(ExpressionError, match=r"limit|at most"):
        compile_expression(source)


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
