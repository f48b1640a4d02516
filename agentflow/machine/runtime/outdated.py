"""The finished steps whose results a correction makes out of date."""

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from agentflow.machine.actions.registration import AnyAction
from agentflow.machine.data.secrets import is_secret
from agentflow.machine.data.values import Data, differences
from agentflow.machine.errors import Invalid
from agentflow.machine.runtime.binding.rewinding import History
from agentflow.machine.runtime.calls import Call
from agentflow.machine.runtime.snapshot import RUNS_AN_ACTION, Next, Snapshot
from agentflow.machine.tables.program import Program


class OutdatedStep(NamedTuple):
    # The checkpoint just before it.
    checkpoint: int
    name: str
    values_read: list[str]


def outdated_steps(
    program: Program, registry: Mapping[str, AnyAction], history: History, now: Snapshot, correction: Data
) -> list[OutdatedStep]:
    """Those on the way to `now` that read a value which the correction replaces, oldest first."""

    def only(context: Data, keys: Data | list[str]) -> Data:
        return {key: context[key] for key in keys if key in context}

    # A new credential changes no result.
    changed = [
        key
        for key in differences(only(now.context, correction), correction)
        if not is_secret(correction[key])
    ]
    left, found = dict(now.runs), []
    # Backwards, so that of a step which an earlier retry has run again, only the last run counts.
    for before in reversed(history) if changed else ():
        if before.next not in (*RUNS_AN_ACTION, Next.CHILDREN) or before.sequence > now.sequence:
            continue
        with suppress(Invalid):
            call = Call(program, before)
            name = f"@{before.state}" if before.next == Next.CHILDREN else call.name()
            if before.runs.get(name, 0) != left.get(name, 0) - 1:
                continue
            left[name] -= 1
            read = frozenset[str]().union(*call.keys_read(registry.get(name)).values())
            since = differences(only(before.context, changed), only(now.context, changed))
            if keys := [key for key in changed if key in read and key not in since]:
                found.append(OutdatedStep(before.sequence, name.replace("@", "the children of "), keys))
    return found[::-1]
