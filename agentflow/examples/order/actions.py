import json
from typing import Annotated, Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from django.conf import settings
from django.core.mail import EmailMessage
from django.db.models import F
from pydantic import Field

from agentflow import NotPerformed, Outcome, Step, action
from agentflow.actions import smtp
from agentflow.examples.models import Account, Product

Code = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]{1,50}$")]
Quantity = Annotated[int, Field(ge=1, le=10_000, strict=True)]
Result = dict[str, Any]


# However many threads are started for one order, its stock is taken once.
@action(emits=["reserved", "out_of_stock"], effect="database", key=lambda order_id: order_id)
def take_inventory(step: Step, order_id: Code, sku: Code, quantity: Quantity) -> Outcome:
    """Take the goods out of stock."""
    if not Product.objects.filter(sku=sku, in_stock__gte=quantity).update(in_stock=F("in_stock") - quantity):
        return Outcome("out_of_stock", {"taken": 0})
    return Outcome("reserved", {"taken": quantity, "cents": Product.objects.get(sku=sku).cents * quantity})


@take_inventory.undo
def restock(step: Step, result: Result, order_id: str, sku: str, quantity: int) -> None:
    """Put the goods back in stock."""
    Product.objects.filter(sku=sku).update(in_stock=F("in_stock") + result["taken"])


@action(emits=["debited", "over_budget"], effect="database")
def debit_budget(step: Step, account: Code, cents: int) -> Outcome:
    """Charge the order to the team's budget."""
    if not Account.objects.filter(name=account, cents__gte=cents).update(cents=F("cents") - cents):
        return Outcome("over_budget", {"debited": 0})
    return Outcome("debited", {"debited": cents})


@debit_budget.undo
def refund(step: Step, result: Result, account: str, cents: int) -> None:
    """Pay the amount back into the team's budget."""
    Account.objects.filter(name=account).update(cents=F("cents") + result["debited"])


@action(emits="ticket_opened", effect="idempotent", timeout=30, settle=5)
def open_ticket(step: Step, order_id: Code) -> Result:
    """Ask the warehouse to ship the order."""
    return {"ticket": _desk("POST", "/tickets", step.key, {"title": f"Ship order {order_id}"})["id"]}


@open_ticket.check
def find_ticket(step: Step, order_id: str) -> Result | None:
    try:
        return {"ticket": _desk("GET", "/tickets", step.key)["id"]}
    except HTTPError as error:
        if error.code == 404:
            return None
        raise


@open_ticket.undo
def close_ticket(step: Step, result: Result, order_id: str) -> None:
    """Close the warehouse's ticket."""
    _desk("POST", f"/tickets/{int(result['ticket'])}/close", step.key, {})


@action(emits="notified", effect="external", timeout=60)
def email_customer(step: Step, order_id: Code, email: smtp.Address, tracking: str = "") -> Result:
    """Tell the customer that the order has shipped."""
    text = f"Order {order_id} is on its way." + (f" Its tracking number is {tracking}." if tracking else "")
    return {"email_id": smtp.send(EmailMessage(f"Order {order_id} has shipped", text, to=[email]), step.key)}


@email_customer.undo
def send_correction(step: Step, result: Result, order_id: str, email: str, tracking: str) -> None:
    """Email the customer that the order has been called off."""
    text = f"Please disregard our last message. Order {order_id} has been called off."
    smtp.send(EmailMessage(f"Correction: order {order_id}", text, to=[email]), step.key)


def _desk(method: str, path: str, key: str, body: Result | None = None) -> Any:
    if not settings.AGENTFLOW_TICKETS_URL:
        raise NotPerformed("AGENTFLOW_TICKETS_URL is not set.")
    data = None if body is None else json.dumps(body).encode()
    request = Request(settings.AGENTFLOW_TICKETS_URL + path, data, {"Idempotency-Key": key}, method=method)
    try:
        with urlopen(request, timeout=10) as response:
            return json.load(response)
    except HTTPError as error:
        error.close()
        raise
