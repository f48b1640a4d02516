"""Loaded as an actions module, this refuses a worker the first three threads that it wants for steps."""

import threading

start, refusals = threading.Thread.start, iter(range(3))


def start_or_refuse(thread):
    if thread.name == "agentflow-step" and next(refusals, None) is not None:
        raise RuntimeError("can't start new thread")
    start(thread)


threading.Thread.start = start_or_refuse
