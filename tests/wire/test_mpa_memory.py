# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The memory of qprnicd, as iWARP connections on TCP come and go."""

import random
import re
from pathlib import Path

import pytest

from harness.control import FLAGS, Control
from harness.model import daemon as daemons
from harness.model.driver import Driver
from harness.model.fixtures import Launcher
from harness.model.interface import hw
from harness.model.queues import Qp
from qprnic_lab import product

PORT = 7000
LONGEST = 1 << 20
MIB = 1 << 20

End = tuple[Driver, Qp, int]


class Churn:
    def __init__(self, qprnicd: Launcher) -> None:
        daemon = qprnicd("iwarp", "iwarp", flags=FLAGS)
        # A delay puts the connections on TCP.
        Control(daemon).link(1, "delay=10us")
        self._status = Path(f"/proc/{daemon.process.pid}/status")
        self._drivers = daemon.driver(0), daemon.driver(1)
        self._near, self._far = (driver.mr(LONGEST) for driver in self._drivers)
        self._drivers[1].listen(PORT)
        self._chance = random.Random(1)
        self._live: list[tuple[End, End]] = []

    def resident(self) -> int:
        return int(re.search(r"RssAnon:\s+(\d+) kB", self._status.read_text())[1]) << 10

    def open(self, length: int) -> None:
        client, server = self._drivers
        cqs = client.cq(depth=4), server.cq(depth=4)
        active, passive = (
            driver.qp(send_cq=cq, recv_cq=cq, depth=2)
            for driver, cq in zip(self._drivers, cqs, strict=True)
        )
        number = client.connect(active, server.addr, PORT, server.mac)
        request = server.event(hw.EVENT_CONNECT_REQUEST).id
        server.accept(request, passive)
        client.event(hw.EVENT_ESTABLISHED)
        opcode = self._chance.choice([hw.WQE_WRITE, hw.WQE_READ])
        status = active.run(opcode, [self._near.sge(0, length)], rdma=self._far.at())
        assert status == hw.WC_SUCCESS
        self._live.append(((client, active, number), (server, passive, request)))

    def close_all_but(self, count: int) -> None:
        while len(self._live) > count:
            ends = self._live.pop(self._chance.randrange(len(self._live)))
            ends[0][1].modify(state=self._chance.choice([hw.QP_SQD, hw.QP_ERROR]))
            for driver, qp, number in ends:
                driver.event(hw.EVENT_CLOSED)
                driver.command(hw.CMD_RELEASE_CONNECTION, number)
                driver.command(hw.CMD_DESTROY_QP, qp.number)
                driver.command(hw.CMD_DESTROY_CQ, qp.send_cq.number)
                driver.events()

    def run(self, connections: int) -> None:
        for _ in range(connections):
            self.open(int(LONGEST ** self._chance.random()))
            self.close_all_but(self._chance.randrange(9))


@pytest.fixture
def churn(qprnicd: Launcher, monkeypatch: pytest.MonkeyPatch) -> Churn:
    # The sanitizer has an allocator of its own, which holds on to what is freed.
    monkeypatch.setattr(daemons, "program", product.adapter)
    return Churn(qprnicd)


@pytest.mark.long
def test_it_levels_off_over_thousands_of_connections(churn: Churn) -> None:
    # These connections fill the ring of reasons, whose pages are touched one by one.
    churn.run(2000)
    settled = churn.resident()
    churn.run(3000)
    assert churn.resident() < settled + 1.5 * MIB


@pytest.mark.long
def test_the_buffers_of_a_burst_go_back_to_the_host(churn: Churn) -> None:
    before = churn.resident()
    for _ in range(200):
        churn.open(100_000)
    grown = churn.resident() - before
    assert grown > 10 * MIB
    churn.close_all_but(8)
    assert churn.resident() - before < grown / 2
