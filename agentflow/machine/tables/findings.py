"""What is wrong with a table, and where."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from agentflow.machine.errors import Invalid

# A place in a table document, such as ("transitions", 3, "next").
Path = tuple[str | int, ...]


@dataclass(frozen=True)
class Finding:
    path: Path
    message: str
    is_error: bool = True
    line: int | None = None

    def __str__(self) -> str:
        return f"{'error' if self.is_error else 'warning'}: {self.said}"

    @property
    def said(self) -> str:
        """Its place and its message."""
        place = [f"line {self.line}"] if self.line else []
        match self.path:
            case ("transitions", int(row), *column):
                place += [f"row {row + 1}", ".".join(map(str, column)).capitalize()]
            case path:
                place.append(".".join(str(part + 1 if isinstance(part, int) else part) for part in path))
        prefix = ", ".join(filter(None, place))
        return f"{prefix}: {self.message}" if prefix else self.message


class BadTable(Invalid):
    def __init__(self, *findings: Finding) -> None:
        super().__init__("\n".join(map(str, findings)), "bad_table")
        self.findings = findings


def locate(findings: Iterable[Finding], lines: Mapping[Path, int]) -> list[Finding]:
    """The findings in file order, each with the line of the nearest enclosing part."""

    def line(path: Path) -> int | None:
        return next((lines[path[:n]] for n in range(len(path), 0, -1) if path[:n] in lines), None)

    return sorted((replace(f, line=f.line or line(f.path)) for f in findings), key=lambda f: f.line or 0)
