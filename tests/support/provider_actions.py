"""Actions that real workers load."""

import asyncio
import json
import logging
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.request import ProxyHandler, build_opener

from django.db import connection

from agentflow import action
from agentflow.records.models import Worker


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
def read_store_and_ask(step, url: str):
    step.store.get("asked", step.thread_id)
    return call(url, step.key)


@action(emits="done")
def read_file_and_ask(step, url: str):
    step.save_file("note.txt", step.key).read()
    return call(url, step.key)


@action(emits="done")
def query_and_ask(step, url: str):
    Worker.objects.count()
    return call(url, step.key)


@action(emits="done")
def query_close_and_ask(step, url: str):
    Worker.objects.count()
    connection.close()
    return call(url, step.key)


@action(emits="done")
async def query_read_store_and_ask_async(step, url: str):
    await Worker.objects.acount()
    # Long enough for the others to take the rest of the pool.
    await asyncio.sleep(0.5)
    step.store.get("asked", step.thread_id)
    return await asyncio.to_thread(call, url, step.key)


@action(emits="done", effect="none")
def read_store_on_a_thread(step):
    with ThreadPoolExecutor(1) as thread:
        return {"asked": thread.submit(step.store.keys, "asked").result()}


@action(emits="done", effect="database")
def hold_the_key(step, url: str):
    step.store.put("shared", "key", "first")
    return call(url, step.key)


@action(emits="done")
def write_the_key(step):
    step.store.put("shared", "key", "later")


def _one_more(count):
    time.sleep(0.005)
    return count + 1


@action(emits="done", effect="database")
def count_in_transaction(step):
    step.store.put("counters", "visits", _one_more(step.store.get("counters", "visits", 0)))


@action(emits="done")
def count_by_update(step):
    step.store.update("counters", "visits", _one_more, default=0)
