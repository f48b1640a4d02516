import json
from copy import deepcopy

from hypothesis import example, given, settings
from hypothesis import strategies as st

from agentflow.machine.data.delta import diff, patch
from agentflow.machine.data.values import dumps
from agentflow.machine.events import Event
from agentflow.machine.runtime.snapshot import RESUMABLE, Next, Snapshot
from agentflow.machine.runtime.transition import IllegalEvent, transition
from agentflow.machine.tables.program import Program
from tests.support.tables import program

KEYS = st.sampled_from(["n", "m", "log", "", "\0"])
LEAVES = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text()
)
JSON = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=4) | st.dictionaries(KEYS, inner), max_leaves=12
)
DATA = st.dictionaries(KEYS, JSON, max_size=3)

STATES = {
    "W": ["done", "error", "timeout"],
    "J": ["good", "bad", "error"],
    "G": ["approve", "reject", "timeout"],
    "X": ["poke", "timeout"],
    "F": ["retry"],
}
WORK = {"done": "work", "good": "judge"}
GUARDS = ["retry_count < 2", "has(context.n)", "context.n > 0", "context.map(k, k)[0] == 'log'"]
EXTRAS = ["", " | set: {log: 'context.map(k, k)'}", " | set: {m: event.name}"]


@st.composite
def programs(draw):
    targets = st.sampled_from([*STATES, *STATES, "END", "@checkpoint"])
    rows = ["INIT | task_received | | | W", "END | | | | @completed"]
    for state, events in STATES.items():
        for event in events:
            for guard in [*draw(st.lists(st.sampled_from(GUARDS), max_size=1)), ""]:
                action = WORK.get(event) or draw(st.sampled_from(["", "", "", "note"]))
                rows.append(
                    f"{state} | {event} | {guard} | {action} | {draw(targets)}{draw(st.sampled_from(EXTRAS))}"
                )
    return program("\n".join(rows), "states: {X: {accepts: [n]}}\nmax_steps: 20")


def walk(draw, table):
    """Yields the checkpoints so far, an event that the task can take, and the snapshot that follows."""
    history = [Snapshot("INIT", draw(DATA))]
    while (now := history[-1]).next in (*RESUMABLE, Next.RETRY):
        names = {Next.RETRY: ["retry"], Next.ROW_ACTION: ["action_done", "error"]}.get(now.next)
        name = draw(st.sampled_from(names or table.events_in(now.state)))
        event = Event(name, {} if name == "retry" else draw(DATA))
        try:
            after = transition(table, now, event, history)
        except IllegalEvent:
            return
        yield list(history), event, after
        history.append(after)


def stored(value):
    return json.loads(dumps(value))


@given(programs(), st.data())
@settings(max_examples=60)
def test_the_same_inputs_give_the_same_next_state_however_they_were_stored(table, data):
    reloaded = Program.from_json(stored(table.to_json()))
    for history, event, after in walk(data.draw, table):
        untouched = deepcopy(history)
        copies = [Snapshot.from_json(stored(snapshot.to_json())) for snapshot in history]
        again = transition(reloaded, copies[-1], Event(**stored(event.to_json())), copies)
        assert dumps(again.to_json()) == dumps(after.to_json())
        assert transition(table, history[-1], event, history) == after
        assert history == untouched


@given(programs(), st.data())
@settings(max_examples=60)
def test_deltas_rebuild_every_snapshot_of_a_task(table, data):
    rebuilt = None
    for history, _, after in walk(data.draw, table):
        rebuilt = rebuilt or patch(None, stored(diff(None, history[0].to_json())))
        rebuilt = patch(rebuilt, stored(diff(history[-1].to_json(), after.to_json())))
        assert dumps(rebuilt) == dumps(after.to_json())


@given(JSON, JSON)
@example({"n": 1, "m": 2}, {"m": 2, "n": 1})
@example([1, 0.0, True], [1.0, -0.0, 1])
@example({"log": ["x" * 40, 1, 2]}, {"log": ["x" * 41, 1, 2, 3]})
@settings(max_examples=300)
def test_a_delta_rebuilds_any_value_exactly(old, new):
    before = dumps(old)
    assert dumps(patch(old, stored(diff(old, new)))) == dumps(new)
    assert dumps(old) == before


def test_a_delta_is_as_big_as_the_change():
    old = {"log": ["x" * 1000] * 500, "text": "y" * 100_000}
    assert len(dumps(diff(old, {"log": [*old["log"], "z"], "text": old["text"] + "z"}))) < 60
