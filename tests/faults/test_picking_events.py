# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Counting a run's events, and striking exactly one of them, as a sweep does."""

import pytest

from harness.control import Cards
from harness.model.checks import refused
from harness.model.driver import QKEY, Driver
from harness.model.interface import hw
from harness.model.queues import Qp
from harness.model.waiting import wait_for


def events(cards: Cards, port: int) -> list[tuple]:
    rows = cards.control.qprnicctl("fault", "events", port)
    return [(row["opcode"], row["type"] or row["state"], row["count"]) for row in rows]


def send_datagram(sender: Qp, receiver: Driver) -> int:
    to = {"address": receiver.address(), "qpn": 77, "qkey": QKEY}
    return sender.run(hw.WQE_SEND, b"x", datagram=to)


def test_a_tally_counts_each_kind_of_event_in_order_and_changes_nothing(roce_cards: Cards) -> None:
    first, second = roce_cards.first, roce_cards.second
    gsi, target = first.ud_qp(hw.GSI_QPN), second.mr(8192)
    for port in (1, 2):
        roce_cards.control.fault(port, "tally")
    client, server = roce_cards.qps()
    client.modify(access=hw.ACCESS_REMOTE)
    server.rq.post(target.sge())
    assert client.run(hw.WQE_SEND, [first.mr(5000).sge()]) == hw.WC_SUCCESS
    for _ in range(3):
        assert client.run(hw.WQE_WRITE, b"data", rdma=target.at()) == hw.WC_SUCCESS
    assert send_datagram(gsi, second) == hw.WC_SUCCESS
    connecting = [("create-cq", None, 2), ("create-qp", None, 1)]
    connecting += [("modify-qp", state, 1) for state in ("init", "rtr", "rts")]
    working = [("modify-qp", "same", 1), ("create-mr", None, 1)]
    assert events(roce_cards, 1) == [*connecting, *working, ("send", "rc", 1), ("write", "rc", 3)]
    assert events(roce_cards, 2) == [*connecting, ("receive", "rc", 1)]
    roce_cards.control.qprnicctl("fault", "clear")
    assert events(roce_cards, 1) == []


def test_a_state_picks_one_transition(roce_cards: Cards) -> None:
    roce_cards.control.fault(1, "fail-command opcode=modify-qp state=rts nth=2")
    roce_cards.first.ud_qp()
    with refused(hw.CMD_NO_RESOURCES):
        roce_cards.first.ud_qp()
    states = [row["state"] for row in roce_cards.control.qprnicctl("qps", 1)]
    assert states == ["RTS", "RTR"]


def test_a_type_picks_the_requests_of_those_qps(roce_cards: Cards) -> None:
    (client, server), second = roce_cards.qps(), roce_cards.second
    roce_cards.control.fault(1, "fail-wr opcode=send type=ud status=loc-prot-err")
    server.rq.post(second.mr(4).sge())
    assert client.run(hw.WQE_SEND, b"data") == hw.WC_SUCCESS
    assert send_datagram(roce_cards.first.ud_qp(), second) == hw.WC_LOCAL_PROTECTION


@pytest.mark.parametrize(("name", "status"), [("loc-len-err", 1), ("loc-prot-err", 4)])
def test_the_nth_receive_fails(cards: Cards, name: str, status: int) -> None:
    client, server = cards.qps()
    cards.control.fault(2, f"fail-wr opcode=receive nth=2 status={name}")
    for _ in range(3):
        server.rq.post(cards.second.mr(8192).sge())
    for _ in range(2):
        client.post(hw.WQE_SEND, [cards.first.mr(5000).sge()])
    assert server.recv_cq.statuses(3) == [hw.WC_SUCCESS, status, hw.WC_FLUSHED]
    client.wait_for_state(hw.QP_ERROR)


def test_a_refused_pd_names_its_process(roce_cards: Cards) -> None:
    roce_cards.control.fault(1, "fail-command opcode=create-pd nth=2")
    roce_cards.first.command(hw.CMD_CREATE_PD, 1, pid=40)
    with refused(hw.CMD_NO_RESOURCES):
        roce_cards.first.command(hw.CMD_CREATE_PD, 2, pid=41)
    assert roce_cards.control.qprnicctl("fault", "list")[0]["pid"] == 41
    with refused(hw.CMD_BAD_PARAMETER):
        roce_cards.first.command(hw.CMD_CREATE_PD, hw.MAX_PDS)


@pytest.mark.parametrize(
    ("fault", "key", "after"), [("link-down", "link", "down"), ("fatal", "state", "failed")]
)
def test_the_link_or_the_card_goes_at_a_command(
    roce_cards: Cards, fault: str, key: str, after: str
) -> None:
    control = roce_cards.control
    control.fault(1, f"{fault} opcode=create-cq nth=2")
    roce_cards.first.cq()
    assert control.stats(1)[key] != after
    roce_cards.first.cq()
    wait_for(lambda: control.stats(1)[key] == after, "the fault")


def test_the_card_goes_at_a_receive(cards: Cards) -> None:
    client, server = cards.qps()
    cards.control.fault(2, "fatal opcode=receive nth=1")
    server.rq.post(cards.second.mr(4).sge())
    client.post(hw.WQE_SEND, b"data")
    wait_for(lambda: cards.control.stats(2)["state"] == "failed", "the fault")
