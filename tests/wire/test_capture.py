# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""qprnicctl capture, of RoCE traffic that never leaves qprnicd."""

import signal
from pathlib import Path

import pytest

from harness import tshark
from harness.control import FLAGS, Cards, Control
from harness.model.driver import QKEY, join
from harness.model.ethernet import Ethernet
from harness.model.fixtures import Launcher
from harness.model.interface import hw
from harness.model.waiting import SECONDS
from harness.traffic import exercise

INCOMPLETE = 3
MIB = 1 << 20


@pytest.fixture
def pcap(tmp_path: Path) -> Path:
    return tmp_path / "capture.pcap"


@pytest.mark.parametrize("addresses", [("10.71.0.1", "10.71.0.2"), ("fd00::1", "fd00::2")])
def test_wireshark_counts_what_the_adapter_does(
    qprnicd: Launcher, pcap: Path, addresses: tuple[str, str]
) -> None:
    daemon = qprnicd("roce", "roce", flags=FLAGS)
    control = Control(daemon)
    first, second = (daemon.driver(index, address) for index, address in enumerate(addresses))
    with control.capture(1, pcap):
        for near, far in ((first, second), (second, first), (first, first)):
            for length in (17, 50_003):
                exercise(*join(near.qp(), far.qp()), length)
            source, target = near.mr(3001), far.mr(3001)
            for kind in (hw.QP_RC, hw.QP_UC):
                client, server = join(near.qp(kind=kind), far.qp(kind=kind))
                for opcode in (hw.WQE_SEND_IMM, hw.WQE_WRITE_IMM):
                    for length in (0, 3001):
                        server.rq.post(target.sge())
                        assert not client.run(opcode, [source.sge(0, length)], rdma=target.at())
            receiver = far.ud_qp()
            to = {"address": far.address(), "qpn": receiver.number, "qkey": QKEY}
            assert not near.ud_qp().run(hw.WQE_SEND, b"datagram!", datagram=to)

    received, sent = tshark.roce_opcodes(pcap, first.mac.hex(":"))
    assert (received, sent) == (first.opcodes(hw.RX), first.opcodes(hw.TX))
    assert len(received) > 25
    shown = control.stats(1)["rx_opcodes"]
    assert {int(op, 16): (n["packets"], n["bytes"]) for op, n in shown.items()} == received


def test_wireshark_finds_each_field_where_it_belongs(roce_cards: Cards, pcap: Path) -> None:
    client, server = roce_cards.qps(send_psn=77, recv_psn=77)
    found, target = roce_cards.first.mr(8), roce_cards.second.mr((1234).to_bytes(8, "little"))
    with roce_cards.control.capture(2, pcap):
        swap = target.at(operand=5678, compare=1234)
        assert not client.run(hw.WQE_COMPARE_SWAP, [found.sge()], rdma=swap)
        assert not client.run(hw.WQE_WRITE, b"12345", rdma=target.at())

    names = "bth.destqp bth.psn bth.padcnt reth.dmalen atomiceth.swapdt atomiceth.cmpdt"
    fields = [f"infiniband.{name}" for name in (*names.split(), "atomicacketh.origremdt")]
    frames = tshark.decode(pcap, *fields, "udp.srcport")
    assert [[int(frame[name], 0) for name in fields if frame[name]] for frame in frames] == [
        [server.number, 77, 0, 5678, 1234],
        [client.number, 77, 0, 1234],
        [server.number, 78, 3, 5],
        [client.number, 78, 0],
    ]
    (source_port,) = {int(frame["udp.srcport"]) for frame in frames}
    assert source_port >= 0xC000


def test_a_capture_ends_at_its_count_and_cuts_frames_to_its_snaplen(
    cards: Cards, pcap: Path
) -> None:
    frame = cards.second.mac + cards.first.mac + b"\x88\xb5" + bytes(range(100))
    with cards.control.capturing(1, pcap, "count=2", "snaplen=20") as capture:
        Ethernet(cards.first).send(frame, frame, frame)
        assert capture.wait(SECONDS) == 0
        assert capture.stderr.read() == "qprnicctl: 2 frames captured, 0 lost\n"
    records = pcap.read_bytes()[24:]
    lengths = (20).to_bytes(4, "little") + len(frame).to_bytes(4, "little")
    assert [records[8:36], records[44:]] == [lengths + frame[:20]] * 2


def test_a_reader_that_stops_loses_frames_and_is_told_how_many(
    roce_cards: Cards, pcap: Path
) -> None:
    client, _ = roce_cards.qps(mtu=4096)
    source, target = roce_cards.first.mr(MIB), roce_cards.second.mr(MIB)
    with roce_cards.control.capturing(1, pcap) as capture:
        capture.send_signal(signal.SIGSTOP)
        for _ in range(70):
            assert not client.run(hw.WQE_WRITE, [source.sge()], rdma=target.at())
        capture.send_signal(signal.SIGINT)
        capture.send_signal(signal.SIGCONT)
        assert capture.wait(SECONDS) == INCOMPLETE
        words = capture.stderr.read().split()
    pcap.unlink()
    captured, lost = int(words[1]), int(words[4])
    stats = roce_cards.control.stats(1)
    assert lost > 0
    assert captured + lost == stats["rx_frames"] + stats["tx_frames"]


@pytest.mark.parametrize("victim", ["qprnicctl", "qprnicd"])
def test_either_end_of_a_capture_may_go(qprnicd: Launcher, pcap: Path, victim: str) -> None:
    daemon = qprnicd("roce", "roce", flags=FLAGS)
    qps = join(daemon.driver(0).qp(), daemon.driver(1).qp())
    with Control(daemon).capturing(1, pcap) as capture:
        if victim == "qprnicctl":
            capture.kill()
            exercise(*qps, 50_000)
        else:
            daemon.process.terminate()
            assert capture.wait(SECONDS) == 0
            assert daemon.process.wait(SECONDS) == 0
