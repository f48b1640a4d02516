"""`agentflow demo`: samples, and a mail server to break and mend."""
