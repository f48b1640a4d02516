"""Delimited text, split at whichever separator shows the table's headings."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import Any

from agentflow.machine.tables.findings import Path
from agentflow.machine.tables.formats.grid import Line, heading_count, read_grid

# How far down the headings may be, under a title and remarks.
MAX_LINES_ABOVE = 50


def read_csv(text: str) -> tuple[Any, dict[Path, int]]:
    def headings_found(delimiter: str) -> int:
        lines = islice(text.splitlines(), MAX_LINES_ABOVE)
        return max((heading_count(line.replace('"', "").split(delimiter)) for line in lines), default=0)

    return read_grid(_lines(text, max(",;\t|", key=headings_found)))


def _lines(text: str, delimiter: str) -> Iterator[Line]:
    """Quotes are the format's only if they enclose the whole cell.

    A spreadsheet copies `"42" == context.code` as it stands, and Python's `csv` would drop those quotes.
    """
    parting = re.escape(delimiter)
    cell = re.compile(rf'(?: *+"((?:[^"]|"")*+)" *+|([^{parting}\r\n]*+))({parting}|\r\n?|\n|\Z)')
    cells, start, number = list[str](), 1, 1
    for found in cell.finditer(text):
        cells.append(found[2] if found[1] is None else found[1].replace('""', '"'))
        number += len(re.findall(r"\r\n?|\n", found[0]))
        if found[3] != delimiter:
            yield start, cells
            cells, start = [], number
