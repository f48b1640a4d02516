"""One default worker behind 1,000 queued children of 2 s each, and an approval in another workflow."""

import statistics
import time

import psutil

from agentflow import engine
from agentflow.records.models import Task
from tests.benchmarks.flow import wait_for
from tests.benchmarks.slow_actions import CONNECTIONS
from tests.support.tables import publish

PARENT = "INIT | task_received | | | ALL\nALL | children_completed | | | @completed"


def measure(driver, flows, _):
    [worker] = driver.children

    def megabytes():
        return (
            sum(each.memory_full_info().pss for each in [psutil.Process(worker.pid), *worker.family()]) / 1e6
        )

    time.sleep(2)
    figures = {"MB (PSS), newly started": megabytes()}
    driver.flows_per_second(flows)
    publish("INIT | task_received | | | A\nA | done | | take_two_seconds | @completed", name="child")
    publish(PARENT, "states: {ALL: {children: {workflow: child, each: context.items}}}", name="parent")
    ids = driver.bring_to_approval(5)
    parent = engine.start("parent", {"items": list(range(1000))})
    wait_for(lambda: Task.objects.filter(parent=parent, status="running").count() == 8)
    waits = []
    for flow_id in ids:
        time.sleep(0.7)
        began = time.monotonic()
        driver.approve(flow_id)
        wait_for(lambda flow_id=flow_id: driver.all_done([flow_id]))
        waits.append(time.monotonic() - began)
    figures |= {"s from the approval to its end, median": statistics.median(waits), "s at most": max(waits)}
    figures["connections, with the 8 callers'"] = driver.ask(CONNECTIONS)
    engine.pause("take_two_seconds", reason="That is enough.")
    time.sleep(3)
    return figures | {"MB (PSS), idle after that": megabytes()}
