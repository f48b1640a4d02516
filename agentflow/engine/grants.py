"""What runs is what was approved."""

from typing import Any
from uuid import UUID

from agentflow.engine.change import Change
from agentflow.machine.actions import AnyAction
from agentflow.machine.calls import Call
from agentflow.machine.errors import Invalid
from agentflow.machine.values import Data, digest
from agentflow.records.models import Grant


class NotApproved(Exception):
    pass


def covering_grant(change: Change, call: Call, action: AnyAction, arguments: Data, key: str) -> UUID:
    """The grant that allows exactly this call, or `NotApproved` saying why there is none."""
    gate = call.gate()
    held = change.task.grants.get(gate)
    if held is None:
        raise NotApproved(f"{action.name} needs approval, and no approval from {gate or 'any gate'} stands.")
    if held["keys"].get(action.name, key) != key:
        raise NotApproved(f"The approval from {gate} has already been used for one run of {action.name}.")
    grant_id = UUID(held["id"])
    context, shown = call.snapshot.context, call.program.policy(gate).subject
    subject = {key: context.get(key) for key in shown or context}
    try:
        # What was approved need be read only if it is not what the context has now.
        if digest(subject) != held.get("digest"):
            unsaved = (grant for grant in change.write.rows(Grant) if grant.pk == grant_id)
            subject = (next(unsaved, None) or Grant.objects.get(pk=grant_id)).approved()
        as_approved = call.as_approved(subject)
        approved_name, approved = as_approved.name(), as_approved.arguments(action)
    except Invalid as error:
        raise NotApproved(
            f"What {gate} approved does not give the arguments of {action.name}: {error}"
        ) from None
    if approved_name != action.name:
        raise NotApproved(f"{gate} approved {approved_name}, not {action.name}.")
    if differing := differences(approved, arguments):
        raise NotApproved(
            f"{action.name} would run with another {', '.join(differing)} than {gate} approved."
        )
    return grant_id


def use_grant(change: Change, action: AnyAction, key: str) -> None:
    gate = change.call.gate()
    held = change.task.grants[gate]
    change.task.grants = change.task.grants | {gate: held | {"keys": held["keys"] | {action.name: key}}}


def differences(one: Data, other: Data) -> list[str]:
    """The names whose values differ. Unlike ==, this tells 1 from 1.0 and from true."""
    shared = one.keys() & other.keys()
    return [name for name in one | other if name not in shared or not _same(one[name], other[name])]


def _same(one: Any, other: Any) -> bool:
    return one is other or digest(one) == digest(other)
