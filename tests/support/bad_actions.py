"""Actions that misbehave, and actions that start threads and processes, for real workers to load."""

import asyncio
import ctypes
import multiprocessing
import os
import re
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

from django.db import connection, transaction

from agentflow import action
from agentflow.records.models import Worker
from tests.support.provider_actions import call, find

MISHAPS = {
    "segfault": lambda: ctypes.string_at(0),
    "oom": lambda: os.kill(os.getpid(), signal.SIGKILL),
    "exit": lambda: os._exit(3),
    "spin": lambda: re.match(r"(a+)+$", "a" * 64 + "b"),
    "hang": lambda: time.sleep(600),
    "freeze": lambda: os.kill(os.getpid(), signal.SIGSTOP),
}


@action(emits="done", timeout=1, settle=0.1)
def misbehave_once(step, url: str, how: str):
    if step.attempt == 1:
        MISHAPS[how]()
    return call(url, step.key)


@action(emits="done", timeout=1, settle=0.1)
async def block_the_loop_once(step, url: str):
    time.sleep(600 if step.attempt == 1 else 0)
    return call(url, step.key)


@action(emits="done", timeout=1, settle=0.1)
def pay_late_in_a_subprocess(step, url: str):
    code = "import sys, time, urllib.request as u; time.sleep(float(sys.argv[2])); u.build_opener(u.ProxyHandler({})).open(sys.argv[1], b'')"
    subprocess.run(
        [sys.executable, "-S", "-c", code, f"{url}/{step.key}", "2" if step.attempt == 1 else "0"], check=True
    )


THREADS = ThreadPoolExecutor(1)


@action(emits="done", timeout=1, settle=0.1)
async def pay_late_on_a_thread(step, url: str):
    def pay():
        time.sleep(2 if step.attempt == 1 else 0)
        return call(url, step.key)

    return await asyncio.get_running_loop().run_in_executor(THREADS, pay)


@action(emits="done", effect="database", timeout=1)
def commit_with_a_bad_hook(step, how: str):
    transaction.on_commit(MISHAPS.get(how, lambda: 1 / 0))


def count_workers(_):
    return Worker.objects.count()


for each in (misbehave_once, block_the_loop_once, pay_late_in_a_subprocess, pay_late_on_a_thread):
    each.check(lambda step, url, **_: find(step, url))


@action(emits="done")
def fail_with_a_deadly_check(step, url: str):
    raise ConnectionError


@fail_with_a_deadly_check.check
def die(step, url):
    call(url, "check")
    MISHAPS["oom"]()


@action(emits="done", effect="database", timeout=1)
def hang_in_the_database(step):
    step.store.put("shared", "key", "never")
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_sleep(600)")


@action(emits="done", effect="none", timeout=60)
def use_everything(step):
    def query():
        counts.append(Worker.objects.count())

    counts = []
    # More than the pool has, and none closes its connection.
    for _ in range(25):
        (thread := threading.Thread(target=query)).start()
        thread.join()
    found = {"threads": sum(counts), "subprocess": subprocess.check_output(["echo", "hi"], text=True)}
    for method in ("fork", "spawn"):
        with multiprocessing.get_context(method).Pool(1) as pool:
            found[method] = pool.apply(abs, [-1])
    with ProcessPoolExecutor(2, multiprocessing.get_context("fork")) as executor:
        return found | {"executor": sum(executor.map(count_workers, range(2)))}


@action(emits="done", effect="none")
async def use_everything_async(step):
    step.store.put("async", "key", await Worker.objects.acount())
    return {"async": await asyncio.to_thread(step.store.get, "async", "key")}


@action(emits="done", queue="bank", concurrency=2)
def pay_at_the_bank(step, url: str):
    return call(url, step.key)


@action(emits="done", effect="none")
def nap(step):
    time.sleep(0.5)
