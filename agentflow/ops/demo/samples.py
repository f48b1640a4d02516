"""The demo's users, workflows and tasks. They are made once, and a restart finds them as they were left."""

import json
import secrets
from importlib.resources import files

from django.db import transaction

from agentflow import engine
from agentflow.accounts.people import add_user
from agentflow.accounts.roles import Role
from agentflow.examples.models import Account, Product
from agentflow.home import Home
from agentflow.machine import formats
from agentflow.records.models import Workflow

PEOPLE = {
    "demo": (Role.APPROVER, Role.OPERATOR, Role.ADMIN),
    "approver": (Role.APPROVER,),
    "operator": (Role.OPERATOR,),
}
REPORTS = {
    2: ["board@example.com", "finance@example.com", "sales@example.com"],
    3: ["finance@example.com", "sales@example.com"],
    4: ["finance@example.com"],
}
ORDER = {
    "order_id": "1001",
    "sku": "desk-lamp",
    "quantity": 2,
    "account": "office",
    "email": "office@example.com",
}


def passwords(home: Home) -> dict[str, str]:
    """Generated for this home, and kept in it so that every start can print them."""
    if not home.recall("passwords"):
        home.remember("passwords", json.dumps({name: secrets.token_hex(8) for name in PEOPLE}))
    return dict(json.loads(home.recall("passwords")))


@transaction.atomic
def add_samples(home: Home) -> None:
    if Workflow.objects.exists():
        return
    for name, password in passwords(home).items():
        user = add_user(name, f"{name}@example.com", PEOPLE[name])
        user.set_password(password)
        user.save()
    agent = add_user("agent", "agent@example.com", [Role.AGENT])
    for name in ("report", "order"):
        table = files(f"agentflow.examples.{name}").joinpath(f"{name}.yaml")
        engine.publish(formats.load(table.read_bytes(), table.name))
    Product.objects.create(sku="desk-lamp", in_stock=50, cents=3900)
    Account.objects.create(name="office", cents=500_000)
    engine.start("order", ORDER, thread_id="order-1001", by=agent)
    for quarter, recipients in REPORTS.items():
        engine.start(
            "report", {"quarter": quarter, "recipients": recipients}, thread_id=f"report-q{quarter}", by=agent
        )
