"""Commands, and the services that `agentflow up` runs."""
