"""Loaded as an actions module: a project with a second pool, which it uses before its worker forks."""

import logging
import os
import time
from copy import deepcopy

from celery import shared_task, signals
from django.conf import settings
from django.db import connections

settings.DATABASES["second"] = deepcopy(settings.DATABASES["default"])


def backend():
    connections["second"].ensure_connection()
    return connections["second"].connection.info.backend_pid


@signals.celeryd_after_setup.connect
def use_it(**_):
    logging.getLogger(__name__).warning("process=%d backend=%d", os.getpid(), backend())
    connections["second"].close()


@shared_task(name="use_it_too")
def use_it_too():
    use_it()
    time.sleep(1)  # So that the other child takes the next.
