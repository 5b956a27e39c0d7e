# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Faults that act on work requests, queues and connections."""

import struct

import pytest

from harness.control import Cards
from harness.model.checks import errors
from harness.model.driver import QKEY
from harness.model.interface import hw
from harness.model.queues import Qp
from harness.model.waiting import wait_for

PORT = 7000
STATUSES = {
    "IBV_WC_LOC_LEN_ERR": 1,
    "loc-qp-op-err": 2,
    "loc_prot_err": 4,
    "WR_FLUSH_ERR": 5,
    "IB_WC_MW_BIND_ERR": 6,
    "bad-resp-err": 7,
    "loc-access-err": 8,
    "rem-inv-req-err": 9,
    "rem-access-err": 10,
    "rem-op-err": 11,
    "retry-exc-err": 12,
    "rnr-retry-exc-err": 13,
    "fatal-err": 19,
    "resp-timeout-err": 20,
    "IBV_WC_GENERAL_ERR": 21,
    "12": 12,
}


def write_many(cards: Cards, client: Qp, count: int) -> list[int]:
    target = cards.second.mr(4)
    for _ in range(count):
        client.add(hw.WQE_WRITE, b"data", rdma=target.at())
    client.submit()
    return client.send_cq.statuses(count)


def test_the_nth_work_request_fails_with_the_chosen_status(cards: Cards) -> None:
    for name, status in STATUSES.items():
        client, _ = cards.qps()
        cards.control.fault(1, f"fail-wr nth=3 status={name}")
        assert write_many(cards, client, 4) == [hw.WC_SUCCESS, hw.WC_SUCCESS, status, hw.WC_FLUSHED]
        assert client.state == hw.QP_ERROR


def test_only_the_chosen_qp_and_opcode_count(cards: Cards) -> None:
    (victim, _), (spared, _) = cards.qps(), cards.qps()
    cards.control.fault(1, f"fail-wr qp={victim.number:#x} opcode=read status=rem-access-err")
    read = {"payload": [cards.first.mr(4).sge()], "rdma": cards.second.mr(4).at()}
    assert write_many(cards, victim, 2) == [hw.WC_SUCCESS] * 2
    assert spared.run(hw.WQE_READ, **read) == hw.WC_SUCCESS
    assert victim.run(hw.WQE_READ, **read) == hw.WC_REMOTE_ACCESS


def test_the_management_qp_is_struck_only_by_its_number(roce_cards: Cards) -> None:
    gsi = roce_cards.first.ud_qp(hw.GSI_QPN)
    to = {"address": roce_cards.second.address(), "qpn": hw.GSI_QPN, "qkey": QKEY}
    for setting, status in (("count=1", hw.WC_SUCCESS), ("qp=1", hw.WC_LOCAL_LENGTH)):
        roce_cards.control.fault(1, f"fail-wr status=loc-len-err {setting}")
        assert gsi.run(hw.WQE_SEND, b"x", datagram=to) == status


def test_a_forced_rnr_is_retried_and_then_final(roce_cards: Cards) -> None:
    client, server = roce_cards.qps(rnr_retries=3)
    for count, status in ((3, hw.WC_SUCCESS), (4, hw.WC_RNR_EXCEEDED)):
        server.rq.post(roce_cards.second.mr(4).sge())
        roce_cards.control.fault(2, f"rnr count={count}")
        assert client.run(hw.WQE_SEND, b"data") == status
    assert errors(roce_cards.second)["out_of_buffer"] == 7


def test_on_iwarp_a_forced_rnr_ends_the_connection(iwarp_cards: Cards) -> None:
    client, server = iwarp_cards.qps()
    server.rq.post(iwarp_cards.second.mr(4).sge())
    iwarp_cards.control.fault(2, "rnr")
    client.post(hw.WQE_SEND, b"data")
    assert server.recv_cq.statuses() == [hw.WC_FLUSHED]
    client.wait_for_state(hw.QP_ERROR)
    assert errors(iwarp_cards.second)["out_of_buffer"] == 1


def test_a_forced_rnr_loses_the_datagrams_of_its_qp_alone(roce_cards: Cards) -> None:
    sender = roce_cards.first.ud_qp()
    victim, spared = roce_cards.second.ud_qp(), roce_cards.second.ud_qp()
    roce_cards.control.fault(2, f"rnr qp={victim.number}")
    for qp in (victim, spared):
        qp.rq.post(roce_cards.second.mr(64).sge())
        to = {"address": roce_cards.second.address(), "qpn": qp.number, "qkey": QKEY}
        assert sender.run(hw.WQE_SEND, datagram=to) == hw.WC_SUCCESS
    assert [len(qp.recv_cq.poll()) for qp in (victim, spared)] == [0, 1]


def test_a_qp_error_strikes_at_once(cards: Cards) -> None:
    (victim, _), (spared, _) = cards.qps(), cards.qps()
    victim.rq.post(cards.first.mr(4).sge())
    cards.control.fault(1, f"qp-error qp={victim.number}")
    assert cards.first.event(hw.EVENT_QP_FATAL).id == victim.number
    assert victim.recv_cq.statuses() == [hw.WC_FLUSHED]
    assert write_many(cards, spared, 1) == [hw.WC_SUCCESS]
    assert cards.control.fault(1, "qp-error").hits == 1
    spared.wait_for_state(hw.QP_ERROR)


def test_a_qp_error_can_wait_for_a_work_request(cards: Cards) -> None:
    client, _ = cards.qps()
    cards.control.fault(1, "qp-error nth=2")
    assert write_many(cards, client, 3) == [hw.WC_SUCCESS, hw.WC_FLUSHED, hw.WC_FLUSHED]
    assert cards.first.events().count((hw.EVENT_QP_FATAL, client.number)) == 1


def test_a_qp_error_is_announced_only_once_the_qp_has_failed(roce_cards: Cards) -> None:
    client, server = roce_cards.qps(rnr_retries=7)
    roce_cards.control.fault(1, "qp-error nth=2")
    client.add(hw.WQE_SEND, b"waits for a receive")
    client.post(hw.WQE_SEND, b"fails")
    wait_for(lambda: roce_cards.control.hits(1) == [1], "the hit")
    assert roce_cards.first.events() == []
    server.rq.post(roce_cards.second.mr(64).sge())
    assert roce_cards.first.event(hw.EVENT_QP_FATAL).id == client.number
    assert client.state == hw.QP_ERROR


@pytest.mark.parametrize("when", ["", "nth=1"])
def test_a_cq_overrun_takes_its_qp_with_it(cards: Cards, when: str) -> None:
    client, _ = cards.qps()
    cards.control.fault(1, f"cq-overrun qp={client.number} {when}")
    client.post(hw.WQE_WRITE, b"data", rdma=cards.second.mr(4).at())
    assert cards.first.event(hw.EVENT_CQ_OVERRUN).id == client.send_cq.number
    assert cards.first.event(hw.EVENT_QP_FATAL).id == client.number
    assert errors(cards.first)["cq_overruns"] == 1
    assert not client.send_cq.poll()
    # Whoever flushes for a dead adapter starts at the request whose completion was lost.
    client.settle()
    assert client.sq.control.adapter_index == 0


@pytest.fixture(params=["hand-over", "mpa"])
def listening(iwarp_cards: Cards, request: pytest.FixtureRequest) -> Cards:
    if request.param == "mpa":
        iwarp_cards.control.fault(1, "drop nth=1000000")
    iwarp_cards.second.listen(PORT)
    return iwarp_cards


def connect(cards: Cards, private_data: bytes) -> None:
    cards.first.connect(
        cards.first.qp(), cards.second.addr, PORT, cards.second.mac, private_data=private_data
    )


def next_request(cards: Cards) -> bytes:
    conn_param = cards.second.event(hw.EVENT_CONNECT_REQUEST).connection.conn_param
    return bytes(conn_param.private_data)[: conn_param.length]


def test_an_iwarp_connection_is_refused_unseen(listening: Cards) -> None:
    listening.control.fault(2, "refuse-connection count=1")
    connect(listening, b"refused")
    assert listening.first.event(hw.EVENT_CLOSED).connection.reason == hw.CLOSE_REFUSED
    connect(listening, b"next")
    assert next_request(listening) == b"next"
    assert listening.second.events() == []


def test_an_iwarp_connection_stalls_for_ever_or_for_a_time(listening: Cards) -> None:
    listening.control.fault(2, "stall-connection count=1")
    connect(listening, b"for ever")
    wait_for(lambda: listening.control.hits(2) == [1], "the stall")
    listening.control.fault(2, "stall-connection 20ms")
    connect(listening, b"late")
    assert next_request(listening) == b"late"
    assert listening.control.hits(2) == [1, 1]
    assert listening.first.events() == listening.second.events() == []


class Cm:
    """The first adapter asks the second for RoCE connections."""

    SERVICE = 0x0106_0000 + PORT

    def __init__(self, cards: Cards) -> None:
        self._sender, self._receiver = (d.ud_qp(hw.GSI_QPN) for d in (cards.first, cards.second))
        self._to = {"address": cards.second.address(), "qpn": hw.GSI_QPN, "qkey": QKEY}
        self._inboxes = [cards.second.mr(40 + 256) for _ in range(8)]
        for inbox in self._inboxes:
            self._receiver.rq.post(inbox.sge())

    def ask(self, *transactions: int, attribute: int = 0x10) -> None:
        for transaction in transactions:
            mad = struct.pack(">4B4xQH14xQ", 1, 7, 2, 3, transaction, attribute, self.SERVICE)
            self._sender.add(hw.WQE_SEND, mad.ljust(256, b"\0"), datagram=self._to)
        # Submit the requests together, so that no stall can end between them.
        self._sender.submit()
        assert set(self._sender.send_cq.statuses(len(transactions))) == {hw.WC_SUCCESS}

    def heard(self, count: int) -> list[tuple[int, bool]]:
        """Each transaction, and whether its service is still the one that was asked for."""
        mads = [self._inboxes[cqe.tag].read(40) for cqe in self._receiver.recv_cq.wait(count)]
        fields = (struct.unpack_from(">8xQ16xQ", mad) for mad in mads)
        return [(transaction, service == self.SERVICE) for transaction, service in fields]


def test_a_refused_roce_request_names_a_service_that_nobody_offers(roce_cards: Cards) -> None:
    cm = Cm(roce_cards)
    roce_cards.control.fault(2, "refuse-connection count=1")
    cm.ask(1, attribute=0x13)
    cm.ask(2, 3)
    assert cm.heard(3) == [(1, True), (2, False), (3, True)]


def test_a_stalled_roce_request_is_not_helped_by_its_repeats(roce_cards: Cards) -> None:
    cm = Cm(roce_cards)
    roce_cards.control.fault(2, "stall-connection count=1")
    cm.ask(1, 1, 2, 1, 3)
    assert cm.heard(2) == [(2, True), (3, True)]
    roce_cards.control.qprnicctl("fault", "clear")
    roce_cards.control.fault(2, "stall-connection 500ms")
    cm.ask(1, 1, 4)
    assert cm.heard(2) == [(1, True), (4, True)]
    # Once its stall is over, a repeat may be what brings a lost answer again.
    cm.ask(1)
    assert cm.heard(1) == [(1, True)]
    assert roce_cards.control.hits(2) == [2]
