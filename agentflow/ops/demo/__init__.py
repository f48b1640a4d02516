"""`agentflow demo`: samples, and a mail server to stop and start."""
