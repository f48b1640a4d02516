"""LangGraph has no workers: the caller's threads run the graph, and each checkpoint commits before the next step."""

import threading
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from multiprocessing import get_context
from typing import TypedDict

import psycopg
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, interrupt

from tests.benchmarks.flow import Driver, empty_step, first_state


class State(TypedDict, total=False):
    flow_id: str
    body: str
    last: str
    approved: bool


@cache
def graph_for(url, thread):
    """One for each thread, since a saver holds a lock across its queries."""
    steps = StateGraph(State)
    for name in ("query", "report", "email"):
        steps.add_node(name, partial(lambda state, name: empty_step(name, state["flow_id"]), name=name))
    steps.add_node("gate", lambda state: {"approved": interrupt("Send it?")})
    for edge in [(START, "query"), ("query", "report"), ("report", "gate")]:
        steps.add_edge(*edge)
    steps.add_conditional_edges("gate", lambda state: "email" if state["approved"] else END)
    database = psycopg.connect(url, autocommit=True, prepare_threshold=0, row_factory=psycopg.rows.dict_row)
    return steps.compile(checkpointer=PostgresSaver(database))


class LangGraph(Driver):
    processes = None

    @property
    def graph(self):
        return graph_for(self.url, threading.get_ident())

    def start(self, flow_id):
        self.graph.invoke(first_state(flow_id), _thread(flow_id), durability="sync")

    def approve(self, flow_id):
        self.graph.invoke(Command(resume=True), _thread(flow_id), durability="sync")

    def last_step(self, flow_id):
        return self.graph.get_state(_thread(flow_id)).values["last"]

    def each(self, call, ids):
        if self.processes is None:
            return super().each(call, ids)
        return list(self.processes.map(partial(_share, self.url, call), [ids[::2], ids[1::2]]))


def _thread(flow_id):
    return {"configurable": {"thread_id": flow_id}}


_own_driver = cache(LangGraph)


def _share(url, call, ids):
    _own_driver(url).each(call, ids)


@contextmanager
def running(url, processes):
    driver = LangGraph(url)
    driver.graph.checkpointer.setup()
    with ProcessPoolExecutor(processes, get_context("spawn")) as pool:
        driver.processes = pool if processes > 1 else None
        yield driver
