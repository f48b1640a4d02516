from importlib.resources import files
from pathlib import Path
from textwrap import dedent

from agentflow import engine
from agentflow.machine.actions.registration import registry
from agentflow.machine.tables import formats
from agentflow.machine.tables.program import Program

REPORT = Path(str(files("agentflow.examples.report") / "report.yaml"))
ORDER = Path(str(files("agentflow.examples.order") / "order.yaml"))


def source(rows, settings="", name="flow"):
    """A table from lines of `STATE | event | guard | action | NEXT | more: yaml`, and settings in YAML."""
    lines = []
    for line in dedent(rows).strip().splitlines():
        state, event, guard, action, target, *more = (cell.strip() for cell in line.split("|", 5))
        cells = {"state": state, "event": event, "guard": guard, "action": action, "next": target}
        lines.append("  - {" + ", ".join([*(f'{key}: "{text}"' for key, text in cells.items()), *more]) + "}")
    return formats.load("\n".join(["transitions:", *lines, dedent(settings)]).encode(), f"{name}.yaml")


def program(rows, settings=""):
    return Program.freeze(source(rows, settings).table, registry)


def publish(rows, settings="", name="flow"):
    return engine.publish(source(rows, settings, name), allow_weaker=True).version


def publish_report():
    return engine.publish(formats.load(REPORT.read_bytes(), REPORT.name)).version


def one_step(action, more="", settings=""):
    """A workflow called `flow` whose only work is `action`, which emits `done`."""
    rows = f"INIT | task_received | | | WORK\nWORK | done | | {action} | END\nEND | | | | @completed\n"
    return publish(rows + dedent(more).strip(), "backoff: 0\n" + dedent(settings))
