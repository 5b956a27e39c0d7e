# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Packets that travel together must arrive, and be counted, as if each had gone alone."""

import itertools
import random
from pathlib import Path

import pytest

from guest.helpers import wire
from harness.control import Cards
from harness.model.checks import pattern
from harness.model.driver import join
from harness.model.interface import hw

OPCODES = {"send": hw.WQE_SEND, "write": hw.WQE_WRITE, "read": hw.WQE_READ}
TRAIN = 256 << 10
PAGE = 4096
ETHERNET_IP_AND_UDP = 14 + 20 + 8


def lengths(seed: int) -> list[int]:
    """Around the edges of a packet, a train and a window, and a few others."""
    edges = [unit * count for unit in (4096, 8928) for count in (2, 3, 7, 8, 29, 30, 65, 66)]
    near_edges = [edge + step for edge in edges for step in (0, 1)]
    return [*near_edges, *random.Random(seed).sample(range(TRAIN, 5 * TRAIN), 2)]


def scattered(mr, length: int, chance: random.Random) -> list:
    cuts = [0, *sorted(chance.sample(range(1, length), hw.MAX_SGES - 1)), length]
    return [mr.sge(start, end - start) for start, end in itertools.pairwise(cuts)]


@pytest.mark.parametrize("operation", OPCODES)
def test_data_and_counts_are_those_of_single_packets(cards: Cards, operation: str) -> None:
    near, far, chance = cards.first, cards.second, random.Random(1)
    protocol = "roce" if near.roce else "iwarp"
    wrapping = {"mtu": 4096, "send_psn": 0xFFFFF0, "recv_psn": 0xFFFFF0} if near.roce else {}
    client, server = join(near.qp(), far.qp(), **wrapping)
    expected: dict[int, tuple[int, int]] = {}
    sender = far if operation == "read" else near

    for length in lengths(1):
        data = pattern(length)
        local, remote = near.mr(length), far.mr(length)
        (remote if operation == "read" else local).write(data)
        if operation == "send":
            server.rq.post(*scattered(remote, length, chance))
        status = client.run(OPCODES[operation], scattered(local, length, chance), rdma=remote.at())
        assert status == hw.WC_SUCCESS
        assert local.read() == remote.read() == data
        for opcode, row in wire.packets(protocol, operation, 1, length)[sender is far].items():
            packets, octets = expected.get(opcode, (0, 0))
            expected[opcode] = (packets + row.packets, octets + row.octets)

    receiver = near if sender is far else far
    assert sender.opcodes(hw.TX) == receiver.opcodes(hw.RX) == expected


@pytest.mark.parametrize("operation", OPCODES)
def test_a_train_has_room_for_sges_that_each_cross_a_page(cards: Cards, operation: str) -> None:
    client, server = cards.qps(**({"mtu": 4096} if cards.first.roce else {}))
    data = pattern(3 * TRAIN)
    local, remote = cards.first.mr(data), cards.second.mr(data[::-1])
    # Two bytes of each of many pages, and then the rest, all within the first train.
    last_byte = -local.iova % PAGE - 1
    short = [(last_byte + 2 * PAGE * i, 2) for i in range(2, hw.MAX_SGES)]
    runs = [(last_byte, 2 * PAGE), *short, (last_byte + TRAIN, TRAIN + PAGE)]
    if operation == "send":
        server.rq.post(remote.sge())
    status = client.run(OPCODES[operation], [local.sge(*run) for run in runs], rdma=remote.at())
    assert status == hw.WC_SUCCESS
    message = b"".join(local.read(*run) for run in runs)
    assert message == remote.read(0, len(message))


def test_the_switch_counts_each_frame_of_a_train(roce_cards: Cards) -> None:
    client, _ = roce_cards.qps()
    local, remote = roce_cards.first.mr(3 * TRAIN), roce_cards.second.mr(3 * TRAIN)
    assert client.run(hw.WQE_WRITE, [local.sge()], rdma=remote.at()) == hw.WC_SUCCESS
    frames = 3 * TRAIN // 1024
    octets = roce_cards.first.counters()["tx_bytes"] + frames * ETHERNET_IP_AND_UDP
    for port, way in ((1, "tx"), (2, "rx")):
        stats = roce_cards.control.stats(port)
        assert (stats[f"{way}_frames"], stats[f"{way}_frame_bytes"]) == (frames, octets)


@pytest.mark.parametrize("port", [1, 2])
def test_a_capture_at_either_end_sees_single_frames(
    roce_cards: Cards, port: int, tmp_path: Path
) -> None:
    client, _ = roce_cards.qps()
    local, remote = roce_cards.first.mr(TRAIN), roce_cards.second.mr(TRAIN)
    assert client.run(hw.WQE_WRITE, [local.sge()], rdma=remote.at()) == hw.WC_SUCCESS
    before = roce_cards.control.stats(port)
    with roce_cards.control.capture(port, tmp_path / "pcap"):
        assert client.run(hw.WQE_WRITE, [local.sge()], rdma=remote.at()) == hw.WC_SUCCESS
    after = roce_cards.control.stats(port)
    frames, octets = (
        sum(after[f"{way}_{unit}"] - before[f"{way}_{unit}"] for way in ("tx", "rx"))
        for unit in ("frames", "frame_bytes")
    )
    file_header, record_header = 24, 16
    assert (tmp_path / "pcap").stat().st_size == file_header + frames * record_header + octets


def test_every_packet_for_no_qp_is_a_drop(roce_cards: Cards) -> None:
    client, server = roce_cards.qps()
    local, remote = roce_cards.first.mr(TRAIN), roce_cards.second.mr(TRAIN)
    assert client.run(hw.WQE_WRITE, [local.sge()], rdma=remote.at()) == hw.WC_SUCCESS
    server.modify(state=hw.QP_RESET)
    client.modify(timeout=1, retries=0)
    assert client.run(hw.WQE_WRITE, [local.sge()], rdma=remote.at()) == hw.WC_RETRY_EXCEEDED
    assert roce_cards.second.counters()["rx_drops"] == TRAIN // 1024


def test_a_late_copy_of_a_read_request_costs_no_retry(roce_cards: Cards) -> None:
    """The responder starts over, and must not skip the packet that the requester has come to."""
    near, far, control = roce_cards.first, roce_cards.second, roce_cards.control
    client, _ = roce_cards.qps(mtu=4096, retries=0)
    control.fault(1, "duplicate opcode=read count=1")
    control.fault(2, "delay 1ms opcode=read nth=2")
    # While this fault lasts no trains form, so the first answer's are cut at other PSNs.
    control.fault(1, "duplicate opcode=read-response count=3")
    sink = hw.sge(0, hw.MAX_MESSAGE // 4, near.huge_mr())
    assert client.run(hw.WQE_READ, [sink], rdma={"key": far.huge_mr()}) == hw.WC_SUCCESS
    assert near.counters()["implied_nak_seq_err"] == 0


def test_a_receive_that_ends_within_a_train_is_too_short(cards: Cards) -> None:
    client, server = cards.qps()
    local, remote = cards.first.mr(pattern(TRAIN)), cards.second.mr(TRAIN)
    server.rq.post(remote.sge(0, TRAIN // 2))
    client.post(hw.WQE_SEND, [local.sge()])
    assert server.recv_cq.wait()[0].status == hw.WC_LOCAL_LENGTH
    assert client.send_cq.wait()[0].status == hw.WC_REMOTE_INVALID
    assert remote.read()[TRAIN // 2 :] == bytes(TRAIN // 2)
    assert cards.first.opcodes(hw.TX) == cards.second.opcodes(hw.RX)
