# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Faults that act on frames."""

import struct

import pytest

from harness.control import Cards
from harness.model.checks import errors
from harness.model.driver import QKEY, gid_of, join
from harness.model.ethernet import Ethernet
from harness.model.interface import hw
from harness.model.waiting import wait_for
from harness.traffic import exercise, resending

EXPERIMENTAL_ETHERTYPE = 0x88B5


class Frames:
    """Numbered frames from the first adapter to the second."""

    def __init__(self, cards: Cards) -> None:
        self._head = cards.second.mac + cards.first.mac + struct.pack(">H", EXPERIMENTAL_ETHERTYPE)
        self._sender, self._receiver = Ethernet(cards.first), Ethernet(cards.second)

    def send(self, count: int) -> list[int]:
        self._sender.send(*(self._head + bytes([number]) for number in range(count)))
        return self.arrived()

    def arrived(self) -> list[int]:
        return [frame[-1] for frame in self._receiver.poll()]

    def wait(self, count: int) -> list[int]:
        numbers: list[int] = []
        wait_for(lambda: numbers.extend(self.arrived()) or len(numbers) >= count, "frames")
        return numbers


@pytest.mark.parametrize("port", [1, 2])
def test_counting_picks_the_frames(roce_cards: Cards, port: int) -> None:
    frames = Frames(roce_cards)
    for fault, arrivals in {
        "drop": [],
        "drop count=2": [2, 3, 4],
        "drop nth=3": [0, 1, 3, 4],
        "drop nth=2 count=3": [0, 4],
        "duplicate nth=2": [0, 1, 1, 2, 3, 4],
        "reorder nth=2 time=60min": [0, 2, 1, 3, 4],
        "reorder count=2 time=60min": [1, 0, 3, 2, 4],
        f"drop direction={'rx' if port == 1 else 'tx'}": [0, 1, 2, 3, 4],
    }.items():
        roce_cards.control.fault(port, fault)
        assert frames.send(5) == arrivals, fault
        roce_cards.control.qprnicctl("fault", "clear")
    assert frames.send(3) == [0, 1, 2]


def test_a_seed_replays_and_one_is_shown_if_none_was_given(roce_cards: Cards) -> None:
    frames, control = Frames(roce_cards), roce_cards.control

    def survivors(settings: str) -> tuple[str, list[int]]:
        shown = control.qprnicctl("fault", "add", 1, "drop", *settings.split())[0]["settings"]
        arrived = frames.send(250)
        assert [row["hits"] for row in control.qprnicctl("fault", "clear")] == [250 - len(arrived)]
        return shown, arrived

    shown, arrived = survivors("20%")
    assert survivors(shown) == (shown, arrived)
    fixed = survivors("20% seed=1")[1]
    assert 180 < len(fixed) < 220
    assert survivors("0.2 seed=1")[1] == fixed != survivors("20% seed=2")[1]


def test_delayed_frames_come_late_and_in_order(roce_cards: Cards) -> None:
    frames, control = Frames(roce_cards), roce_cards.control
    control.fault(1, "delay 60min count=1")
    assert frames.send(3) == [1, 2]
    control.fault(1, "delay 20ms")
    early = frames.send(100)
    assert early + frames.wait(100 - len(early)) == [*range(100)]


def test_a_frame_that_nothing_overtakes_still_arrives(roce_cards: Cards) -> None:
    frames = Frames(roce_cards)
    roce_cards.control.fault(1, "reorder")
    assert (frames.send(1) or frames.wait(1)) == [0]


def test_rc_data_survives_all_of_them_at_once(cards: Cards) -> None:
    client, server = cards.first.qp(), cards.second.qp()
    join(client, server, **resending(client))
    for seed, fault in enumerate(("drop 2%", "reorder 5%", "duplicate 5%", "corrupt 2%")):
        cards.control.fault(1, f"{fault} seed={seed}")
    cards.control.fault(2, "delay 1ms 5% seed=9")
    for driver in (cards.first, cards.second):
        driver.write(hw.REG_PORT_MTU, 1500)
    exercise(client, server, 400_000)
    assert all(cards.control.hits(1) + cards.control.hits(2))
    assert errors(cards.first)["recoverable_errors"]


def test_every_corrupted_packet_is_counted_by_its_receiver(roce_cards: Cards) -> None:
    client, server = roce_cards.qps(timeout=12)
    roce_cards.control.fault(1, "corrupt 10% direction=tx seed=3")
    exercise(client, server, 50_000)
    client.settle()
    assert [errors(roce_cards.second)["rx_icrc_encapsulated"]] == roce_cards.control.hits(1) != [0]


@pytest.mark.parametrize("port", [1, 2])
def test_a_fault_for_one_qp_spares_the_others(cards: Cards, port: int) -> None:
    cards.second.number()  # so that the two ends' numbers differ
    victim, spared = cards.qps(), cards.qps()
    cards.control.fault(port, f"drop qp={victim[port - 1].number}")
    inbox = cards.second.mr(4)
    victim[1].rq.post(inbox.sge())
    victim[0].post(hw.WQE_SEND, b"lost")
    wait_for(lambda: cards.control.hits(port)[0], "a hit")
    exercise(*spared, 5000)
    assert inbox.read() == bytes(4)


@pytest.mark.parametrize(
    ("opcode", "packets"),
    [("write", 4), ("0x07", 2), ("read", 1), ("read-response", 4), ("send", 16), ("atomic", 16)],
)
def test_an_opcode_picks_its_packets(roce_cards: Cards, opcode: str, packets: int) -> None:
    client, server = roce_cards.qps()
    roce_cards.control.fault(1, f"delay 1us opcode={opcode} nth=1000")
    exercise(client, server, 4096)
    assert roce_cards.control.qprnicctl("fault", "list")[0]["seen"] == packets


def test_a_lost_acknowledgement_makes_the_request_come_again(roce_cards: Cards) -> None:
    client, _ = roce_cards.qps(timeout=12)
    roce_cards.control.fault(2, "drop opcode=ack count=1")
    assert client.run(hw.WQE_WRITE, b"data", rdma=roce_cards.second.mr(4).at()) == hw.WC_SUCCESS
    assert errors(roce_cards.second) == {"duplicate_request": 1}


def test_a_datagram_qp_is_known_by_its_own_number(roce_cards: Cards) -> None:
    victim, spared, receiver = (
        roce_cards.first.ud_qp(),
        roce_cards.first.ud_qp(),
        roce_cards.second.ud_qp(),
    )
    receiver.rq.post(roce_cards.second.mr(64).sge())
    roce_cards.control.fault(1, f"drop qp={victim.number}")
    to = {"address": roce_cards.second.address(), "qpn": receiver.number, "qkey": QKEY}
    for sender in (victim, spared):
        assert sender.run(hw.WQE_SEND, b"x", datagram=to) == hw.WC_SUCCESS
    assert receiver.recv_cq.wait()[0].source_qpn == spared.number


def test_the_link_goes_down_and_comes_back(cards: Cards) -> None:
    frames = Frames(cards)
    for down, up in (("link-down", "link-up"), ("link-down 1ms", None)):
        cards.control.fault(2, down)
        cards.second.event(hw.EVENT_LINK)
        if up:
            assert not cards.second.read(hw.REG_STATUS) & hw.STATUS_LINK_UP
            assert frames.send(1) == []
            cards.control.qprnicctl("fault", "add", 2, up)
            cards.second.event(hw.EVENT_LINK)
        wait_for(lambda: cards.second.read(hw.REG_STATUS) & hw.STATUS_LINK_UP, "the link")
        assert frames.send(1) == [0]


def test_a_connection_outlasts_a_short_outage(cards: Cards) -> None:
    client, _ = cards.qps()
    source, target = cards.first.mr(b"x" * 200_000), cards.second.mr(200_000)
    cards.control.fault(2, "link-down")
    client.post(hw.WQE_WRITE, [source.sge()], rdma=target.at())
    client.settle()
    assert (client.send_cq.poll(), any(target.read())) == ([], False)
    cards.control.qprnicctl("fault", "add", 2, "link-up")
    # The QP has no timeout, so it takes one more request to show its peer what was lost.
    client.post(hw.WQE_WRITE)
    assert client.send_cq.statuses(2) == [hw.WC_SUCCESS] * 2
    assert target.read() == source.read()


@pytest.mark.long
def test_a_long_outage_fails_the_request(cards: Cards) -> None:
    client, _ = cards.qps(**resending(cards.first.qp()))
    cards.control.fault(2, "link-down")
    assert client.run(hw.WQE_SEND, b"data") == hw.WC_RETRY_EXCEEDED


@pytest.mark.parametrize("fault", ["drop", "link-down"])
def test_a_groups_members_on_the_sending_adapter_lose_it_too(roce_cards: Cards, fault: str) -> None:
    group = {"gid": gid_of("239.1.2.3"), "mac": bytes.fromhex("01005e010203")}
    qp = roce_cards.first.ud_qp()
    roce_cards.first.command(hw.CMD_JOIN_GROUP, qp.number, gid={"gid": group["gid"]})
    qp.rq.post(roce_cards.first.mr(64).sge())
    roce_cards.control.fault(1, fault)
    for arrivals in (0, 1):
        qp.run(hw.WQE_SEND, datagram={"address": group, "qpn": 0xFFFFFF, "qkey": QKEY})
        assert len(qp.recv_cq.poll()) == arrivals
        roce_cards.control.qprnicctl("fault", "clear")


def test_only_a_frame_of_the_chosen_qp_overtakes(roce_cards: Cards) -> None:
    victim, other = roce_cards.first.ud_qp(), roce_cards.first.ud_qp()
    receiver = roce_cards.second.ud_qp()
    roce_cards.control.fault(1, f"reorder qp={victim.number} count=1 time=60min")
    to = {"address": roce_cards.second.address(), "qpn": receiver.number, "qkey": QKEY}
    for number, sender in enumerate((victim, other, victim)):
        receiver.rq.post(roce_cards.second.mr(64).sge())
        assert sender.run(hw.WQE_SEND_IMM, datagram=to, immediate=number) == hw.WC_SUCCESS
    assert [cqe.immediate for cqe in receiver.recv_cq.wait(3)] == [1, 2, 0]
