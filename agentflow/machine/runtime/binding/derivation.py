"""Which values were worked out from which, so that a person's change leaves none of them out of date."""

from collections.abc import Collection, Iterable, Mapping

from agentflow.machine.data.cel.reads import Reads
from agentflow.machine.runtime.provenance import Derivation, Derivations
from agentflow.machine.runtime.snapshot import Snapshot, replace
from agentflow.machine.tables.program import Program


def note(program: Program, now: Snapshot, written: Mapping[str, Reads], by_table: bool) -> Snapshot:
    """`written` has each key that a step or a `set` is about to write, with what it read for it."""
    old = now.provenance.derived
    if not program.gates or not (old or program.routing_keys or by_table):
        return now
    derived = forget(old, written)
    for key, reads in written.items():
        if key not in program.used_keys or not (by_table or program.routing_keys):
            continue
        direct = sorted(reads.keys_among(now.context) | reads.data.intersection(now.context))
        inputs = dict.fromkeys(direct, Derivation(now.sequence, now.state, by_table))
        for name, earlier in (item for each in direct for item in old.get(each, {}).items()):
            further = earlier._replace(by_table=by_table and earlier.by_table)
            inputs[name] = min(inputs.get(name, further), further)
        if inputs := {name: each for name, each in inputs.items() if name == key or name not in written}:
            derived[key] = inputs
    return replace(now, provenance=replace(now.provenance, derived=derived))


def forget(derived: Derivations, keys: Collection[str]) -> Derivations:
    """These keys have new values, which come from nothing and from which nothing has come."""
    kept = (
        (key, {name: each for name, each in inputs.items() if name not in keys})
        for key, inputs in derived.items()
        if key not in keys
    )
    return {key: inputs for key, inputs in kept if inputs}


def after_loop(program: Program, derived: Derivations, loop: Collection[str]) -> Derivations:
    """A round of a loop that had an effect is over, and no change goes back into it."""
    if not derived or not any(map(program.starts_effects, loop)):
        return derived
    kept = (
        (key, {name: each for name, each in inputs.items() if each.state not in loop})
        for key, inputs in derived.items()
    )
    return {key: inputs for key, inputs in kept if inputs}


def before_outdated(now: Snapshot, changed: Collection[str], deciding: Collection[str]) -> Iterable[int]:
    """The checkpoints before whatever worked a value out from one of the `changed` keys.

    A `set` is always worked out again. A step is run again only for a key that is among the `deciding`.
    """
    return (
        each.at
        for key, inputs in now.provenance.derived.items()
        for name, each in inputs.items()
        if name in changed and key not in changed and (each.by_table or key in deciding)
    )
