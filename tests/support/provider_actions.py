"""Actions that real workers load."""

import json
import logging
import os
import signal
import time
from urllib.request import ProxyHandler, build_opener

from django.db import connection

from agentflow import action


def call(url, key, method="POST"):
    with build_opener(ProxyHandler({})).open(
        f"{url}/{key}", b"" if method == "POST" else None, 60
    ) as response:
        return json.load(response)


def find(step, url):
    return call(url, step.key, "GET")


@action(emits="done", settle=0.5)
def charge(step, url: str):
    return call(url, step.key)


@action(emits="done", settle=0.5, timeout=0.5)
def charge_quickly(step, url: str):
    return call(url, step.key)


@action(emits="done")
def charge_blindly(step, url: str):
    return call(url, step.key)


@action(emits="done", effect="none")
def kill_worker(step, url: str):
    call(url, step.key)
    os.kill(os.getpid(), signal.SIGKILL)


charge.check(find)
charge_quickly.check(find)


@action(emits="done", effect="none")
def look(step):
    logging.getLogger(__name__).info("Looking.")


@action(emits="done", key=lambda order: order)
def charge_once(step, url: str, order: int):
    return call(url, step.key)


@action(emits="done", effect="database")
def ask_in_transaction(step, url: str):
    step.store.put("asked", step.thread_id, True)
    return call(url, step.key)


@action(emits="done")
def query_and_ask(step, url: str):
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1")
    time.sleep(0.3)
    return call(url, step.key)
