"""Delimited text, split at whichever separator shows the table's headings."""

import csv
import io
from collections.abc import Iterator
from itertools import islice
from typing import Any

from agentflow.machine.findings import BadTable, Finding, Path
from agentflow.machine.formats.grid import Line, heading_count, read_grid

# How far down the headings may be, under a title and remarks.
MAX_LINES_ABOVE = 50


def read_csv(text: str) -> tuple[Any, dict[Path, int]]:
    def headings_found(delimiter: str) -> int:
        lines = islice(text.splitlines(), MAX_LINES_ABOVE)
        return max((heading_count(line.replace('"', "").split(delimiter)) for line in lines), default=0)

    return read_grid(_lines(text, max(",;\t|", key=headings_found)))


def _lines(text: str, delimiter: str) -> Iterator[Line]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    start = 1
    try:
        for cells in reader:
            yield start, cells
            start = reader.line_num + 1
    except csv.Error as error:
        raise BadTable(Finding((), f"This line cannot be read as CSV: {error}.", line=start)) from None
