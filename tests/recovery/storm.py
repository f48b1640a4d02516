"""The chaos test itself. It plays the shop, the carrier, the operator and the bad luck."""

import random
import signal
import time
from collections import Counter
from contextlib import ExitStack, suppress

import psutil
from django.db import connection

from agentflow import engine
from agentflow.engine.worker.job_files import read_notes
from agentflow.examples.models import Account, Product
from agentflow.examples.order import ticket_desk
from agentflow.machine.errors import Conflict
from agentflow.machine.tables import formats
from agentflow.ops.demo.mailbox import Mailbox, serving
from agentflow.records.models import Task, Worker
from agentflow.records.verify import verify
from tests.support.processes import RESPAWNING, Child, until
from tests.support.tables import ORDER

STOCK, CENTS, PRICE = 10**6, 10**9, 100
LEASE = 2
# Orders placed between one misfortune and the next.
BATCH = 10


class Storm:
    def __init__(self, postgres, folder, orders, seed):
        self.postgres, self.folder, self.random = postgres, folder, random.Random(seed)
        # "recalled" orders are compensated by the operator after they complete.
        self.fates = {
            str(n): self.random.choices(["shipped", "lost", "recalled"], [8, 1, 1])[0] for n in range(orders)
        }
        self.mailbox, self.tally = Mailbox(folder / "mail"), Counter(orders=orders)
        self.noticed = {}

    def run(self, seconds):
        began = time.monotonic()
        with ExitStack() as cleanup:
            self.set_up(cleanup)
            misfortunes = []
            orders = list(self.fates)
            for first in range(0, len(orders), BATCH):
                if time.monotonic() - began > seconds:
                    break
                for order in orders[first : first + BATCH]:
                    self.place(order)
                # Dealt like cards, so that even a short run meets every kind.
                misfortunes = misfortunes or self.random.sample(self.deck(), len(self.deck()))
                time.sleep(self.random.uniform(0.05, 0.5))
                misfortunes.pop()()
                self.attend()
            while self.unfinished() and time.monotonic() - began < seconds:
                time.sleep(0.2)
                self.attend()
            self.tally["seconds"] = round(time.monotonic() - began)
            return self.count_faults()

    def set_up(self, cleanup):
        port = cleanup.enter_context(serving(self.mailbox))
        self.desk = cleanup.enter_context(ticket_desk.serving(self.folder / "tickets"))
        engine.publish(formats.load(ORDER.read_bytes(), ORDER.name))
        Product.objects.create(sku="lamp", in_stock=STOCK, cents=PRICE)
        Account.objects.create(name="office", cents=CENTS)
        settings = {
            "lease_seconds": LEASE,
            "email_url": f"smtp://127.0.0.1:{port}",
            "tickets_url": self.desk.url,
        }
        self.parents = [
            Child(self.folder / f"worker{n}.log", [*RESPAWNING, "worker"], **settings) for n in range(2)
        ]
        for parent in self.parents:
            cleanup.callback(parent.destroy, politely=False)
        until(lambda: Worker.objects.count() >= 2 and self.sql("SELECT to_regclass('pgmq.q_agentflow')"), 60)

    def place(self, order):
        given = {
            "order_id": order,
            "sku": "lamp",
            "quantity": 1,
            "account": "office",
            "email": "a@example.com",
        }
        engine.start("order", given, thread_id=order)
        if self.random.random() < 0.5:  # The carrier can be early, and repeats itself.
            self.tell_carrier_news(order)

    def tell_carrier_news(self, order):
        event = "lost" if self.fates[order] == "lost" else "shipped"
        for _ in range(2):
            engine.send_event(order, event, data={"tracking": order}, id="news")

    def deck(self):
        return [
            *[self.kill] * 2,
            *[self.kill_one_process] * 3,
            self.freeze,
            self.freeze,
            self.empty_queue,
            self.restart_postgresql,
        ]

    def victim(self):
        """One worker's main process, and then all its others."""

        def families():
            with suppress(psutil.NoSuchProcess):
                mains = [main for parent in self.parents for main in psutil.Process(parent.pid).children()]
                return [[main, *others] for main in mains if (others := main.children())]

        return self.random.choice(until(families))

    def signal(self, processes, how):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(how)

    def kill(self):
        """Sometimes its sweeper is spared, as when the kernel picks the biggest process."""
        self.signal(self.victim()[: self.random.choice([1, None])], signal.SIGKILL)
        self.tally["workers killed"] += 1

    def kill_one_process(self):
        """One that is in a job, if there is any."""
        processes = self.victim()[1:]
        folders = Worker.objects.filter(gone_at=None).values_list("folder", flat=True)
        busy = {note.pid for folder in folders for note in read_notes(folder).values()}
        self.signal(
            [self.random.choice([p for p in processes if p.pid in busy] or processes)], signal.SIGKILL
        )
        self.tally["single processes killed"] += 1

    def freeze(self):
        self.signal(family := self.victim(), signal.SIGSTOP)
        self.tally["workers frozen"] += 1
        # It may hold row locks that this process would wait on, so nothing else is done until it thaws.
        time.sleep(LEASE + 1)
        self.signal(family, signal.SIGCONT)

    def empty_queue(self):
        self.sql("SELECT pgmq.purge_queue('agentflow')")
        self.tally["queues emptied"] += 1

    def restart_postgresql(self):
        connection.close()
        connection.close_pool()
        if self.tally["PostgreSQL restarts"] % 2:
            server = psutil.Process(self.postgres.process.pid)
            for process in [server, *server.children()]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            self.postgres.process.wait()
        else:
            self.postgres.stop()
        self.postgres.start()
        self.tally["PostgreSQL restarts"] += 1

    def attend(self):
        for task in self.unfinished():
            with suppress(Conflict):
                if task.status == "waiting":
                    self.tell_carrier_news(task.thread_id)
                elif task.recoverable:
                    engine.retry(task, reason="Try again")
                    self.tally["operator retries"] += 1
                elif task.status in ("completed", "compensation_failed"):
                    engine.compensate(task, reason="Recalled")
                elif task.status == "in_doubt" and task.action == "email_customer":
                    self.look_in_mailbox(task.effect)

    def look_in_mailbox(self, effect):
        """As a careful operator would: "not sent" only once the sender is over, and has been for a second."""
        running = {doubt["worker"] for doubt in effect.doubts.values() if "worker" in doubt}
        if running - set(Worker.objects.exclude(gone_at=None).values_list("pk", flat=True)):
            return
        if time.monotonic() - self.noticed.setdefault((effect.pk, effect.attempts), time.monotonic()) > 1:
            sent = any(
                effect.key.encode() in mail.read_bytes() for mail in (self.folder / "mail/new").iterdir()
            )
            engine.resolve(effect.pk, happened=sent, reason="I looked in the mailbox")
            self.tally["mails that an operator was asked about"] += 1

    def unfinished(self):
        goal = {
            order: "completed" if fate == "shipped" else "compensated" for order, fate in self.fates.items()
        }
        return [task for task in Task.objects.defer("base") if task.status != goal[task.thread_id]]

    def count_faults(self):
        """From the providers' side: the mailbox, the desk, the stock and the account."""
        expected, found = Counter(), Counter(mail["Subject"] for mail in self.mailbox.messages().values())
        found += Counter(
            (ticket["title"], ticket["is_open"]) for ticket in self.desk.sql("SELECT * FROM ticket")
        )
        for order, fate in self.fates.items():
            expected[f"Order {order} has shipped"] = int(fate != "lost")
            expected[f"Correction: order {order}"] = int(fate == "recalled")
            expected[f"Ship order {order}", int(fate == "shipped")] = 1
        kept = sum(fate == "shipped" for fate in self.fates.values())
        taken, paid = STOCK - Product.objects.get().in_stock, (CENTS - Account.objects.get().cents) // PRICE
        return {
            "duplicates": (found - expected).total() + abs(taken - kept) + abs(paid - kept),
            "lost tasks": len(self.unfinished()) + len(self.fates) - Task.objects.count(),
            "lost effects": (expected - found).total(),
            "broken chains": len(verify().problems),
        }

    def sql(self, statement):
        with connection.cursor() as cursor:
            cursor.execute(statement)
            return cursor.fetchone()[0]
