"""DBOS: a client enqueues and approves, and worker processes run the workflows."""

import threading
from contextlib import contextmanager
from multiprocessing import get_context

from dbos import DBOS, DBOSClient

from tests.benchmarks.flow import CALLERS, Driver, empty_step, first_state


@DBOS.step()
def step(name, state):
    return empty_step(name, state["flow_id"])


@DBOS.workflow(name="flow")
def flow(state):
    for name in ("query", "report"):
        state |= step(name, state)
    return state | step("email", state) if DBOS.recv("approved", timeout_seconds=3600) else state


def work(url, number, ready):
    DBOS(
        config={
            "name": "benchmark",
            "system_database_url": url,
            "executor_id": str(number),
            "log_level": "ERROR",
            "enable_otlp": False,
        }
    )
    DBOS.launch()
    # Its default, a second, would measure only the wait.
    DBOS.register_queue("flows", polling_interval_sec=0.05)
    ready.set()
    threading.Event().wait()


class Dbos(Driver):
    def __init__(self, url):
        super().__init__(url)
        self.client = DBOSClient(system_database_url=url, system_database_pool_size=CALLERS)

    def start(self, flow_id):
        options = {"queue_name": "flows", "workflow_name": "flow", "workflow_id": flow_id}
        self.client.enqueue(options, first_state(flow_id))

    def approve(self, flow_id):
        self.client.send(flow_id, True, "approved")

    def all_waiting(self, ids):
        # A workflow that begins to wait stores its timeout as a sleep.
        return self._all("operation_outputs", "function_name = 'DBOS.sleep'", ids)

    def all_done(self, ids):
        return self._all("workflow_status", "status = 'SUCCESS'", ids)

    def last_step(self, flow_id):
        return self.client.retrieve_workflow(flow_id).get_result()["last"]

    def _all(self, table, condition, ids):
        return self.ask(
            f"SELECT count(*) FROM dbos.{table} WHERE {condition} AND workflow_uuid = ANY(%s)", ids
        ) == len(ids)


@contextmanager
def running(url, processes):
    context, workers = get_context("spawn"), []
    try:
        for number in range(processes):
            ready = context.Event()
            workers.append(context.Process(target=work, args=(url, number, ready)))
            workers[-1].start()
            assert ready.wait(60)
        driver = Dbos(url)
        yield driver
        driver.client.destroy()
    finally:
        for worker in workers:
            worker.kill()
            worker.join()
