"""Running the engine in the test's own thread, with time moved by backdating rows."""

from agentflow.engine import claiming, steps
from agentflow.records import checkpoints
from agentflow.records.models import Task
from agentflow.testing.flows import InlineWorker
from agentflow.testing.time_travel import backdate
from approvals.decisions import decide
from approvals.requests import open_request

advance = backdate


def run(task=None):
    """Do all that is due, and return the task as it then is."""
    InlineWorker().run()
    return task and Task.objects.get(pk=task.pk)


class Frozen:
    """A worker that has committed a task's next intent, and stands just short of the call."""

    def __init__(self, task):
        self.worker = InlineWorker()
        self.turn = claiming.claim_alone(self.worker.worker_id, task.pk)

    def thaw(self):
        """Make the attempt. Returns the next, if the same write began one."""
        self.turn = steps.take(self.worker, self.turn)
        return self.turn


def context(task):
    return checkpoints.current(Task.objects.get(pk=task.pk)).context


def answer(task, by, decision="approve", **options):
    request = open_request(task)
    reason = {} if decision == "approve" else {"comment": "No."}
    return decide(request.pk, decision, by=by, digest=request.digest, **reason | options)


def states(task):
    return list(task.checkpoints.order_by("sequence").values_list("state", flat=True))
