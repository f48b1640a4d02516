"""A table in an Excel workbook."""

import io
import re
import warnings
import zipfile
from itertools import islice
from typing import Any

from agentflow.machine.tables.findings import BadTable, Finding, Path
from agentflow.machine.tables.formats.csv_rows import MAX_LINES_ABOVE
from agentflow.machine.tables.formats.grid import has_headings, heading_count, read_grid, write_grid
from agentflow.machine.tables.table import MAX_ROWS, Table

# A megabyte of zip can hold a gigabyte of XML.
MAX_UNPACKED_BYTES = 8 * 1024 * 1024
MAX_LINES, MAX_COLUMNS, MAX_SHEETS = 3 * MAX_ROWS, 30, 50

Grid = list[list[str]]


def read_workbook(content: bytes) -> tuple[Any, dict[Path, int]]:
    try:
        with warnings.catch_warnings(action="ignore"), zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise BadTable(Finding((), "Unpacked, the workbook is larger than the limit of 8 MB."))
            grid = _grid(content, archive)
    except BadTable:
        raise
    except Exception as error:  # A damaged file makes openpyxl raise nearly anything.
        message = f"This is not a workbook that can be read ({type(error).__name__}). Save it again as .xlsx."
        raise BadTable(Finding((), message)) from None
    return read_grid(enumerate(grid, 1))


def write_workbook(table: Table) -> bytes:
    import openpyxl  # Slow to import, and seldom needed.

    book, saved = openpyxl.Workbook(), io.BytesIO()
    sheet = book.worksheets[0]
    for row in write_grid(table, is_risky=lambda text: False):
        sheet.append(row)
    for letter, column in zip("ABCDEFGH", sheet.columns, strict=False):
        sheet.column_dimensions[letter].width = min(max(len(str(cell.value)) for cell in column) + 3, 60)
        for cell in column:
            cell.data_type, cell.number_format = "s", "@"  # Text, whatever it starts with.
    sheet.freeze_panes = "A2"
    book.save(saved)
    return saved.getvalue()


def _grid(content: bytes, archive: zipfile.ZipFile) -> Grid:
    import openpyxl

    values, formulas = (
        openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=cached)
        for cached in (True, False)
    )
    tops = {sheet.title: _read(sheet, MAX_LINES_ABOVE) for sheet in values.worksheets[:MAX_SHEETS]}
    named = [title for title, top in tops.items() if any(map(has_headings, top))]
    if len(named) > 1:
        raise BadTable(
            Finding((), f"The sheets {named[0]!r} and {named[1]!r} both hold a state table. Keep one.")
        )
    title = (
        named[0] if named else max(tops, key=lambda title: max(map(heading_count, tops[title]), default=0))
    )
    sheet: Any = values[title]
    grid, xml = _read(sheet, MAX_LINES + 1), archive.read(sheet._worksheet_path).decode()
    if any(int(number) > MAX_LINES for number in re.findall(r'<(?:\w+:)?c r="[A-Z]+(\d+)"[^>]*[^/]>', xml)):
        raise BadTable(
            Finding((), f"The sheet goes on past line {MAX_LINES:,}, and the limit is {MAX_ROWS:,} rows.")
        )
    if re.search(r"<(\w+:)?f[ >]", xml):
        _require_results(grid, _read(formulas[title], MAX_LINES), xml)
    for cells in islice(re.finditer(r'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"', xml), MAX_LINES):
        _fill_down(grid, cells[1])
    return grid


def _read(sheet: Any, lines: int) -> Grid:
    sheet.reset_dimensions()  # Some programs write wrong ones.
    rows = islice(sheet.iter_rows(max_col=MAX_COLUMNS, values_only=True), lines)
    return [
        ["" if v is None else str(v).lower() if isinstance(v, bool) else str(v) for v in row] for row in rows
    ]


def _require_results(grid: Grid, written: Grid, xml: str) -> None:
    """A formula that was never worked out would read as an empty cell."""
    for number, (results, cells) in enumerate(zip(grid, written, strict=False), 1):
        for result, cell in zip(results, cells, strict=False):
            if cell.startswith("=") and (result.startswith("#") or not (result or 't="str"' in xml)):
                raise BadTable(
                    Finding((), f"The formula {cell[:60]} has no result. Put text in its place.", line=number)
                )


def _fill_down(grid: Grid, merged: str) -> None:
    """A state that is merged over its rows belongs to each of them."""
    from openpyxl.utils import range_boundaries

    column, top, _, bottom = (bound or 1 for bound in range_boundaries(merged))
    if column <= MAX_COLUMNS and top <= len(grid) and not has_headings(grid[top - 1]):
        for row in grid[top:bottom]:
            if row:
                row[column - 1] = grid[top - 1][column - 1]
