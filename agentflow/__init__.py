"""What the author of an action needs. Importing it does not import Django."""

from agentflow.machine.actions import action
from agentflow.machine.files import File
from agentflow.machine.step import NotPerformed, Outcome, Step

__all__ = ["File", "NotPerformed", "Outcome", "Step", "action"]
