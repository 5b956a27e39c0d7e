# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""RoCE frames that come damaged are counted and dropped, and leave the QP as it was."""

import struct

import pytest

from harness.control import Cards
from harness.model import roce_peer
from harness.model.checks import errors
from harness.model.driver import QKEY, make_ready
from harness.model.ethernet import Ethernet
from harness.model.fixtures import Launcher
from harness.model.interface import hw
from harness.model.roce_peer import Packet, Peer
from harness.traffic import exercise

IP, UDP, BTH = 14, 34, 42


class Wire:
    """A QP that expects `good`, and the means to send it anything else first."""

    def __init__(self, cards: Cards) -> None:
        self.adapter = cards.first
        self.host_stack = Ethernet(cards.first)
        self.peer = Peer(cards.first, cards.second)
        self.target = cards.first.mr(5)
        body = roce_peer.reth(self.target, 5) + b"hello"
        self.good = self.peer.encode(Packet(roce_peer.WRITE_ONLY, 0, body, ack_request=True))

    def changed(self, *changes: tuple[int, bytes]) -> bytes:
        frame = bytearray(self.good)
        for offset, data in changes:
            frame[offset : offset + len(data)] = data
        return bytes(frame)

    def ignores(self, frames: list[bytes]) -> dict[str, int]:
        self.peer.ethernet.send(*frames)
        assert self.peer.take() == []
        assert self.target.read() == bytes(5)
        assert not self.adapter.opcodes(hw.RX)
        self.accepts(self.good)
        return errors(self.adapter)

    def accepts(self, frame: bytes, *first: Packet) -> None:
        self.peer.ethernet.send(frame)
        assert self.peer.take() == [*first, roce_peer.answer(0, msn=1)]
        assert self.target.read() == b"hello"


@pytest.fixture
def wire(qprnicd: Launcher) -> Wire:
    return Wire(Cards.start(qprnicd, "roce", "iwarp"))


def with_ip_checksum(frame: bytes) -> bytes:
    checksum = -int.from_bytes(frame[IP : IP + 10] + frame[IP + 12 : UDP]) % 0xFFFF
    return frame[: IP + 10] + struct.pack(">H", checksum) + frame[IP + 12 :]


def test_every_bit_that_the_icrc_covers_is_noticed(wire: Wire) -> None:
    covered = [offset for offset in range(BTH, len(wire.good)) if offset != BTH + 4]
    frames = [
        wire.changed((offset, bytes([wire.good[offset] ^ 1 << bit])))
        for offset in covered
        for bit in range(8)
    ]
    assert wire.ignores(frames) == {"rx_icrc_encapsulated": len(frames)}


def test_what_routers_and_links_change_does_no_harm(wire: Wire) -> None:
    congested, hops, udp_checksum = (IP + 1, b"\x03"), (IP + 8, b"\x01"), (UDP + 6, b"\x12\x34")
    frame = wire.changed(congested, hops, udp_checksum, (BTH + 4, b"\xc0"))
    wire.accepts(with_ip_checksum(frame) + b"padding", Packet(roce_peer.CNP, 2, bytes(16)))
    assert errors(wire.adapter) == {"np_ecn_marked_roce_packets": 1, "np_cnp_sent": 1}


def test_a_frame_cut_anywhere_is_dropped(wire: Wire) -> None:
    frames = [wire.good[:length] for length in range(IP, len(wire.good))]
    # A frame that ends before its UDP port cannot be recognised as RoCE.
    unknown = UDP + 4 - IP
    assert wire.ignores(frames) == {"rx_drops": len(frames) - unknown}
    assert wire.host_stack.poll() == frames[:unknown]


def test_ill_formed_headers_are_dropped(wire: Wire) -> None:
    frames = [
        wire.changed((IP + 10, bytes([wire.good[IP + 10] ^ 1]))),
        *(
            with_ip_checksum(wire.changed(change))
            for change in (
                (IP, b"\x55"),  # version
                (IP + 2, b"\xff\xff"),  # total length
                (IP + 2, b"\x00\x00"),
                (IP + 6, b"\x20\x00"),  # more fragments
                (UDP + 4, b"\x00\x08"),  # UDP length
            )
        ),
        # The remaining frames have a good ICRC.
        wire.peer.encode(Packet(roce_peer.WRITE_ONLY, 0, b"no RETH")),
        wire.peer.encode(Packet(roce_peer.ACKNOWLEDGE, 0, roce_peer.aeth() + b"payload")),
        wire.peer.encode(Packet(0x1F, 0, b"no such opcode")),
    ]
    assert wire.ignores(frames) == {"rx_drops": len(frames)}


def test_the_icrc_leaves_a_vlan_tag_out(wire: Wire) -> None:
    # This QP is on no VLAN, so the frame passes the check and then finds nobody.
    wire.adapter.add_gid(1, wire.adapter.addr, vlan=7)
    tagged = wire.good[:12] + b"\x81\x00\x00\x07" + wire.good[12:]
    assert wire.ignores([tagged]) == {"rx_drops": 1}


def with_priority(frame: bytes) -> bytes:
    return frame[:12] + b"\x81\x00\x60\x00" + frame[12:]


def test_vlan_0_counts_as_untagged(wire: Wire) -> None:
    wire.accepts(with_priority(wire.good))
    assert errors(wire.adapter) == {}


@pytest.mark.parametrize("vlan", [hw.NO_VLAN, 0], ids=["untagged", "vlan-0"])
def test_a_datagram_on_vlan_0_is_tagged_as_its_gid_is(roce_cards: Cards, vlan: int) -> None:
    """The kernel finds the GID for its answer by the completion's VLAN."""
    near, far = roce_cards.first, roce_cards.second
    near.add_gid(1, near.addr, vlan=0)
    far.addr = "10.71.0.9"
    far.add_gid(1, far.addr, vlan=vlan)
    receiver = far.ud_qp()
    receiver.rq.post(far.mr(40).sge())
    to = {"address": far.address(source_gid_index=1), "qpn": receiver.number, "qkey": QKEY}
    assert near.ud_qp().run(hw.WQE_SEND, datagram=to) == hw.WC_SUCCESS
    assert [bool(cqe.flags & hw.CQE_VLAN) for cqe in receiver.recv_cq.poll()] == [vlan == 0]


def test_tagged_frames_pass_the_check_once_built_whole(roce_cards: Cards) -> None:
    ends = roce_cards.first.qp(), roce_cards.second.qp()
    for qp, peer in (ends, ends[::-1]):
        qp.function.add_gid(1, qp.function.addr, vlan=7)
        make_ready(qp, peer.function.address(source_gid_index=1), peer.number)
    roce_cards.control.fault(1, "delay 1us")
    exercise(*ends, 5003)


def test_other_udp_goes_to_the_guest(wire: Wire) -> None:
    frame = wire.changed((UDP + 2, struct.pack(">H", 4790)))
    assert wire.ignores([frame]) == {}
    assert wire.host_stack.poll() == [frame]
