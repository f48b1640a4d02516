"""What the author of an action needs. Importing it does not import Django."""

from agentflow.machine.actions.registration import action
from agentflow.machine.actions.step import NotPerformed, Outcome, Step
from agentflow.machine.data.files import File

__all__ = ["File", "NotPerformed", "Outcome", "Step", "action"]
