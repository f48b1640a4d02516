"""A table in a Markdown document."""

import re
from itertools import groupby
from typing import Any

from agentflow.machine.tables.findings import BadTable, Finding, Path
from agentflow.machine.tables.formats.grid import heading_count, read_grid, write_grid
from agentflow.machine.tables.table import Table

# A code span keeps its bars, since people write CEL's || in one without escaping it.
_PIECE = re.compile(
    r"\\(?P<escaped>[!-/:-@\[-`{-~])|`(?P<code>[^`]{1,2000})`|(?P<bar>\|)|(?P<br><br ?/?>)|\*\*|(?P<text>.)"
)
_MARKUP = re.compile(r"[\\|`*]|<(?=[^ =])|\](?=\()|&(?=[\w#])")


def is_rule(line: str) -> bool:
    return "|" in line and "-" in line and not line.strip(" \t|:-")


def read_markdown(text: str) -> tuple[Any, dict[Path, int]]:
    blocks = groupby(enumerate(re.split(r"\r\n?|\n", text), 1), key=lambda line: "|" in line[1])
    tables = (
        [(n, line) for n, line in lines if not is_rule(line.strip())]
        for has_bars, lines in blocks
        if has_bars
    )
    found, stray = list[list[tuple[int, str]]](), list[tuple[int, str]]()
    for lines in filter(None, tables):
        headings = _cells(lines[0][1])
        if heading_count(headings) >= 3:
            found.append(lines)
        elif found and lines[0][0] <= found[-1][-1][0] + 3 and len(headings) == len(_cells(found[-1][0][1])):
            found[-1] += lines  # Rows that a blank line has cut off from their headings.
        elif heading_count(headings) == 2:
            stray = stray or lines
    if len(found) > 1:
        message = (
            f"The file holds more than one state table; the first is on line {found[0][0][0]}. Keep one."
        )
        raise BadTable(Finding((), message, line=found[1][0][0]))
    return read_grid((n, _cells(line)) for n, line in (found[0] if found else stray))


def write_markdown(table: Table) -> str:
    headings, *rows = write_grid(table, is_risky=lambda text: False)
    escaped = ([_MARKUP.sub(r"\\\g<0>", cell).replace("\n", "<br>") for cell in row] for row in rows)
    return "".join(f"| {' | '.join(cells)} |\n" for cells in (headings, ["---"] * len(headings), *escaped))


def _cells(line: str) -> list[str]:
    cells: list[list[str]] = [[]]
    for piece in _PIECE.finditer(line.strip().removeprefix("|")):
        if piece["bar"]:
            cells.append([])
        else:
            code = (piece["code"] or "").replace("\\|", "|")
            cells[-1].append(code or piece["escaped"] or piece["text"] or "\n" * bool(piece["br"]))
    return ["".join(cell) for cell in (cells if cells[-1] else cells[:-1])]
