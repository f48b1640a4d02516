"""Keeps one real worker running. It forks from a warm process, so that a test can kill it many times."""

import os
import sys

import django
from django.core.management import call_command

if __name__ == "__main__":
    os.environ["DJANGO_SETTINGS_MODULE"] = "agentflow.settings"
    django.setup()
    for module in ("celery.apps.worker", "celery.worker.consumer", "kombu.transport.pgmq"):
        __import__(module)
    while True:
        if os.fork() == 0:
            try:
                call_command(*sys.argv[1:])
            finally:
                os._exit(1)
        os.wait()
