# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Two adapters of one qprnicd, whose hand-over gives way to MPA for a capture or a fault."""

import contextlib
import random
from pathlib import Path

import pytest

from harness import control, tshark
from harness.control import Control
from harness.model.driver import Driver, join
from harness.model.fixtures import Launcher
from harness.model.interface import hw
from harness.model.queues import Qp
from harness.traffic import exercise

SIZES = (0, 1, 2, 3, 1404, 1405, 8928, 8929, 100_001)
NO_TUN = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none /dev/net && exec "$@"', "sh"]


def start(
    qprnicd: Launcher, family: int = 4, mtu: int = hw.MAX_MTU
) -> tuple[Control, Driver, Driver]:
    daemon = qprnicd("iwarp", "iwarp", flags=control.FLAGS)
    drivers = (daemon.driver(k, f"fd71::{k + 1}" if family == 6 else None, mtu=mtu) for k in (0, 1))
    return Control(daemon), *drivers


def transfer(one: Qp, other: Qp, sizes: tuple[int, ...] = SIZES) -> None:
    """A write, a read and a send of each size, each passing on what the one before brought."""
    for size in sizes:
        data = random.Random(size).randbytes(size)
        source, there = one.function.mr(data + b"."), other.function.mr(size + 1)
        back, received = one.function.mr(size + 1), other.function.mr(size + 1)
        other.rq.post(received.sge())
        one.add(hw.WQE_WRITE, [source.sge(0, size)], rdma=there.at())
        one.add(hw.WQE_READ, [back.sge(0, size)], rdma=there.at())
        one.post(hw.WQE_SEND, [back.sge(0, size)], flags=hw.WQE_SIGNALED | hw.WQE_FENCE)
        assert one.send_cq.statuses(3) + other.recv_cq.statuses() == [hw.WC_SUCCESS] * 4
        assert received.read() == data + b"\0"


def counted(driver: Driver) -> tuple[tshark.Opcodes, tshark.Opcodes]:
    return driver.opcodes(hw.RX), driver.opcodes(hw.TX)


@pytest.mark.parametrize(("family", "mtu"), [(4, 9000), (6, 1500)])
def test_counts_are_the_same_on_every_path_and_in_wireshark(
    qprnicd: Launcher, tmp_path: Path, family: int, mtu: int
) -> None:
    views = []
    for captured in (False, True):
        ctl, client, server = start(qprnicd, family, mtu)
        with ctl.capture(1, tmp_path / "pcap") if captured else contextlib.nullcontext():
            active, passive = join(client.qp(), server.qp())
            transfer(passive, active)
            transfer(active, passive)
            nowhere = {"addr": 0, "key": 0xBAD00}
            assert (
                active.run(hw.WQE_READ, [client.mr(1).sge()], rdma=nowhere) == hw.WC_REMOTE_ACCESS
            )
        for end in (client, server) if captured else ():
            # TCP repeats a segment whenever a busy host is slow to acknowledge it.
            end.ignored_counters.add("recoverable_errors")
        views.append([(counted(end), end.counters()) for end in (client, server)])
    assert views[0] == views[1]
    assert tshark.iwarp_opcodes(tmp_path / "pcap", client.mac.hex(":")) == counted(client)


@pytest.mark.parametrize("sender", ["initiator", "responder"])
def test_a_capture_moves_connections_that_are_up(
    qprnicd: Launcher, tmp_path: Path, sender: str
) -> None:
    ctl, client, server = start(qprnicd)
    ends = join(client.qp(), server.qp())
    one, other = ends if sender == "initiator" else ends[::-1]
    transfer(one, other, (1,))
    with ctl.capture(2, tmp_path / "pcap"):
        transfer(one, other, (1,))
    seen = tshark.iwarp_opcodes(tmp_path / "pcap", one.function.mac.hex(":"))
    assert seen == ({2: (1, 15)}, {0: (1, 15), 1: (1, 46), 3: (1, 19)})
    transfer(other, one)
    assert client.events() == server.events() == []

    one.modify(state=hw.QP_SQD)
    for driver in (client, server):
        assert driver.event(hw.EVENT_CLOSED).connection.reason == hw.CLOSE_ORDERLY


def test_a_move_in_the_middle_of_a_message_loses_nothing(qprnicd: Launcher, tmp_path: Path) -> None:
    """The adapter fails a read whose response misses or repeats a segment."""
    ctl, client, server = start(qprnicd, mtu=1500)
    qp, _ = join(client.qp(depth=1024, send_cq=client.cq(depth=1024)), server.qp(), ord=1)
    data = random.Random(1).randbytes(1 << 20)
    there, back = server.mr(data), client.mr(len(data))
    for _ in range(qp.sq.depth - 1):
        qp.add(hw.WQE_READ, [back.sge()], rdma=there.at())
    qp.submit()
    with ctl.capturing(1, tmp_path / "pcap", "snaplen=64"):
        completions = qp.send_cq.poll()
        qp.post(hw.WQE_READ, [back.sge()], rdma=there.at())
        completions += qp.send_cq.wait(min(3, qp.sq.depth - len(completions)))
    assert {completion.status for completion in completions} == {hw.WC_SUCCESS}
    assert back.read() == data
    assert ctl.stats(1)["rx_frames"] > 0


@pytest.mark.parametrize("up_already", [False, True])
@pytest.mark.parametrize(
    "faults", [("drop 5%", "reorder 5%", "duplicate 5%"), ("corrupt 5%",)], ids=["loss", "damage"]
)
def test_data_survives_a_bad_link(
    qprnicd: Launcher, faults: tuple[str, ...], up_already: bool
) -> None:
    ctl, client, server = start(qprnicd, mtu=1500)
    ends = join(client.qp(), server.qp()) if up_already else None
    for seed, fault in enumerate(faults):
        ctl.fault(1, f"{fault} seed={seed + 1}")
    exercise(*(ends or join(client.qp(), server.qp())), 400_000)
    assert all(ctl.hits(1))
    assert counted(client) == counted(server)[::-1]
    for end in (client, server):
        assert end.counters()["recoverable_errors"] > 0
        assert not {"mpa_crc_errors", "mpa_stream_errors"} & {*end.counters()}


@pytest.mark.long
def test_a_move_that_cannot_finish_closes_both_ends(qprnicd: Launcher) -> None:
    ctl, client, server = start(qprnicd)
    qp, _ = join(client.qp(), server.qp())
    ctl.fault(1, "drop 100%")
    assert qp.run(hw.WQE_SEND) == hw.WC_FLUSHED
    for end in (client, server):
        assert end.event(hw.EVENT_CLOSED).connection.reason == hw.CLOSE_TIMEOUT


def test_an_adapter_can_reach_itself(qprnicd: Launcher, tmp_path: Path) -> None:
    ctl, driver, _ = start(qprnicd)
    with ctl.capture(1, tmp_path / "pcap"):
        transfer(*join(driver.qp(), driver.qp()), (1, 20_000))
    assert tshark.iwarp_opcodes(tmp_path / "pcap", driver.mac.hex(":")) == counted(driver)


def test_both_ends_tag_their_frames(qprnicd: Launcher, tmp_path: Path) -> None:
    ctl, client, server = start(qprnicd)
    active, passive = client.qp(), server.qp()
    server.listen(7000)
    with ctl.capture(1, tmp_path / "pcap"):
        client.connect(active, server.addr, 7000, server.mac, vlan=71)
        server.accept(server.event(hw.EVENT_CONNECT_REQUEST).id, passive)
        client.event(hw.EVENT_ESTABLISHED)
        transfer(active, passive, (20_000,))
    assert {frame["vlan.id"] for frame in tshark.decode(tmp_path / "pcap", "vlan.id")} == {"71"}


def test_without_tcp_a_capture_disturbs_nothing_and_says_why(
    qprnicd: Launcher, tmp_path: Path
) -> None:
    daemon = qprnicd("iwarp", "iwarp", flags=control.FLAGS, prefix=NO_TUN)
    with Control(daemon).capture(1, tmp_path / "pcap"):
        transfer(*join(daemon.driver(0).qp(), daemon.driver(1).qp()), (1,))
    assert "miss iWARP connections: cannot open /dev/net/tun" in daemon.log()


def test_a_guest_that_dies_is_missed_at_once_also_over_tcp(qprnicd: Launcher) -> None:
    ctl, client, server = start(qprnicd)
    ctl.fault(1, "drop nth=1000000")
    active, passive = join(client.qp(), server.qp())
    transfer(active, passive, (1,))
    server.close()
    assert client.event(hw.EVENT_CLOSED).connection.reason == hw.CLOSE_RESET
    assert active.state == hw.QP_ERROR


@pytest.mark.parametrize(("family", "field"), [(4, "ip.dsfield"), (6, "ipv6.tclass")])
@pytest.mark.parametrize("handed_over_first", [False, True])
def test_each_end_sends_with_its_own_type_of_service(
    qprnicd: Launcher, tmp_path: Path, family: int, field: str, handed_over_first: bool
) -> None:
    ctl, client, server = start(qprnicd, family)
    active, passive, pcap = client.qp(), server.qp(), tmp_path / "tos.pcap"

    def connect() -> None:
        server.listen(7000, tos=0x48)
        client.connect(active, server.addr, 7000, server.mac, tos=0x6A)
        server.accept(server.event(hw.EVENT_CONNECT_REQUEST).id, passive)
        client.event(hw.EVENT_ESTABLISHED)
        server.event(hw.EVENT_ESTABLISHED)

    if handed_over_first:
        connect()
    with ctl.capture(1, pcap):
        if not handed_over_first:
            connect()
        transfer(active, passive, (100,))
    # TCP adds ECT(0) to its data, and has no ECN bits on the rest.
    seen = {
        (frame["eth.src"], int(frame[field], 0) - 2 * (frame["tcp.len"] != "0"))
        for frame in tshark.decode(pcap, "eth.src", "tcp.len", field)
    }
    assert seen == {(client.mac.hex(":"), 0x68), (server.mac.hex(":"), 0x48)}
