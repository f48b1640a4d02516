import logging
from collections.abc import Callable

import psycopg
from django.db import InterfaceError, OperationalError, connections

logger = logging.getLogger(__name__)


def survive(duty: Callable[[], object]) -> bool:
    """For a worker's threads, which outlive any failure. Returns whether there was none."""
    try:
        try:
            duty()
        finally:
            # An action may have used any of the project's databases, and its thread will run others.
            connections.close_all()
    except (OperationalError, InterfaceError, psycopg.OperationalError) as error:
        logger.warning("The database is not answering: %s", error)
    except BaseException:
        logger.exception("A worker thread failed.")
    else:
        return True
    return False
