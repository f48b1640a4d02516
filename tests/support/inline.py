"""Running the engine in the test's own thread, with time moved by backdating rows."""

from django.db import transaction

from agentflow import outbox
from agentflow.engine.execution import steps
from agentflow.engine.execution.intents import Intents
from agentflow.engine.state.locking import lock_first
from agentflow.records import checkpoints
from agentflow.records.models import Message, Task
from agentflow.testing.flows import InlineWorker
from agentflow.testing.time_travel import backdate
from approvals.decisions import decide
from approvals.requests import open_request

advance = backdate


def run(task=None):
    """Do all that is due, and return the task as it then is."""
    InlineWorker().run()
    return task and Task.objects.get(pk=task.pk)


def deliver():
    """Give each backlog of the outbox its turns, and return how many messages were sent or dropped."""
    unsent = Message.objects.filter(sent_at=None)
    before = unsent.count()
    for backlog in outbox.due_backlogs():
        while outbox.take_turn(backlog):
            pass
    return before - unsent.count()


class Frozen:
    """A worker that has committed a task's next intent, and stands just short of the call."""

    def __init__(self, task):
        self.worker = InlineWorker()
        with transaction.atomic():
            update = lock_first(Task.objects.filter(pk=task.pk))
            self.turn = Intents(self.worker).next(update)
            update.commit()

    def thaw(self):
        """Make the attempt. Returns the next, if the same write began one."""
        self.turn = steps.run_step(self.worker, self.turn)
        return self.turn


def context(task):
    return checkpoints.current(Task.objects.get(pk=task.pk)).context


def answer(task, by, decision="approve", **options):
    request = open_request(task)
    reason = {} if decision == "approve" else {"comment": "No."}
    return decide(request.pk, decision, by=by, digest=request.digest, **reason | options)


def states(task):
    return list(task.checkpoints.order_by("sequence").values_list("state", flat=True))
