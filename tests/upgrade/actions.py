"""The actions of the tasks in the dumps. Their signatures are part of what is stored, so they never change."""

from agentflow import File, NotPerformed, action

performed = []
# By name, what a call raises instead.
trouble = {}


def perform(name, step):
    if error := trouble.get(name):
        raise error
    performed.append((step.thread_id, name))


@action(emits="done", effect="none")
def draft(step, amount: int):
    return {"invoice": step.save_file("invoice.txt", f"{amount} € \0 due"), "odd": [1.0, 2**70, "\ud800"]}


@action(emits="done", key=lambda order: order, cost=1)
def reserve(step, order: str, token: str):
    if token != "hunter2-hunter2":
        raise NotPerformed("The secret has not survived.")
    perform("reserve", step)


@reserve.undo
def release(step, result, order: str, token: str):
    perform("release", step)


@action(emits="done", needs_approval=True)
def pay(step, amount: int, invoice: File):
    perform("pay", step)
    return {"paid": invoice.read().decode()}
