import time

import pytest

from agentflow.machine.findings import BadTable
from agentflow.machine.formats import load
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
