"""A table as a picture. Graphviz only places boxes, and never sees a name; the template draws them."""

import json
import threading
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise
from typing import Any

from agentflow.machine import events
from agentflow.machine.tables.program import Kind, Program
from agentflow.machine.tables.table import CHECKPOINT, ENDINGS

# Past this, layout takes seconds and the picture says nothing. A larger table is drawn around its task.
MAX_STATES, MAX_EDGES = 40, 120
MAX_LABEL = 30
# Of the template's monospaced text, in pixels.
NAME_WIDTH, NOTE_WIDTH, NOTE_HEIGHT, MARGIN = 7.3, 6.7, 14, 6

_NOTES = {
    Kind.GATE: "approval",
    Kind.ASK: "question",
    Kind.WAIT: "outside event",
    Kind.FAILED: "operator",
    Kind.CHILDREN: "children",
}
# pygraphviz is not thread-safe.
_graphviz = threading.Lock()

Point = tuple[float, float]


@dataclass(frozen=True)
class Box:
    state: str
    name: str
    note: str
    kind: str
    x: float = 0
    y: float = 0
    width: float = 0
    height: float = 0
    # "visited" or "current".
    mark: str = ""


@dataclass(frozen=True)
class Arrow:
    ends: tuple[str, str]
    label: str
    path: str = ""
    head: str = ""
    at: Point = (0, 0)
    is_taken: bool = False


@dataclass(frozen=True)
class Diagram:
    width: float
    height: float
    boxes: Sequence[Box]
    arrows: Sequence[Arrow]
    left_out: int


def draw(program: Program, steps: Sequence[tuple[str, str, str]] = ()) -> Diagram:
    """`steps` has the state, event and next of each of a task's checkpoints, oldest first."""
    path, taken = [state for state, _, _ in steps], {}
    for (before, _, _), (after, event, _) in pairwise(steps):
        if before != after or any(row.next == after for _, row in program.rows(before, event)):
            taken[before, after] = event
    for state, event, then in steps:
        if (ending := f"@{then}") in ENDINGS and event not in ("cancel", "compensate"):
            taken[state, ending] = ""
    labels = _labels(program)
    labels = {ends: event for ends, event in taken.items() if ends not in labels} | labels
    states = (
        _near(path or [program.initial], labels)
        if len(program.states) > MAX_STATES
        else [*program.states, *ENDINGS]
    )
    edges = [(ends, label) for ends, label in labels.items() if set(ends) <= set(states)]
    edges = (
        sorted(edges, key=lambda edge: edge[0] not in taken)[:MAX_EDGES] if len(edges) > MAX_EDGES else edges
    )
    used = {state for ends, _ in edges for state in ends}
    boxes = tuple(_box(program, state) for state in states if state in used or state not in ENDINGS)
    placed = _lay_out(boxes, tuple(Arrow(ends, _short(label)) for ends, label in edges))
    marks = dict.fromkeys([*path, *(target for _, target in taken)], "visited") | dict.fromkeys(
        path[-1:], "current"
    )
    return replace(
        placed,
        boxes=[replace(box, mark=marks.get(box.state, "")) for box in placed.boxes],
        arrows=[replace(arrow, is_taken=arrow.ends in taken) for arrow in placed.arrows],
        left_out=len(set(program.states) - set(states)),
    )


def _labels(program: Program) -> dict[tuple[str, str], str]:
    names: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for state in program.states:
        for _, row in program.exits(state):
            if row.next != CHECKPOINT:  # It has no one target, and is drawn once a task has taken it.
                names[state, row.next][row.event] = None
    return {ends: ", ".join(filter(None, found)) for ends, found in names.items()}


def _near(path: list[str], edges: dict[tuple[str, str], str]) -> list[str]:
    recent = list(dict.fromkeys(reversed(path)))[: MAX_STATES // 2]
    onward = (target for state in recent for source, target in edges if source == state)
    return list(dict.fromkeys([*reversed(recent), *onward]))[:MAX_STATES]


def _box(program: Program, state: str) -> Box:
    if state in ENDINGS:
        return Box(state, state.removeprefix("@"), "", "ending")
    kind, work = program.kind(state), program.work.get(state)
    return Box(state, _short(state), _short(work.action if work else _NOTES.get(kind, "")), kind)


def _short(text: str) -> str:
    return text if len(text) <= MAX_LABEL else f"{text[: MAX_LABEL - 1]}…"


@lru_cache(maxsize=128)
def _lay_out(boxes: tuple[Box, ...], arrows: tuple[Arrow, ...]) -> Diagram:
    import pygraphviz  # Large, and only this page needs it.

    numbers = {box.state: n for n, box in enumerate(boxes)}
    lines = [
        "digraph { nodesep=0.35; ranksep=0.14; edge [arrowsize=0.7];",
        'node [shape=box, fixedsize=true, label=""];',
    ]
    for n, box in enumerate(boxes):
        width = max(len(box.name) * NAME_WIDTH, len(box.note) * NOTE_WIDTH) + 24
        lines.append(f"{n} [width={width / 72:.3f}, height={(42 if box.note else 28) / 72:.3f}];")
    for n, arrow in enumerate(arrows):
        # An empty table reserves the label's room without a font.
        size = f'width="{len(arrow.label) * NOTE_WIDTH + 10:.0f}" height="{NOTE_HEIGHT}"'
        label = f'<<table border="0" fixedsize="true" {size}><tr><td></td></tr></table>>'
        weight = 1 if arrow.label.startswith(events.SETBACKS) else 5
        lines.append(
            f"{numbers[arrow.ends[0]]} -> {numbers[arrow.ends[1]]} [id={n}, weight={weight}, label={label}];"
        )
    with _graphviz, pygraphviz.AGraph(string="\n".join([*lines, "}"])) as graph:
        placed = json.loads(graph.draw(format="json0", prog="dot"))
    _, _, width, height = map(float, placed["bb"].split(","))

    def point(text: str) -> Point:
        x, y = map(float, text.removeprefix("e,").split(","))
        return round(x + MARGIN, 1), round(height - y + MARGIN, 1)

    def place_box(node: dict[str, Any]) -> Box:
        (x, y), w, h = point(node["pos"]), round(float(node["width"]) * 72), round(float(node["height"]) * 72)
        return replace(boxes[int(node["name"])], x=x, y=y, width=w, height=h)

    def place_arrow(edge: dict[str, Any]) -> Arrow:
        tip, first, *rest = map(point, edge["pos"].split())
        (x, y), (dx, dy) = rest[-1], ((tip[0] - rest[-1][0]) / 2.2, (tip[1] - rest[-1][1]) / 2.2)
        head = _points([tip, (x - dy, y + dx), (x + dy, y - dx)])
        return replace(
            arrows[int(edge["id"])],
            path=f"M{_points([first])} C{_points(rest)}",
            head=head,
            at=point(edge["lp"]),
        )

    drawn = [*map(place_box, placed["objects"])], [*map(place_arrow, placed.get("edges", ()))]
    return Diagram(round(width) + 2 * MARGIN, round(height) + 2 * MARGIN, *drawn, 0)


def _points(points: list[Point]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
