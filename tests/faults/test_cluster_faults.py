# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Faults that keep to one pair of ports, and faults that start later."""

import itertools
import time

import pytest

from harness.control import FLAGS, Cards, Control
from harness.model.driver import Driver, join
from harness.model.ethernet import Ethernet
from harness.model.fixtures import Launcher
from harness.model.interface import hw
from harness.model.waiting import wait_for
from harness.traffic import exercise

PORTS = (1, 2, 3)


def cluster(qprnicd: Launcher, protocol: str) -> tuple[Control, list[Driver]]:
    daemon = qprnicd(*[protocol] * len(PORTS), flags=FLAGS)
    return Control(daemon), [daemon.driver(port - 1) for port in PORTS]


@pytest.mark.parametrize("link", ["delay=off", "delay=1ms"])
@pytest.mark.parametrize("broadcast", [False, True])
@pytest.mark.parametrize(
    ("words", "cut"),
    [("", {(1, 2), (2, 1)}), ("direction=tx", {(1, 2)}), ("direction=rx", {(2, 1)})],
)
def test_a_partition_is_one_command(
    qprnicd: Launcher, words: str, cut: set[tuple[int, int]], broadcast: bool, link: str
) -> None:
    control, drivers = cluster(qprnicd, "roce")
    rings, heard = [Ethernet(driver) for driver in drivers], set()
    # The switch learns the ports, and so floods nothing that is for one.
    for ring, driver in zip(rings, drivers, strict=True):
        ring.send((driver.mac * 2).ljust(60))
    control.link(1, link)
    control.fault(1, f"drop peer=2 {words}")
    pairs = set(itertools.permutations(PORTS, 2))
    for source, to in sorted(pairs):
        address = b"\xff" * 6 if broadcast else drivers[to - 1].mac
        rings[source - 1].send((address + drivers[source - 1].mac).ljust(60))

    def all_came() -> bool:
        heard.update((frame[11], to) for to in PORTS for frame in rings[to - 1].poll())
        return heard >= pairs - cut and control.hits(1) == [len(cut) * (1 + broadcast)]

    wait_for(all_came, "the frames")
    assert heard == pairs - cut


@pytest.mark.parametrize("protocol", ["roce", "iwarp"])
def test_connections_to_others_go_on_and_the_cut_one_mends(
    qprnicd: Launcher, protocol: str
) -> None:
    control, (first, second, third) = cluster(qprnicd, protocol)
    cut, _ = join(first.qp(), second.qp())
    source, target = first.mr(b"late"), second.mr(4)
    control.fault(1, "drop peer=2")
    cut.post(hw.WQE_WRITE, [source.sge()], rdma=target.at())
    exercise(*join(first.qp(), third.qp()), 5000)
    assert wait_for(lambda: control.hits(1)[0], "a hit") and target.read() == bytes(4)
    control.qprnicctl("fault", "clear")
    # The QP has no timeout, so it takes one more request to show its peer what was lost.
    cut.post(hw.WQE_WRITE)
    assert (cut.send_cq.statuses(2), target.read()) == ([hw.WC_SUCCESS] * 2, b"late")


@pytest.mark.parametrize("protocol", ["roce", "iwarp"])
@pytest.mark.parametrize("words", ["qp-error", "fail-wr status=rem-op-err"])
def test_a_verb_fault_keeps_to_the_qps_of_that_peer(
    qprnicd: Launcher, protocol: str, words: str
) -> None:
    control, (first, *others) = cluster(qprnicd, protocol)
    (spared, _), (struck, _) = (join(first.qp(), other.qp()) for other in others)
    control.fault(1, f"{words} peer=3")
    assert spared.run(hw.WQE_WRITE) == hw.WC_SUCCESS
    assert struck.run(hw.WQE_WRITE) != hw.WC_SUCCESS
    assert control.hits(1) == [1]


def test_only_that_peers_connections_are_refused(qprnicd: Launcher) -> None:
    control, (first, second, third) = cluster(qprnicd, "iwarp")
    control.fault(1, "refuse-connection peer=2")
    join(third.qp(), first.qp())
    first.listen(7000)
    second.connect(second.qp(), first.addr, 7000, first.mac)
    assert second.event(hw.EVENT_CLOSED).connection.reason == hw.CLOSE_REFUSED


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("drop peer=9", "there is no port '9'"),
        ("drop peer=1", "peer must be another port"),
        ("link-down peer=2", "link-down takes no peer"),
        ("drop after=5", "after '5' is ambiguous"),
        ("link-up after=5s", "link-up takes no after"),
    ],
)
def test_a_wrong_peer_or_start_is_refused(roce_cards: Cards, words: str, cause: str) -> None:
    assert cause in roce_cards.control.run("fault", "add", 1, words).stderr
    assert roce_cards.control.hits(1) == []


def test_a_fault_that_waits_sees_nothing_and_can_be_cleared(cards: Cards) -> None:
    for words in ("drop", "fatal", "fail-wr status=rem-op-err"):
        cards.control.fault(1, f"{words} after=10min")
    exercise(*cards.qps(), 5000)
    listed = cards.control.qprnicctl("fault", "clear")
    assert [(fault["state"], fault["seen"]) for fault in listed] == [("waiting", 0)] * 3


def test_a_fault_starts_after_its_time(roce_cards: Cards) -> None:
    (qp, _), started = roce_cards.qps(), time.monotonic()
    roce_cards.control.fault(1, "link-down 1ms after=200ms")
    roce_cards.control.fault(1, "fail-wr status=rem-op-err after=200ms")
    roce_cards.first.event(hw.EVENT_LINK)
    assert time.monotonic() - started > 0.2

    def states() -> list[str]:
        return [fault["state"] for fault in roce_cards.control.qprnicctl("fault", "list")]

    wait_for(lambda: states() == ["spent", "active"], "the faults to start")
    assert qp.run(hw.WQE_WRITE) == hw.WC_REMOTE_OPERATION


def test_a_late_fault_with_nothing_to_strike_says_so(qprnicd: Launcher) -> None:
    daemon = qprnicd("roce", flags=FLAGS)
    Control(daemon).fault(1, "qp-error after=1ms")
    wait_for(lambda: "has no working QP" in daemon.log(), "the message")
    (fault,) = Control(daemon).qprnicctl("fault", "list")
    assert (fault["state"], fault["hits"]) == ("spent", 0)
