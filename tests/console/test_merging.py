from hypothesis import given
from hypothesis import strategies as st

from agentflow.console.tables.merging import Merge


def table(*rows, **settings):
    return {
        "transitions": [dict(zip(("state", "event", "next"), row.split(), strict=False)) for row in rows]
    } | settings


def test_changes_to_different_things_merge():
    base = table("A x B", "B x C", "C x D", states={"B": {"deadline": "1h"}})
    mine = table("A x Z", "B x C", "C x D", "D x E", states={"B": {"deadline": "2h"}})
    theirs = table(
        "A x B",
        "B x Y",
        "C x D",
        "E x F",
        states={"B": {"deadline": "1h", "accepts": ["n"]}},
        description="d",
    )
    merge = Merge(base, mine, theirs, {})
    states = {"B": {"deadline": "2h", "accepts": ["n"]}}
    assert merge.document == table(
        "A x Z", "B x Y", "C x D", "E x F", "D x E", states=states, description="d"
    )
    assert merge.clashes == []


def test_a_choice_holds_only_for_the_values_that_were_shown():
    base, mine, theirs = (table(f"A x {to}") for to in "BCD")
    [clash] = Merge(base, mine, theirs, {}).clashes
    assert (clash.place, clash.mine, clash.theirs) == ("Row 1, next", "C", "D")
    assert Merge(base, mine, theirs, {clash.id: "theirs"}).document == theirs
    assert not Merge(base, mine, table("A x E"), {clash.id: "mine"}).is_settled


def test_removing_a_row_that_the_other_has_changed_is_a_clash():
    assert not Merge(table("A x B", "B x C"), table("A x B"), table("A x B", "B x D"), {}).is_settled


def rows(letters):
    return table(*(f"{letter} x {letter}" for letter in letters))


def test_changes_to_neighbouring_rows_merge():
    base = table("A x B", "B x C", "C x D")
    merge = Merge(base, table("A x Z", "B x C", "N x N", "C x D"), table("A x B", "B y C", "C x Y"), {})
    assert (merge.document, merge.clashes) == (table("A x Z", "B y C", "N x N", "C x Y"), [])


def test_a_moved_row_is_still_the_same_row():
    assert not Merge(rows("ABCDE"), rows("ADBCE"), rows("ABCE"), {}).is_settled
    twice = Merge(rows("ABCDE"), rows("BCADE"), rows("BCDEA"), {})
    assert ([clash.place for clash in twice.clashes], twice.document) == (
        ["The order of the rows"],
        rows("BCADE"),
    )
    edited = Merge(rows("ABC"), rows("CAB"), table("A x A", "B x B", "C x Z"), {})
    assert (edited.document, edited.clashes) == (table("C x Z", "A x A", "B x B"), [])


ROWS = st.lists(st.sampled_from([f"{s} x {n}" for s in "ABC" for n in "DE"]), max_size=6)


@given(ROWS, ROWS)
def test_if_only_one_side_has_changed_that_side_is_the_result(base, changed):
    base, changed = table(*base), table(*changed)
    for sides in ((changed, base), (base, changed), (changed, changed)):
        merge = Merge(base, *sides, {})
        assert (merge.document, merge.clashes) == (changed, [])
