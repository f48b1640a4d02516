import logging
from collections.abc import Callable
from contextlib import closing

import psycopg
from django.db import InterfaceError, OperationalError, connection

logger = logging.getLogger(__name__)


def survive(duty: Callable[[], object]) -> bool:
    """For a worker's threads, which outlive any failure. Returns whether there was none."""
    try:
        with closing(connection):
            duty()
    except (OperationalError, InterfaceError, psycopg.OperationalError) as error:
        logger.warning("The database is not answering: %s", error)
    except BaseException:
        logger.exception("A worker thread failed.")
    else:
        return True
    return False
