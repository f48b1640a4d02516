"""What a worker does with a task that is due: reuse a result, refuse, or record an intent."""

from decimal import Decimal

from agentflow.engine import children, fates, grants, ledger, settling, winding
from agentflow.engine.attempt import Attempt
from agentflow.engine.change import Change
from agentflow.engine.fates import Fate, Plan
from agentflow.engine.vault import Vault
from agentflow.engine.write import Write
from agentflow.machine import events
from agentflow.machine.actions import registry
from agentflow.machine.calls import OutdatedTable
from agentflow.machine.errors import Invalid
from agentflow.machine.events import Event
from agentflow.machine.expressions import ExpressionError
from agentflow.machine.snapshot import Next
from agentflow.machine.step import Outcome
from agentflow.records.encryption import SecretUnavailable
from agentflow.records.models import Goal, Status

# How often a task looks again at an effect that another thread owns.
SHARED_KEY_SECONDS = 0.5
# A task that is still due after so many steps with no call, as after a long rewind, lets others go first.
STEPS_IN_A_WRITE = 50


def next_attempt(change: Change, worker_id: int) -> Attempt | None:
    """Take the task as far as it goes without calling anything. The attempt may run once that commits."""
    for _ in range(STEPS_IN_A_WRITE):
        if not _is_ready(change):
            break
        if effect := change.effect:
            attempt = settling.ask(change, effect)
        elif change.task.goal:
            attempt = winding.step(change, worker_id)
        elif change.snapshot.next == Next.CHILDREN:
            children.begin(change)
            continue
        else:
            attempt = _begin(change, worker_id)
        if attempt:
            return attempt
    return None


def _is_ready(change: Change) -> bool:
    task = change.task
    if not task.due_at or task.due_at > change.clock.now() or task.action in change.paused:
        return False
    if task.goal == Goal.COMPENSATE and change.write.stored("status") not in (
        Status.COMPENSATING,
        Status.IN_DOUBT,
    ):
        return False  # The lifecycle has no short cut past `compensating`, so that is written first.
    if task.action and task.action not in registry:
        return False
    return change.has_transaction or not _needs_transaction(change)


def _needs_transaction(change: Change) -> bool:
    """To write other tasks too, or to claim a `key=` under a lock. Such a task is taken afresh, by itself."""
    task = change.task
    has_children = task.child_count if task.goal else change.snapshot.next == Next.CHILDREN
    return bool(has_children or (task.action and registry[task.action].key))


def _begin(change: Change, worker_id: int) -> Attempt | None:
    try:
        return _carry_out(change, fates.plan(change, change.call, change.history), worker_id)
    except SecretUnavailable as error:
        change.halt("secret_unavailable", f"{change.task.action} cannot run. {error}")
    except OutdatedTable as error:
        change.halt("outdated_table", str(error))
    except ExpressionError as error:
        change.halt("guard_error", str(error))
    except Invalid as error:
        message = change.vault.scrub_message(str(error))
        change.apply(Event(events.ERROR, error_type="InvalidArguments", error_message=message))
    return None


def _carry_out(change: Change, plan: Plan, worker_id: int) -> Attempt | None:
    match plan.fate:
        case Fate.NOT_APPROVED if plan.objection:
            grants.refuse(change, plan.objection)
        case Fate.CONFLICT | Fate.NOT_APPROVED:
            change.halt(plan.fate.value, plan.why)
        case Fate.WAIT:
            change.explain("shared_key", plan.why)
            change.queue(SHARED_KEY_SECONDS)
        case Fate.SETTLE:
            change.task.effect_id = plan.effect.pk
        case Fate.KEEP:
            _reuse(change, plan)
        case _:
            return _start(change, plan, worker_id)
    return None


def _reuse(change: Change, plan: Plan) -> None:
    effect = plan.effect
    if effect.task_id == change.task.pk:
        settling.accept(change, effect, reused=effect.key)
        effect.choice = ""
    elif effect.result is None:
        change.halt("bad_result", f"{effect.action} in {effect.task.thread_id}: {effect.flag}")
    else:
        result = change.vault.adopt(effect.result, Vault(Write(effect.task)))
        outcome = Outcome(effect.event, change.vault.scrub(change.vault.seal(result)))
        settling.deliver(change, effect.action, outcome, reused=effect.key, owner=effect.task.thread_id)


def _start(change: Change, plan: Plan, worker_id: int) -> Attempt | None:
    task, action, effect = change.task, plan.action, plan.effect
    if plan.fate != Fate.REPEAT and not _affordable(change, effect.cost):
        message = f"{action.name} costs {float(effect.cost):g}, and {float(task.remaining or 0):g} is left."
        change.apply(Event(events.BUDGET_EXCEEDED, error_type="BudgetExceeded", error_message=message))
        return None
    if effect.shared_key and plan.fate != Fate.REPEAT:
        effect.owns_key = not fates.holders(change, effect.shared_key)
    gates = grants.binding_gates(change, action)
    attempt = ledger.start(change, action, effect, worker_id, grants.latest_grant(change, gates))
    grants.use_up(change, gates, action, effect.key)
    change.explain(change.snapshot.cause, change.snapshot.reason)
    task.run()
    return attempt


def _affordable(change: Change, cost: Decimal) -> bool:
    remaining, now = change.task.remaining, change.snapshot
    if remaining is None or cost <= remaining:
        return True
    # Once overspent, even a free action is stopped, but for the one that the table handles this with.
    elsewhere = now.next == Next.ROW_ACTION or (now.resume is not None and now.resume.state != now.state)
    return not cost and now.cause == events.BUDGET_EXCEEDED and elsewhere
