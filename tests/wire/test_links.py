# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Links in a running qprnicd. Times are held only to a least value, which no load can spoil."""

import subprocess
import time
from pathlib import Path

import pytest

from harness import tshark
from harness.control import FLAGS, Cards, Control
from harness.model import roce_peer
from harness.model.checks import errors, pattern
from harness.model.daemon import program
from harness.model.driver import QKEY, join
from harness.model.ethernet import Ethernet
from harness.model.fixtures import Launcher, Scripted
from harness.model.interface import hw
from harness.model.queues import Qp
from harness.model.roce_peer import CNP
from harness.model.waiting import SECONDS, wait_for
from harness.traffic import Incast, exercise

USAGE = 2
CLEAR = dict.fromkeys(("rate", "delay", "jitter", "ecn", "pfc"), "off") | {"buffer": "auto"}

ACCEPTED = {
    "rate=400mbit": "rate=400mbit buffer=auto room=488kib",
    "RATE 400Mbit": "rate=400mbit",
    "--rate=400 Mbit/s\r": "rate=400mbit",
    "rate=2.5\u00a0Gb/s": "rate=2.5gbit",
    "rate=50MB/s": "rate=400mbit",
    "rate=50mbyte/s": "rate=400mbit",
    "rate=1mibit": "rate=1.048576mbit room=32kib",
    "rate=0.1gbit": "rate=100mbit",
    "rate=1e9bit": "rate=1gbit",
    "delay 2 ms jitter 100usec": "delay=2ms jitter=100us room=4mib",
    "delay=0.5s jitter=0": "delay=500ms jitter=off",
    "delay=0ms rate=off": "delay=off rate=off",
    "buffer=1mib": "buffer=1mib",
    "buffer=1 MB": "buffer=1mib",
    "buffer=256k": "buffer=256kib",
    "buffer=100000": "buffer=100000b",
    "ecn=ON pfc on": "ecn=on pfc=on",
    "rate=1gbit,delay=1ms": "rate=1gbit delay=1ms",
    "buffer=100000, rate=1 Gb/s,ecn on": "buffer=100000b rate=1gbit ecn=on",
}
REFUSED = {
    "rate=400": "rate '400' is ambiguous",
    "rate=400M": "rate '400M' is ambiguous",
    "rate=400mbps": "rate '400mbps' is ambiguous",
    "rate=10 Gbps": "rate '10Gbps' is ambiguous",
    "rate=400mb/s": "rate '400mb/s' is ambiguous",
    "rate=2,5gbit": "rate '2,5gbit' is ambiguous",
    "rate=,5gbit": "rate ',5gbit' is ambiguous",
    "rate=1gbit,": "rate '1gbit,' is ambiguous",
    "delay=2": "delay '2' is ambiguous",
    "delay=2m": "delay '2m' is ambiguous",
    "rate=fast": "rate 'fast' is not like 400mbit",
    "rate=-1gbit": "is not like 400mbit",
    "rate=99kbit": "from 100kbit to 400gbit",
    "rate=1e999gbit": "from 100kbit to 400gbit",
    "delay=11s": "from 1us to 10s",
    "jitter=1ms": "jitter 1ms needs a delay",
    "buffer=1000": "from 32kib to 64mib",
    "buffer=1mbit": "buffer '1mbit' is not like",
    "ecn=maybe": "ecn must be on or off",
    "ecn": "'ecn' needs a value",
    "loss=1%": "there is no setting 'loss'",
    "rate=1gbit rate=2gbit": "rate is given twice",
    "rate=" + "1" * 40: "more than 32 characters",
    "": "give a port and settings",
}


def settings(row: dict) -> dict:
    return {key: row[key] for key in CLEAR}


def test_values_are_taken_as_people_and_tc_write_them(qprnicd: Launcher) -> None:
    control = Control(qprnicd("roce", flags=FLAGS))
    for typed, shown in ACCEPTED.items():
        (row,) = control.qprnicctl("link", "set", 1, typed)
        assert dict(word.split("=") for word in shown.split()).items() <= row.items(), typed
        assert settings(control.qprnicctl("link", "clear")[0]) == CLEAR


def test_what_is_ambiguous_or_wrong_is_refused_by_name_and_changes_nothing(
    qprnicd: Launcher,
) -> None:
    control = Control(qprnicd("roce", flags=FLAGS))
    for typed, cause in REFUSED.items():
        done = control.run("link", "set", 1, *(["pfc=on", typed] if typed else []))
        assert (done.returncode, cause in done.stderr) == (USAGE, True), (typed, done.stderr)
    assert settings(control.qprnicctl("link", "show")[0]) == CLEAR


def test_settings_come_with_the_adapter_and_change_one_by_one(qprnicd: Launcher) -> None:
    spec = "socket=own,name=slow,rate=1 Gbit/s, delay=2ms,jitter=1ms,buffer=1mib,ecn=on,pfc=on"
    control = Control(qprnicd("roce", flags=[*FLAGS, "--adapter", spec]))
    control.link("slow", "rate=2gbit ecn=off")
    assert control.run("link").stdout.splitlines() == [
        "PORT  NAME  RATE   DELAY  JITTER  BUFFER  ECN  PFC  ROOM",
        "1     slow  2gbit  2ms    1ms     1mib    off  on   1mib",
        "2     -     off    off    off     auto    off  off  -",
    ]
    assert "jitter 1ms needs a delay" in control.run("link", "set", 1, "delay=off").stderr


@pytest.mark.parametrize("typed", ["rate=400mbps", "jitter=1ms"])
def test_an_adapter_with_a_wrong_link_does_not_start(typed: str, tmp_path: Path) -> None:
    command = [program(), "--adapter", f"socket=unused,{typed}"]
    done = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, timeout=SECONDS, check=False
    )
    assert (done.returncode, REFUSED[typed] in done.stderr) == (USAGE, True)


def test_the_driver_is_told_the_rate_and_the_pauses(cards: Cards) -> None:
    def mode() -> tuple[int, int]:
        return cards.first.read(hw.REG_LINK_SPEED), cards.first.read(hw.REG_LINK_PAUSE)

    cards.control.link(1, "rate=400mbit pfc=on")
    assert (cards.first.events(), mode()) == ([(hw.EVENT_LINK, 0)], (400, hw.PAUSE_TX))
    for port, words, expected in [
        (2, "pfc=on", (400, hw.PAUSE_TX | hw.PAUSE_RX)),
        (1, "rate=100kbit pfc=off", (1, hw.PAUSE_RX)),
        (1, "rate=off", (0, hw.PAUSE_RX)),
    ]:
        cards.control.link(port, words)
        assert (cards.first.events(), mode()) == ([(hw.EVENT_LINK, 0)], expected)


def seconds_to_move(qp: Qp, peer: Qp, opcode: int, length: int) -> float:
    near, far = qp.function.mr(pattern(length)), peer.function.mr(length)
    started = time.monotonic()
    assert qp.run(opcode, [near.sge()], rdma=far.at()) == hw.WC_SUCCESS
    seconds = time.monotonic() - started
    assert near.read() == far.read()
    return seconds


@pytest.mark.parametrize("port", [1, 2])
def test_a_connection_that_is_open_meets_a_new_rate_and_delay(cards: Cards, port: int) -> None:
    qps = cards.qps()
    cards.control.link(port, "rate=10mbit")
    for opcode in (hw.WQE_WRITE, hw.WQE_READ):
        assert seconds_to_move(*qps, opcode, 125_000) > 0.1
    cards.control.link(port, "rate=off delay=50ms")
    assert seconds_to_move(*qps, hw.WQE_READ, 8) > 0.1
    cards.control.qprnicctl("link", "clear")
    exercise(*qps, 100_000)


@pytest.mark.parametrize("words", ["rate=2gbit", "rate=25gbit delay=1ms jitter=1ms ecn=on pfc=on"])
def test_data_is_whole_and_packets_add_up(cards: Cards, words: str) -> None:
    for port in (1, 2):
        cards.control.link(port, words)
    exercise(*cards.qps(), 1 << 20)
    assert cards.first.opcodes(hw.TX) == cards.second.opcodes(hw.RX)
    assert cards.second.opcodes(hw.TX) == cards.first.opcodes(hw.RX)


def test_ethernet_is_held_back_and_loses_nothing(roce_cards: Cards) -> None:
    near, far = Ethernet(roce_cards.first), Ethernet(roce_cards.second)
    head = roce_cards.second.mac + roce_cards.first.mac + b"\x88\xb5"
    frames, received = [(head + bytes([n])).ljust(1226) for n in range(100)], []
    roce_cards.control.link(2, "rate=10mbit")
    started = time.monotonic()
    near.send(*frames)
    wait_for(lambda: received.extend(far.poll()) or len(received) == len(frames), "the frames")
    assert time.monotonic() - started > 0.1
    assert received == frames


def test_a_datagram_is_what_it_was_when_it_completed(roce_cards: Cards) -> None:
    sender, receiver = roce_cards.first.ud_qp(), roce_cards.second.ud_qp()
    source, inbox = roce_cards.first.mr(pattern(4000)), roce_cards.second.mr(4040)
    receiver.rq.post(inbox.sge())
    roce_cards.control.link(2, "delay=200ms")
    datagram = {"address": roce_cards.second.address(), "qpn": receiver.number, "qkey": QKEY}
    assert sender.run(hw.WQE_SEND, [source.sge()], datagram=datagram) == hw.WC_SUCCESS
    source.write(bytes(4000))
    assert receiver.recv_cq.statuses() == [hw.WC_SUCCESS]
    assert inbox.read(40) == pattern(4000)


@pytest.mark.parametrize("ending", ["key", "qp", "card"])
def test_memory_that_is_taken_back_is_not_read_again(roce_cards: Cards, ending: str) -> None:
    (sender, _), length = roce_cards.qps(), 100_000
    source, target = roce_cards.first.mr(pattern(length)), roce_cards.second.mr(length)
    roce_cards.control.link(2, "delay=300ms")
    sender.post(hw.WQE_WRITE, [source.sge()], rdma=target.at())
    wait_for(lambda: roce_cards.first.opcodes(hw.TX).get(roce_peer.WRITE_LAST), "the last packet")
    wait_for(lambda: not roce_cards.control.stats(2)["congestion"]["queue_bytes"], "the queue")
    if ending == "key":
        roce_cards.first.command(hw.CMD_DESTROY_MR, source.key)
    elif ending == "qp":
        sender.modify(state=hw.QP_ERROR)
    else:
        roce_cards.first.write(hw.REG_CONTROL, 0)
        roce_cards.first.read(hw.REG_STATUS)
    source.write(bytes(length))
    wait_for(lambda: roce_cards.second.opcodes(hw.RX).get(roce_peer.WRITE_LAST), "its arrival")
    roce_cards.second.sync()
    assert target.read() == pattern(length)


def test_a_capture_sees_each_packet_of_a_train_that_was_under_way(
    roce_cards: Cards, tmp_path: Path
) -> None:
    (sender, _), pcap = roce_cards.qps(), tmp_path / "late.pcap"
    source, target = roce_cards.first.mr(pattern(100 << 10)), roce_cards.second.mr(100 << 10)
    roce_cards.control.link(2, "delay=5s")
    sender.post(hw.WQE_WRITE, [source.sge()], rdma=target.at())
    sender.settle()
    with roce_cards.control.capture(2, pcap):
        roce_cards.control.qprnicctl("link", "clear")
        assert sender.send_cq.statuses() == [hw.WC_SUCCESS]
    frames = tshark.decode(pcap, "infiniband.bth.psn", "ip.dst")
    psns = [int(f["infiniband.bth.psn"]) for f in frames if f["ip.dst"] == roce_cards.second.addr]
    assert psns == list(range(100))
    assert target.read() == source.read()


def test_a_link_that_goes_down_is_counted_and_loses_what_is_on_it(roce_cards: Cards) -> None:
    ethernet, broadcast = Ethernet(roce_cards.first), (b"\xff" * 6 + roce_cards.first.mac).ljust(60)
    roce_cards.control.link(1, "delay=10s")
    ethernet.send(broadcast, broadcast)
    roce_cards.control.fault(1, "link-down")
    ethernet.send(broadcast)
    assert errors(roce_cards.first) == {"link_down_events_phy": 1, "tx_discards_phy": 3}
    assert {"link_downs": 1, "tx_discards": 3}.items() <= roce_cards.control.stats(1).items()


@pytest.mark.parametrize("protocol", ["roce", "iwarp"])
def test_a_full_buffer_drops_and_the_senders_recover(qprnicd: Launcher, protocol: str) -> None:
    incast = Incast(qprnicd, protocol, "rate=100mbit buffer=64kib")
    incast.write(300_000)
    assert incast.queue()["queue_drops"] > 0
    assert incast.queue()["queue_peak_bytes"] <= 64 << 10
    assert incast.sent("recoverable_errors") > 0


@pytest.mark.parametrize("protocol", ["roce", "iwarp"])
def test_pauses_lose_nothing_and_are_counted_at_both_ends(qprnicd: Launcher, protocol: str) -> None:
    incast = Incast(qprnicd, protocol, "rate=100mbit buffer=64kib pfc=on")
    incast.write(300_000)
    pauses = incast.queue()["pauses_sent"]
    assert incast.sent("rx_pause_ctrl_phy") == incast.received("tx_pause_ctrl_phy") == pauses > 0
    assert incast.sent("rx_global_pause_duration") > 0
    assert incast.queue()["queue_drops"] == incast.sent("tx_discards_phy") == 0


def test_marks_bring_standard_cnps(qprnicd: Launcher, tmp_path: Path) -> None:
    incast, pcap = Incast(qprnicd, "roce", "rate=100mbit buffer=1mib ecn=on"), tmp_path / "ecn.pcap"
    with incast.control.capture(incast.PORT, pcap):
        incast.write(300_000)
    fields = ("infiniband.bth.opcode", "ip.dsfield", "udp.length", "infiniband.bth.destqp")
    frames = tshark.decode(pcap, *fields, "ip.dsfield.ecn")
    cnps = [frame for frame in frames if frame[fields[0]] == str(CNP)]
    marked = [frame for frame in frames if frame["ip.dsfield.ecn"] == "3"]
    assert incast.queue()["ecn_marks"] == incast.received("np_ecn_marked_roce_packets")
    assert incast.queue()["ecn_marks"] == len(marked) > 0
    assert incast.received("np_cnp_sent") == incast.sent("rp_cnp_handled") == len(cnps) > 0
    assert {(cnp["ip.dsfield"], cnp["udp.length"]) for cnp in cnps} == {("0xc0", "40")}
    assert {int(cnp[fields[3]], 0) for cnp in cnps} == {qp.number for qp, _ in incast.pairs}


def test_tcp_sees_the_marks_and_answers_them(qprnicd: Launcher, tmp_path: Path) -> None:
    incast = Incast(qprnicd, "iwarp", "rate=100mbit buffer=2mib ecn=on")
    with incast.control.capture(incast.PORT, tmp_path / "ecn.pcap"):
        incast.write(600_000)
    frames = tshark.decode(tmp_path / "ecn.pcap", "tcp.flags.ece", "tcp.flags.cwr", "tcp.len")
    assert incast.queue()["ecn_marks"] == incast.received("rx_ecn_marked_tcp_packets") > 0
    assert any(frame["tcp.flags.cwr"] == "True" and frame["tcp.len"] != "0" for frame in frames)
    assert incast.queue()["queue_drops"] == 0


def test_a_peer_outside_gets_a_cnp_for_its_mark(scripted: Scripted) -> None:
    peer = scripted()
    target = peer.adapter.mr(4)
    write = roce_peer.Packet(roce_peer.WRITE_ONLY, 0, roce_peer.reth(target, 4) + b"data")
    peer.ethernet.send(peer.encode(write, tos=3))
    assert [(packet.opcode, packet.body) for packet in peer.wait(1)] == [(CNP, bytes(16))]
    assert errors(peer.adapter) == {"np_ecn_marked_roce_packets": 1, "np_cnp_sent": 1}


def test_a_cnp_from_outside_is_handled_unless_it_has_no_qp(scripted: Scripted) -> None:
    peer, cnp = scripted(), roce_peer.Packet(CNP, 0, bytes(16))
    assert peer.exchange(cnp, cnp) == []
    peer.qp.post(hw.WQE_SEND, b"goes on")
    assert [packet.body for packet in peer.wait(1)] == [b"goes on"]
    peer.qp.modify(state=hw.QP_RESET)
    peer.ethernet.send(peer.encode(cnp), peer.encode(roce_peer.Packet(CNP, 0, bytes(12))))
    assert errors(peer.adapter) == {"rp_cnp_handled": 2, "rx_cnp_no_qp": 1, "rx_drops": 1}


def test_a_cnp_is_ignored_only_by_a_qp_that_has_no_congestion_control(scripted: Scripted) -> None:
    peer = scripted()
    peer.qp = peer.adapter.ud_qp()
    peer.ethernet.send(peer.encode(roce_peer.Packet(CNP, 0, bytes(16))))
    assert errors(peer.adapter) == {"rp_cnp_ignored": 1}


def test_many_qps_share_a_slow_link_without_a_timeout(roce_cards: Cards) -> None:
    roce_cards.control.link(1, "rate=10mbit")
    source, target = roce_cards.first.mr(8 << 10), roce_cards.second.mr(8 << 10)
    senders = [
        join(roce_cards.first.qp(), roce_cards.second.qp(), timeout=14)[0] for _ in range(100)
    ]
    for qp in senders:
        qp.post(hw.WQE_WRITE, [source.sge()], rdma=target.at())
    assert [qp.send_cq.statuses() for qp in senders] == [[hw.WC_SUCCESS]] * len(senders)
    assert errors(roce_cards.first) == {}
