"""The database's clock. It is the only one that timers use, since each machine's own may be wrong."""

from datetime import UTC, datetime

from agentflow.records import prepared


def database_now() -> datetime:
    moment: datetime = prepared.run("SELECT clock_timestamp()")[0][0]
    return moment.astimezone(UTC)
