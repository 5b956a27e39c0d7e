# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The netdev's rings."""

import pytest

from harness.model.ethernet import Ethernet
from harness.model.fixtures import Launcher, Pair
from harness.model.interface import hw
from harness.model.memory import Memory
from harness.model.waiting import wait_for

EXPERIMENTAL = b"\x88\xb5"


def test_frames_arrive_whole_and_in_order(pair: Pair) -> None:
    first, second = pair
    sender, receiver = Ethernet(first), Ethernet(second)
    header = second.mac + first.mac + EXPERIMENTAL
    frames = [header + bytes([length % 256]) * length for length in (0, 46, 1500, 9000)]
    sender.send(*frames)
    assert receiver.poll() == frames
    assert sender.poll() == []


def test_a_port_takes_its_own_frames_and_groups(qprnicd: Launcher) -> None:
    daemon = qprnicd("roce", "iwarp")
    first, second = daemon.driver(0), daemon.driver(1)
    sender, receiver = Ethernet(first), Ethernet(second)
    other = bytes([2, 9, 9, 9, 9, 9])
    own, broadcast, foreign = (
        to + first.mac + EXPERIMENTAL for to in (second.mac, b"\xff" * 6, other)
    )
    for control, expected in (
        (hw.PORT_UP, [own, broadcast]),
        (hw.PORT_UP | hw.PORT_PROMISCUOUS, [own, broadcast, foreign]),
        (0, []),
    ):
        second.write(hw.REG_PORT_CONTROL, control)
        sender.send(own, broadcast, foreign)
        assert receiver.poll() == expected
    assert second.events() == [(hw.EVENT_LINK, 0)]


def test_a_frame_with_no_room_is_counted(pair: Pair) -> None:
    first, second = pair
    sender, receiver = Ethernet(first), Ethernet(second, depth=2)
    second.write(hw.REG_PORT_MTU, 1500)
    receiver.rx.arm()
    frame = second.mac + first.mac + EXPERIMENTAL + bytes(1504)
    sender.send(frame + b"x", frame, frame, frame)
    assert (receiver.poll(), second.interrupts(hw.CONTROL_VECTOR)) == ([frame, frame], 1)
    assert second.counters() == {"eth_rx_dropped": 1, "eth_rx_too_long": 1}


@pytest.mark.parametrize("mtu", [1500, hw.MAX_MTU])
@pytest.mark.parametrize("tags", [2, 7])
def test_vlan_tags_do_not_count_against_the_mtu(roce: Pair, mtu: int, tags: int) -> None:
    first, second = roce
    sender, receiver = Ethernet(first), Ethernet(second)
    second.write(hw.REG_PORT_MTU, mtu)
    stacked = b"\x88\xa8\0\1" + b"\x81\0\0\2" * (tags - 1)
    frame = second.mac + first.mac + stacked + EXPERIMENTAL + bytes(mtu)
    sender.send(frame, frame + b"x")
    assert (receiver.poll(), second.counters()) == ([frame], {"eth_rx_too_long": 1})


@pytest.mark.parametrize(
    ("addr", "length"),
    [(0, 60), (Memory.start, 13), (Memory.start, hw.MAX_MTU + hw.FRAME_OVERHEAD + 1)],
)
def test_a_bad_descriptor_stops_only_its_adapter(roce: Pair, addr: int, length: int) -> None:
    first, second = roce
    tx = Ethernet(first).tx
    tx.add(bytes(hw.eth_desc(addr, length)))
    tx.publish()
    first.doorbell(hw.DOORBELL_ETH_TX)
    assert wait_for(lambda: first.read(hw.REG_FAULT), "a fault") == hw.FAULT_RING
    assert second.read(hw.REG_FAULT) == hw.FAULT_NONE


def test_a_port_answers_to_the_address_that_it_is_given(pair: Pair) -> None:
    first, second = pair
    sender, receiver = Ethernet(first), Ethernet(second)
    given = bytes([2, 3, 4, 5, 6, 7])
    second.write_address(hw.REG_PORT_MAC_LO, int.from_bytes(given, "little"))
    old, new = (to + first.mac + EXPERIMENTAL for to in (second.mac, given))
    sender.send(old, new)
    assert receiver.poll() == [new]
