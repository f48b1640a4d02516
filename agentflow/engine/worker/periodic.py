"""Recurring work. Every worker's sweeper does it, so there is no scheduler to keep alive."""

import logging
import threading
from collections.abc import Callable

from django.db import connection

from agentflow.records.outages import end_session, is_outage

# Seconds between runs, by function. Each has a thread of its own, so a slow one holds up no other.
registered: dict[Callable[[], object], float] = {}
# Set once the worker has stopped. The sweeper then waits a few seconds for its threads.
stopping = threading.Event()

logger = logging.getLogger(__name__)


def run_once(work: Callable[[], object]) -> bool:
    """For the sweeper's threads, which outlive any failure. Returns whether there was none."""
    try:
        work()
        connection.close_if_unusable_or_obsolete()
    except Exception as error:
        if is_outage(error):
            logger.warning("The database is not answering: %s", error)
        else:
            logger.exception("Recurring work failed.")
        end_session()
        return False
    return True
