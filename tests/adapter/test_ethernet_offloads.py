# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Scatter and gather, checksums and segmentation, against frames that are made here one by one."""

import random
import socket
import struct
from dataclasses import dataclass

import pytest

from harness.control import Cards
from harness.model.checks import pattern
from harness.model.ethernet import Ethernet
from harness.model.interface import hw
from harness.model.memory import Memory
from harness.model.waiting import wait_for

FIN, PSH, ACK, CWR = 0x01, 0x08, 0x10, 0x80
ONE_TAG, TWO_TAGS = b"\x81\x00\x00\x05", b"\x88\xa8\x00\x07\x81\x00\x00\x05"
# The IP identification and the TCP sequence number both wrap within one frame.
FIRST_ID, FIRST_SEQUENCE = 0xFFFE, 0xFFFFF000


def total(data: bytes) -> int:
    """The one's complement sum of data that is not all zeros."""
    return int.from_bytes(data + bytes(len(data) % 2)) % 0xFFFF or 0xFFFF


@dataclass(frozen=True)
class Flow:
    addresses: bytes
    version: int = 4
    udp: bool = False
    tags: bytes = b""

    @property
    def transport(self) -> int:
        return 14 + len(self.tags) + (20 if self.version == 4 else 40)

    def frame(self, payload: bytes, index: int, skip: int, flags: int, finished: bool) -> bytes:
        ends = bytes(range(1, 9 if self.version == 4 else 33))
        if self.udp:
            protocol, place = socket.IPPROTO_UDP, 6
            header = struct.pack(">HHHH", 1, 2, 8 + len(payload), 0)
        else:
            protocol, place, sequence = socket.IPPROTO_TCP, 16, (FIRST_SEQUENCE + skip) % 2**32
            header = struct.pack(">HHIIBBHI4s", 1, 2, sequence, 9, 6 << 4, flags, 99, 0, b"\1" * 4)
        length = len(header) + len(payload)
        pseudo = ends + struct.pack(">HH", protocol, length)
        check = 0xFFFF - total(pseudo + header + payload) if finished else total(pseudo)
        check = check or (0xFFFF if self.udp else 0)
        header = header[:place] + check.to_bytes(2) + header[place + 2 :]
        if self.version == 6:
            ip = b"\x86\xdd" + struct.pack(">IHBB", 6 << 28, length, protocol, 64) + ends
        else:
            start = struct.pack(
                ">HHHHBB", 0x4500, 20 + length, (FIRST_ID + index) % 2**16, 0x4000, 64, protocol
            )
            ip = b"\x08\x00" + start + (0xFFFF - total(start + ends)).to_bytes(2) + ends
        return self.addresses + self.tags + ip + header + payload

    def whole(self, payload: bytes) -> bytes:
        return self.frame(payload, 0, 0, FIN | PSH | ACK | CWR, finished=False)

    def segments(self, payload: bytes, size: int) -> list[bytes]:
        return [
            self.frame(
                payload[skip : skip + size],
                index,
                skip,
                ACK | (0 if index else CWR) | (FIN | PSH if skip + size >= len(payload) else 0),
                finished=True,
            )
            for index, skip in enumerate(range(0, len(payload), size))
        ]

    def offloads(self, size: int) -> dict[str, int]:
        flags = hw.ETH_UDP_CHECKSUM if self.udp else hw.ETH_TCP_CHECKSUM
        return {"flags": flags, "transport": self.transport, "segment_size": size}


def ends_of(cards: Cards, rx_offload: bool, **receiver: int) -> tuple[Ethernet, Ethernet, bytes]:
    cards.second.write(hw.REG_PORT_CONTROL, hw.PORT_UP | (hw.PORT_RX_OFFLOAD if rx_offload else 0))
    near, far = Ethernet(cards.first), Ethernet(cards.second, **{"buffer_size": 4096, **receiver})
    # From this frame, the switch learns the receiver's port.
    far.send(cards.first.mac + cards.second.mac + b"\x88\xb5")
    return near, far, cards.second.mac + cards.first.mac


def counted(cards: Cards) -> set[tuple[int, int]]:
    sender, receiver = cards.control.stats(1), cards.control.stats(2)
    return {
        (sender["tx_frames"], sender["tx_frame_bytes"]),
        (receiver["rx_frames"], receiver["rx_frame_bytes"]),
    }


def size_of(frames: list[bytes]) -> set[tuple[int, int]]:
    return {(len(frames), sum(map(len, frames)))}


@pytest.mark.parametrize("udp", [False, True])
@pytest.mark.parametrize("version", [4, 6])
def test_segments_are_those_of_a_wire(cards: Cards, version: int, udp: bool) -> None:
    near, far, addresses = ends_of(cards, rx_offload=False)
    chance, expected = random.Random(version), []
    for tags in (b"", ONE_TAG, TWO_TAGS):
        flow = Flow(addresses, version, udp, tags)
        for length, size in ((1, 1448), (1448, 1448), (1449, 1448), (65000, 8900), (9999, 77)):
            frame = flow.whole(pattern(length))
            cuts = chance.sample(range(1, len(frame)), min(hw.MAX_ETH_DESCS - 1, length))
            near.send_parts(frame, sorted(cuts), **flow.offloads(size))
            assert far.poll() == flow.segments(pattern(length), size)
            expected += flow.segments(pattern(length), size)
    assert counted(cards) == size_of(expected)


@pytest.mark.parametrize("version", [4, 6])
def test_tcp_stays_whole_for_a_driver_that_asks_and_counts_as_its_segments(
    cards: Cards, version: int
) -> None:
    near, far, addresses = ends_of(cards, rx_offload=True)
    flow, payload = Flow(addresses, version, tags=ONE_TAG), pattern(60_000)
    near.send_parts(flow.whole(payload), [100], **flow.offloads(1400))
    first = far.rx.read(hw.eth_desc, 0)
    assert far.poll() == [flow.whole(payload)]
    assert (first.transport, first.segment_size) == (flow.transport, 1400)
    assert first.flags == hw.ETH_TCP_CHECKSUM | hw.ETH_MORE
    assert counted(cards) == size_of(flow.segments(payload, 1400))


@pytest.mark.parametrize("command", ["fault add 1 delay 1ms", "link set 2 rate=1gbit"])
def test_a_fault_or_a_link_sees_single_frames(roce_cards: Cards, command: str) -> None:
    near, far, addresses = ends_of(roce_cards, rx_offload=True)
    flow, payload, received = Flow(addresses), pattern(20_000), []
    roce_cards.control.qprnicctl(*command.split())
    near.send_parts(flow.whole(payload), [], **flow.offloads(1000))
    wait_for(lambda: received.extend(far.poll()) or len(received) == 20, "the segments")
    assert received == flow.segments(payload, 1000)


@pytest.mark.parametrize(("mtu", "kept"), [(9000, slice(0, 4)), (1500, slice(9, 10))])
def test_only_the_segments_that_do_not_fit_are_dropped(
    roce_cards: Cards, mtu: int, kept: slice
) -> None:
    near, far, addresses = ends_of(roce_cards, rx_offload=True, depth=4)
    roce_cards.second.write(hw.REG_PORT_MTU, mtu)
    flow, payload = Flow(addresses), pattern(9 * 2000 + 100)
    near.send_parts(flow.whole(payload), [], **flow.offloads(2000))
    assert far.poll() == flow.segments(payload, 2000)[kept]
    counter = "eth_rx_too_long" if mtu == 1500 else "eth_rx_dropped"
    assert roce_cards.second.counters() == {counter: 10 - (kept.stop - kept.start)}


@pytest.mark.parametrize(
    "mistake",
    [
        {"transport": 13},
        {"transport": 30},
        {"transport": 255},
        {"segment_size": 9000},
        {"segment_size": 9},
        {"flags": 0},
    ],
)
def test_offloads_that_do_not_fit_their_frame_lose_only_that(
    roce_cards: Cards, mistake: dict
) -> None:
    near, far, addresses = ends_of(roce_cards, rx_offload=True)
    flow, payload = Flow(addresses), pattern(20_000)
    for changes in (mistake, {}):
        near.send_parts(flow.whole(payload), [], **(flow.offloads(1000) | changes))
    assert far.poll() == [flow.whole(payload)]
    assert roce_cards.first.counters() == {"eth_tx_errors": 1}
    assert [row["reason"] for row in roce_cards.control.qprnicctl("why")] == ["bad-packet"]


@pytest.mark.parametrize(("descs", "last_flags"), [(2, hw.ETH_MORE), (hw.MAX_ETH_DESCS + 1, 0)])
def test_a_frame_that_has_no_end_is_a_corrupt_ring(
    roce_cards: Cards, descs: int, last_flags: int
) -> None:
    tx = ends_of(roce_cards, rx_offload=False)[0].tx
    for flags in (*[hw.ETH_MORE] * (descs - 1), last_flags):
        tx.add(bytes(hw.eth_desc(Memory.start, 20, flags=flags)))
    tx.publish()
    roce_cards.first.doorbell(hw.DOORBELL_ETH_TX)
    assert wait_for(lambda: roce_cards.first.read(hw.REG_FAULT), "a fault") == hw.FAULT_RING
