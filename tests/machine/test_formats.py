import time

import pytest

from agentflow.machine.data.expressions import evaluate_all
from agentflow.machine.tables.findings import BadTable
from agentflow.machine.tables.formats import load, suffix_for
from agentflow.machine.tables.formats.export import FORMATS
from agentflow.machine.tables.program import Program
from agentflow.machine.tables.table import Table
from tests.support.tables import REPORT

CSV = """State,Event,Guard,Action,Next
INIT,task_received,,,SEND
SEND,sent,,send,DONE
SEND,timeout,retry_count < 3,,SEND
DONE,,,,@completed
"""
YAML = """transitions:
  - {state: INIT, event: task_received, next: SEND}
  - {state: SEND, event: sent, action: send, next: DONE}
  - {state: SEND, event: timeout, guard: retry_count < 3, next: SEND}
  - {state: DONE, event: , next: "@completed"}
"""


def table(text, suffix="csv"):
    return load(text if isinstance(text, bytes) else text.encode(), f"flow.{suffix}").table


def test_yaml_and_csv_give_the_same_table():
    assert table(CSV) == table(YAML, "yaml") == table("\ufeff" + YAML.replace("\n", "\r\n"), "YML")
    assert (table(CSV).name, table(CSV).rows[2].guard, table(CSV).max_retries) == (
        "flow",
        "retry_count < 3",
        5,
    )


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r"),
        CSV.replace(",", ";"),
        CSV.replace(",", "\t"),
        CSV.replace(",", " , "),
        "sep=;\n" + CSV.replace(",", ";"),
        "Our flow, second draft\n\n" + CSV.replace("\nSEND", "\n,,,,\n\nSEND"),
        CSV.replace("State,Event,Guard,Action,Next", "ESTADO,evento,Guarda,Acción,Siguiente"),
        CSV.replace(",,,,", ",-,None,Ninguna,"),
        "\n".join(",".join(reversed(line.split(","))) for line in CSV.splitlines()),
        CSV.replace("\n", ",,\n"),
    ],
    ids=range(11),
)
def test_a_csv_as_people_save_it_reads_like_a_clean_one(saved):
    assert table(saved) == table(CSV)


def test_extra_columns_are_notes_and_with_and_set_are_read():
    text = 'State,Event,Guard,Action,Next,Set,Why\nA,e,,,B,"{n: context.n + 1}",because\n'
    assert (table(text).rows[0].sets, table(text).rows[0].notes) == ({"n": "context.n + 1"}, "because")


def test_yaml_words_are_not_read_as_booleans_or_numbers():
    row = table("transitions: [{state: no, event: on, next: 1.10, set: {a: null, b: 010}}]", "yaml").rows[0]
    assert (row.state, row.event, row.next, row.sets) == ("no", "on", "1.10", {"a": "null", "b": "010"})


def test_durations():
    read = table(YAML + "backoff: 250ms\nstates: {SEND: {deadline: 1d 12h}}", "yaml")
    assert (read.backoff, read.states["SEND"].deadline) == (0.25, 129600)


@pytest.mark.parametrize(
    ("text", "suffix", "message"),
    [
        (YAML.replace('"@completed"', "@completed"), "yaml", "line 5: .*must be in quotes"),
        (YAML.replace("guard:", "gaurd:"), "yaml", "line 4, row 3, Gaurd: .*Did you mean 'guard'"),
        (YAML.replace(", next: DONE", ""), "yaml", "line 3, row 2, Next: This must be given"),
        (
            YAML.replace("retry_count < 3", "!ready "),
            "yaml",
            "line 4, row 3, Guard: YAML reads !ready as a tag",
        ),
        (YAML + "backoff: 1s\nbackoff: 2s", "yaml", "line 7, backoff: .*twice, first on line 6"),
        (YAML + "backoff: soon", "yaml", "line 6, backoff: 'soon' is not a duration"),
        (YAML + "max_retries: many", "yaml", "line 6, max_retries: This must be a valid integer"),
        (YAML + "states: {A: {approval: {qorum: 2}}}", "yaml", "states.A.approval.qorum: .*'quorum'"),
        (YAML + "---\n" + YAML, "yaml", "more than one table"),
        ("", "yaml", "`transitions`"),
        ("transitions: []", "yaml", "The table has no rows"),
        (CSV.replace("Guard", "Gaurd"), "csv", "line 1: There is no column 'Gaurd'. Did you mean 'Guard'"),
        (CSV.replace("Guard", "Only if"), "csv", "No Guard column"),
        (CSV.replace("retry_count < 3", "x in [1,2]"), "csv", "line 4, row 3: .*more cells"),
        (CSV.replace(",DONE", ","), "csv", "line 3, row 2, Next: This must be given"),
        (CSV.partition("\n")[2], "csv", "No State column"),
        (CSV.replace("SEND", "ENVÍO").encode("cp1252"), "csv", "line 2: The file is not UTF-8"),
        (CSV, "docx", "must end in"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 5 else "",
)
def test_a_malformed_file_gets_a_message_that_names_the_place(text, suffix, message):
    with pytest.raises(BadTable, match=message):
        table(text, suffix)


@pytest.mark.parametrize(
    ("text", "suffix"),
    [
        (CSV + "A,b,,,C\n" * 2000, "csv"),
        (CSV + " " * 2**20, "csv"),
        ("a: " + "[" * 100_000, "yaml"),
        ("a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)), "yaml"),
    ],
    ids=["rows", "bytes", "depth", "aliases"],
)
def test_a_file_past_a_limit_is_refused_quickly(text, suffix):
    began = time.monotonic()
    with pytest.raises(BadTable, match=r"limit|more than|maximum nesting"):
        table(text, suffix)
    assert time.monotonic() - began < 2


def test_a_code_fence_copied_with_the_table_is_ignored():
    text = REPORT.read_text()
    assert load(f"```yaml\r\n{text}```\n".encode(), "a.yaml").table == load(text.encode(), "a.yaml").table


def test_a_no_break_space_that_breaks_the_yaml_is_named():
    with pytest.raises(BadTable, match="Line 1 has a no-break space"):
        load(REPORT.read_text().replace(": ", ":\N{NO-BREAK SPACE}", 1).encode(), "a.yaml")


@pytest.mark.parametrize(
    ("heading", "message"), [("Sets", "Did you mean 'Set'"), ("Writes", "Head the column With or Set")]
)
def test_a_column_of_sets_under_another_heading_is_not_taken_for_remarks(heading, message):
    text = f"State,Event,Guard,Action,Next,{heading}\nINIT,task_received,,,@completed,{{total: context.a}}\n"
    with pytest.raises(BadTable, match=message):
        load(text.encode(), "flow.csv")


def sets_of(cell):
    return table(f"State\tEvent\tGuard\tAction\tNext\tSet\nA\te\t\t\tB\t{cell}\n", "tsv").rows[0].sets


@pytest.mark.parametrize(
    ("cell", "values"),
    [
        (
            "{code: '007', day: '2026-12-25', on: \"true\"}",
            {"code": "007", "day": "2026-12-25", "on": "true"},
        ),
        ("subject: 'Refund for ' + context.who", {"subject": "Refund for Ann"}),
        (
            "{a: 'x, y: z', b: [1, 2], 'c d': {'k': true ? 1 : 2},}",
            {"a": "x, y: z", "b": [1, 2], "c d": {"k": 1}},
        ),
        ('"a: 1\nb: true ?\nnull : 2"', {"a": 1, "b": None}),
        ("{a: \"[context.who, 1]\", b: '[]', c: \"'x'\"}", {"a": ["Ann", 1], "b": [], "c": "x"}),
        (
            "{a: ('[]'), b: 'event.created', c: '[urgent]'}",
            {"a": "[]", "b": "event.created", "c": "[urgent]"},
        ),
    ],
    ids=range(6),
)
def test_a_cell_holds_cel_so_quoted_text_is_text(cell, values):
    assert evaluate_all(sets_of(cell), {"context": {"who": "Ann"}}) == values


@pytest.mark.parametrize("form", ["yaml", "json", "csv", "tsv", "xlsx", "markdown"])
def test_every_kind_of_expression_comes_back_from_an_export(form):
    sources = [
        "'007'",
        "7",
        "'[]'",
        "('[]')",
        '"context.a"',
        "'a' + \"b\"",
        "{'a': [1, 2]}",
        "1 // why",
        "null",
    ]
    sets = {f"key {n}:": source for n, source in enumerate(sources)}
    row = {"state": "A", "event": "e", "guard": '"42" == context.code', "next": "B", "set": sets}
    made = Table.from_json({"name": "flow", "transitions": [row]})
    assert table(FORMATS[form].write(Program(made, {})), FORMATS[form].suffix[1:]) == made


@pytest.mark.parametrize("separator", ["\t", ","])
@pytest.mark.parametrize("guard", ['"42" == context.code', '"a" == context.a || context.b == "b"'])
def test_quotes_that_do_not_enclose_a_cell_are_its_own(separator, guard):
    pasted = CSV.replace(",", separator).replace("retry_count < 3", guard)
    assert table(pasted).rows[2].guard == guard


def test_a_no_break_space_is_a_space_outside_quotes():
    typed = CSV.replace("retry_count < 3", "context.a\xa0==\u202f'1\xa0€'")
    assert table(typed).rows[2].guard == "context.a == '1\xa0€'"


def test_pasted_markdown_may_open_with_a_heading_and_a_list():
    assert suffix_for("# Refunds\n\n- owner: finance\n\n| State | Event | Next |\n|---|---|---|\n") == ".md"


@pytest.mark.parametrize(
    ("file", "name"), [("refund flow (1)", "refund flow"), ("envi\u0301o [old]", "envío old")]
)
def test_a_file_name_as_a_browser_saves_it_names_the_table(file, name):
    assert load(CSV.encode(), f"{file}.csv").table.name == name


@pytest.mark.parametrize(
    ("written", "seconds"), [("3 days", 259200), ("1 Hour 30 min", 5400), ("2 días", 172800)]
)
def test_a_duration_may_be_in_words(written, seconds):
    assert (
        table(YAML + f"states: {{SEND: {{deadline: {written}}}}}", "yaml").states["SEND"].deadline == seconds
    )


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("deadline: 3", "3 has no unit"),
        ("approval: {remind_every: 24}", "no unit"),
        ("deadline: 1M", "not a duration"),
    ],
)
def test_a_duration_that_could_mean_two_things_is_refused(setting, message):
    with pytest.raises(BadTable, match=message):
        table(YAML + f"states: {{SEND: {{{setting}}}}}", "yaml")
