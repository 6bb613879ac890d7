from datetime import UTC, datetime, timedelta

import pytest
import time_machine

from langgraph_approval import Approver, Gate, Inbox, Ledger, Policy
from langgraph_approval.testing import call
from tests.rig import WAYS, Rig

BOB, EVE = Approver("bob", roles={"finance"}), Approver("eve", roles={"finance"})
PAY = call("pay", amount=50)


def payments(**options):
    return Policy(**{"name": "payments", "tools": ["pay"], "role": "finance", **options})


class Office:
    """A rig with a ledger and an inbox, driven through the inbox's sync or async methods as the rig is."""

    def __init__(self, rig, ledger):
        self.rig, self.ledger = rig, ledger

    def open(self, *policies, script=(PAY,), rig_options=None, inbox_options=None, **gate_options):
        self._inbox_options = inbox_options or {}
        self.rig.make(list(script), self._gate(policies or [payments()], gate_options), **(rig_options or {}))
        self.inbox = Inbox(self.ledger, self.rig.agent, **self._inbox_options)
        return self

    def redeploy(self, *policies, **gate_options):
        self.rig.redeploy(self._gate(policies, gate_options))
        self.inbox = Inbox(self.ledger, self.rig.agent, **self._inbox_options)

    def _gate(self, policies, options):
        return Gate(ledger=self.ledger, policies=policies, **options)

    def ask(self, **options):
        return self.rig.say(**{"approval_user": "ann", **options})

    def __getattr__(self, method):
        if self.rig.is_async:
            return lambda *args, **options: self.rig.wait(getattr(self.inbox, f"a{method}")(*args, **options))
        return getattr(self.inbox, method)

    def sweep(self):
        return self.__getattr__("sweep")(wait=30)

    @property
    def kinds(self):
        return [event.decision or event.kind for event in self.ledger.audit.stream()]


def _office(way, is_async, url):
    rig = Rig(way, is_async)
    with Ledger(url) as ledger:
        yield Office(rig, ledger)
    rig.close()


@pytest.fixture(params=[f"{way}-{timing}" for way in WAYS for timing in ("sync", "async")])
def office(request, tmp_path):
    """Each way in, sync and async, on a SQLite ledger."""
    way, timing = request.param.split("-")
    yield from _office(way, timing == "async", f"sqlite:///{tmp_path}/ledger.db")


@pytest.fixture
def desk(ledger_url):
    """One way in, on each kind of ledger."""
    yield from _office("middleware", False, ledger_url)


@pytest.fixture
def later():
    """Moves the clock on."""
    with time_machine.travel(datetime.now(UTC)) as traveller:
        yield lambda **span: traveller.shift(timedelta(**span))
