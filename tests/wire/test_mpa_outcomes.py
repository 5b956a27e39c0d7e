# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Watching iWARP changes nothing: each case ends alike on a hand-over and under a capture."""

import contextlib
import socket
import struct
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import pytest

from harness.control import FLAGS, Cards, Control
from harness.model.checks import errors, pattern
from harness.model.driver import Driver
from harness.model.ethernet import Ethernet
from harness.model.fixtures import Launcher
from harness.model.interface import hw
from harness.model.queues import Mr, Qp
from harness.model.waiting import wait_for

LENGTH = 30_000
NOWHERE = {"addr": 0, "key": 0xBAD00}
BAD_SGE = hw.sge(0, 1, 0xBAD00)
PORT = 7000
# How long a send waits for a receive.
GRACE_SECONDS = 0.5
OK, FLUSHED = hw.WC_SUCCESS, hw.WC_FLUSHED

Case = Callable[[Qp, Qp, Mr, Mr], None]


def bad_key(qp: Qp, peer: Qp, local: Mr, remote: Mr) -> None:
    qp.add(hw.WQE_WRITE, b"x", rdma=NOWHERE)


def past_the_end(qp: Qp, peer: Qp, local: Mr, remote: Mr) -> None:
    qp.add(hw.WQE_WRITE, [local.sge()], rdma=remote.at(1))


def short_receive(qp: Qp, peer: Qp, local: Mr, remote: Mr) -> None:
    peer.rq.post(remote.sge(1))
    qp.add(hw.WQE_SEND, [local.sge()])


def no_receive(qp: Qp, peer: Qp, local: Mr, remote: Mr) -> None:
    qp.add(hw.WQE_SEND)


def bad_local_key(qp: Qp, peer: Qp, local: Mr, remote: Mr) -> None:
    qp.add(hw.WQE_SEND, [BAD_SGE])


CASES: dict[Case, int] = {
    bad_key: hw.WC_REMOTE_ACCESS,
    past_the_end: hw.WC_REMOTE_ACCESS,
    short_receive: hw.WC_REMOTE_INVALID,
    no_receive: hw.WC_RNR_EXCEEDED,
    bad_local_key: hw.WC_LOCAL_PROTECTION,
}


@pytest.fixture
def paths(qprnicd: Launcher, tmp_path: Path) -> Iterator[list[tuple[Qp, Qp]]]:
    """Connections that are never captured, captured from the start, and captured once up."""
    with contextlib.ExitStack() as stack:
        plain, early, late = (Cards.start(qprnicd, "iwarp") for _ in range(3))
        stack.enter_context(early.control.capturing(1, tmp_path / "early"))
        connections = [cards.qps() for cards in (plain, early, late)]
        stack.enter_context(late.control.capturing(2, tmp_path / "late"))
        yield connections


def closing_of(qp: Qp) -> tuple[object, ...]:
    """All that the owner of a QP is told of its end."""
    reason = qp.function.event(hw.EVENT_CLOSED).connection.reason
    qp.settle()
    counted = errors(qp.function)
    # TCP repeats a segment whenever a busy host is slow to acknowledge it.
    counted.pop("recoverable_errors", None)
    return reason, qp.function.events(), [cqe.status for cqe in qp.recv_cq.poll()], counted


def was_retried(qp: Qp) -> bool:
    return "recoverable_errors" in errors(qp.function)


@pytest.mark.parametrize("case", CASES)
def test_a_failure_among_good_requests(paths: list[tuple[Qp, Qp]], case: Case) -> None:
    memory = []
    for qp, peer in paths:
        local, remote = qp.function.mr(pattern(LENGTH)), peer.function.mr(LENGTH)
        qp.add(hw.WQE_WRITE, b"a", rdma=remote.at())
        qp.add(hw.WQE_READ, [qp.function.mr(LENGTH).sge()], rdma=remote.at())
        case(qp, peer, local, remote)
        qp.post(hw.WQE_WRITE, b"b", rdma=remote.at())
        memory.append(remote)
    assert [qp.send_cq.statuses(4) for qp, _ in paths] == [[OK, OK, CASES[case], FLUSHED]] * 3
    assert [remote.read() for remote in memory] == [b"a" + bytes(LENGTH - 1)] * 3
    plain, *captured = ([closing_of(qp) for qp in ends] for ends in paths)
    assert captured == [plain] * 2
    # A hand-over tries again only while a send waits for a receive.
    assert [was_retried(qp) for qp in paths[0]] == [case is no_receive, False]


@pytest.mark.parametrize(
    ("state", "reason"), [(hw.QP_SQD, hw.CLOSE_ORDERLY), (hw.QP_ERROR, hw.CLOSE_RESET)]
)
def test_the_peer_learns_how_a_connection_was_closed(
    paths: list[tuple[Qp, Qp]], state: int, reason: int
) -> None:
    for qp, peer in paths:
        assert qp.run(hw.WQE_WRITE) == OK
        qp.modify(state=state)
        assert closing_of(qp) == closing_of(peer) == (reason, [], [], {})
    assert not any(map(was_retried, paths[0]))


@pytest.mark.long
def test_a_link_that_stays_down(paths: list[tuple[Qp, Qp]]) -> None:
    for qp, peer in paths:
        assert qp.run(hw.WQE_WRITE) == OK
        peer.function.write(hw.REG_PORT_CONTROL, 0)
        qp.post(hw.WQE_WRITE)
    assert [qp.send_cq.statuses() for qp, _ in paths] == [[hw.WC_RETRY_EXCEEDED]] * 3
    plain, *captured = ([closing_of(qp) for qp in ends] for ends in paths)
    # Only TCP has frames of its own to lose on the dead link, as many as its timers send.
    for _, (*_, counted) in captured:
        counted.pop("tx_discards_phy", None)
    assert captured == [plain] * 2


def test_a_send_is_complete_only_once_it_has_a_receive(paths: list[tuple[Qp, Qp]]) -> None:
    for qp, peer in paths:
        count = qp.sq.depth
        for _ in range(count):
            qp.add(hw.WQE_SEND)
        posted = time.monotonic()
        qp.submit()
        wait_for(lambda peer=peer: errors(peer.function).get("out_of_buffer"), "the first send")
        early = [cqe.status for cqe in qp.send_cq.poll()]
        assert OK not in early
        for _ in range(count):
            peer.rq.post()
        # A busy host can hold the receives up for longer than a send waits.
        if time.monotonic() - posted < GRACE_SECONDS:
            assert not early
            assert qp.send_cq.statuses(count) == peer.recv_cq.statuses(count) == [OK] * count


class Router:
    """A guest's own stack, which passes IP packets on by their destination."""

    def __init__(self, driver: Driver, *neighbours: Driver) -> None:
        self._mac, self._rings = driver.mac, Ethernet(driver)
        self._routes = {socket.inet_aton(each.addr): each.mac for each in neighbours}

    def until(self, condition: Callable[[], object]) -> None:
        def forward() -> object:
            for frame in self._rings.poll():
                self._rings.send(self._routes[frame[30:34]] + self._mac + frame[12:])
            return condition()

        wait_for(forward, "a routed connection")


@pytest.mark.parametrize("captured", [False, True], ids=["plain", "captured"])
@pytest.mark.parametrize("protocol", ["iwarp", "roce"])
def test_a_connection_through_a_guest_that_routes(
    qprnicd: Launcher, tmp_path: Path, protocol: str, captured: bool
) -> None:
    daemon = qprnicd("iwarp", protocol, "iwarp", flags=FLAGS)
    client, gateway, server = daemon.driver(0), daemon.driver(1), daemon.driver(2, "10.72.0.3")
    router = Router(gateway, client, server)
    active, passive, target = client.qp(), server.qp(), server.mr(6)
    server.listen(PORT)
    with Control(daemon).capturing(1, tmp_path / "pcap") if captured else contextlib.nullcontext():
        client.connect(active, server.addr, PORT, gateway.mac)
        router.until(lambda: server.eq.ready() or client.eq.ready())
        assert client.events() == []
        server.accept(server.event(hw.EVENT_CONNECT_REQUEST).id, passive)
        active.post(hw.WQE_WRITE, b"routed", rdma=target.at())
        router.until(lambda: target.read() == b"routed")


def checksum(data: bytes) -> bytes:
    return struct.pack("!H", -int.from_bytes(data) % 0xFFFF)


def reset_for(syn: bytes) -> bytes:
    """What a guest's TCP answers for a port on which nothing listens."""
    addresses, ports = syn[30:34] + syn[26:30], syn[36:38] + syn[34:36]
    tcp = ports + struct.pack("!IIBBH", 0, (int.from_bytes(syn[38:42]) + 1) % 2**32, 0x50, 0x14, 0)
    tcp += checksum(addresses + struct.pack("!HH", socket.IPPROTO_TCP, 20) + tcp) + bytes(2)
    ip = struct.pack("!BxH4xBB", 0x45, 40, 64, socket.IPPROTO_TCP)
    return syn[6:12] + syn[:6] + syn[12:14] + ip + checksum(ip + addresses) + addresses + tcp


@pytest.mark.parametrize("captured", [False, True], ids=["plain", "captured"])
def test_nobody_listens(iwarp_cards: Cards, tmp_path: Path, captured: bool) -> None:
    control, client, server = iwarp_cards.control, iwarp_cards.first, iwarp_cards.second
    stack = Ethernet(server)
    with control.capturing(1, tmp_path / "pcap") if captured else contextlib.nullcontext():
        client.connect(client.qp(), client.addr, PORT, client.mac)
        assert client.eq.ready()
        assert client.event(hw.EVENT_CLOSED).connection.reason == hw.CLOSE_REFUSED
        client.connect(client.qp(), server.addr, PORT, server.mac)
        stack.send(reset_for(wait_for(stack.poll, "a SYN")[0]))
        assert client.event(hw.EVENT_CLOSED).connection.reason == hw.CLOSE_REFUSED
