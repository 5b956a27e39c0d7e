# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Incidents on three model guests, whose ports are named "port 1" to "port 3"."""

from dataclasses import dataclass

import pytest

from .control import FLAGS, Control
from .model.driver import Driver, join
from .model.fixtures import Launcher
from .model.interface import hw
from .model.queues import Qp
from .model.waiting import wait_for
from .reasons import CLIENT, SERVER

# It takes a tenth of a second at the rate below, and fills the buffer many times over.
BURST = 1 << 20
NARROW = "rate=100mbit buffer=64kib"


@dataclass
class Network:
    control: Control
    cards: list[Driver]

    @classmethod
    def start(cls, qprnicd: Launcher, protocol: str = "roce") -> "Network":
        daemon = qprnicd(*[protocol] * 3, flags=FLAGS)
        return cls(Control(daemon), [daemon.driver(index) for index in range(3)])

    def join(self, source: int, target: int, **attributes: object) -> tuple[Qp, Qp]:
        sender = self.cards[source - 1].qp(owner=CLIENT)
        return join(sender, self.cards[target - 1].qp(owner=SERVER), **attributes)

    def writer(self, source: int, target: int, length: int = BURST, times: int = 1) -> Qp:
        """A QP with that many writes, which wait for its submit()."""
        timeout = {"timeout": 14} if self.cards[0].roce else {}
        sender, receiver = self.join(source, target, **timeout)
        memory, room = sender.function.mr(length), receiver.function.mr(length)
        for _ in range(times):
            sender.add(hw.WQE_WRITE, [memory.sge()], rdma=room.at())
        return sender

    def narrow(self, remedy: str = "") -> None:
        """Port 1 alone can then congest port 3, even while it sends as much to port 2."""
        self.control.link(1, "rate=400mbit")
        self.control.link(3, f"{NARROW} {remedy}")

    def flood(self, *sources: int) -> list[Qp]:
        """Each keeps writing to port 3 for a minute, which is longer than any test waits."""
        senders = [self.writer(source, 3, 8 * BURST, times=100) for source in sources]
        for sender in senders:
            sender.submit()
        return senders

    def incast(self, remedy: str = "") -> list[Qp]:
        """Neither sender can congest port 3 alone, so the order of their starts does not matter."""
        for port in (1, 2):
            self.control.link(port, "rate=80mbit")
        self.control.link(3, f"{NARROW} {remedy}")
        senders = self.flood(1, 2)

        def has_suffered(port: int) -> bool:
            stats = self.control.stats(port)
            link = stats["congestion"]
            return bool(
                stats["resent_packets"] or link["pauses_received"] or link["rp_cnp_handled"]
            )

        wait_for(lambda: has_suffered(1) and has_suffered(2), "congestion at both senders")
        return senders

    def starved_flow(self) -> Qp:
        """Returns a QP from port 1 to port 2, whose write the pauses of port 3 have held up."""
        self.narrow("pfc=on")
        self.flood(1)
        victim = self.writer(1, 2)
        wait_for(lambda: self.control.congestion(1)["pauses_received"], "a pause")
        victim.submit()
        assert victim.send_cq.statuses() == [hw.WC_SUCCESS]
        return victim

    def slow_receiver(self) -> None:
        if not self.cards[0].roce:
            assert self.join(1, 2)[0].run(hw.WQE_SEND, b"waiting") == hw.WC_RNR_EXCEEDED
            return
        # Each wait takes 1.28 ms.
        sender, receiver = self.join(1, 2, rnr_timer=14)
        sender.post(hw.WQE_SEND, b"waiting")
        wait_for(lambda: self.control.stats(1)["errors"].get("rnr_nak_retry_err", 0) >= 30, "waits")
        receiver.rq.post(receiver.function.mr(8).sge())
        assert sender.send_cq.statuses() == [hw.WC_SUCCESS]

    def flapping_link(self) -> None:
        for _ in range(3):
            self.control.fault(2, "link-down 20ms")
            wait_for(lambda: self.control.stats(2)["link"] == "up", "the link")

    def crash(self) -> None:
        self.control.fault(2, "fatal")
        wait_for(lambda: self.control.stats(2)["link"] == "down", "the card to stop")


@pytest.fixture
def network(qprnicd: Launcher) -> Network:
    return Network.start(qprnicd)
