from types import SimpleNamespace

import pytest

from agentflow.examples.models import Account, Product
from agentflow.examples.order import ticket_desk
from agentflow.ops.demo.mailbox import Mailbox, serving
from tests.support.tables import ORDER

INPUT = {"order_id": "7", "sku": "lamp", "quantity": 2, "account": "office", "email": "a@example.com"}


@pytest.fixture
def world(flows, settings, tmp_path):
    box = Mailbox(tmp_path / "mail")
    with serving(box) as port, ticket_desk.serving(tmp_path / "tickets") as desk:
        settings.EMAIL_HOST, settings.EMAIL_PORT, settings.AGENTFLOW_TICKETS_URL = "127.0.0.1", port, desk.url
        flows.publish(ORDER)
        Product.objects.create(sku="lamp", in_stock=10, cents=100)
        Account.objects.create(name="office", cents=500)
        yield lambda: SimpleNamespace(
            stock=Product.objects.get().in_stock,
            cents=Account.objects.get().cents,
            tickets=[ticket["is_open"] for ticket in desk.sql("SELECT * FROM ticket")],
            mails=sorted(mail["Subject"] for mail in box.messages().values()),
        )


def test_an_order_is_filled_and_compensation_reverses_all_of_it(flows, world):
    order = flows.start("order", INPUT)
    order.send("shipped", {"tracking": "Z9"})
    assert (order.status, world()) == (
        "completed",
        SimpleNamespace(stock=8, cents=300, tickets=[1], mails=["Order 7 has shipped"]),
    )
    order.compensate()
    mails = ["Correction: order 7", "Order 7 has shipped"]
    assert (order.status, world()) == (
        "compensated",
        SimpleNamespace(stock=10, cents=500, tickets=[0], mails=mails),
    )


@pytest.mark.parametrize(
    ("quantity", "tickets"), [(11, []), (6, []), (2, [0])], ids=["no stock", "no budget", "no carrier"]
)
def test_an_order_that_cannot_be_filled_undoes_itself(flows, world, quantity, tickets):
    order = flows.start("order", INPUT | {"quantity": quantity})
    flows.advance("15d")
    assert (order.status, world()) == (
        "compensated",
        SimpleNamespace(stock=10, cents=500, tickets=tickets, mails=[]),
    )


def test_two_threads_for_one_order_take_its_stock_once(flows, world):
    assert [flows.start("order", INPUT).state for _ in range(2)] == ["SHIPPING"] * 2
    assert world().stock == 8


@pytest.mark.parametrize(("point", "tickets"), [("before_call", []), ("after_call", [0])])
def test_cancelling_after_a_crash_asks_the_desk_whether_the_ticket_exists(flows, world, point, tickets):
    flows.crash_at(point, "open_ticket")
    order = flows.start("order", INPUT)
    order.cancel()
    flows.advance(60)
    order.compensate()
    assert (order.status, world().tickets) == ("compensated", tickets)
