# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A process or a guest that misbehaves harms only itself."""

from collections.abc import Iterator

import pytest

from harness.model.driver import Driver, join
from harness.model.fixtures import Launcher, Pair
from harness.model.interface import hw
from harness.model.queues import PD, Qp
from harness.model.waiting import wait_for
from harness.mpa import TERMINATE


@pytest.fixture
def neighbour(pair: Pair) -> Iterator[Qp]:
    """Another process's QP on the first adapter, which must still work after the test."""
    client, server = pair
    qp, _ = join(client.qp(pd=PD + 1, page=2), server.qp())
    yield qp
    source, target = client.mr(b"alive", pd=PD + 1), server.mr(5)
    assert qp.run(hw.WQE_WRITE, [source.sge()], rdma=target.at()) == hw.WC_SUCCESS
    assert target.read() == b"alive"


@pytest.mark.usefixtures("neighbour")
def test_a_malformed_wqe_fails_with_a_status(pair: Pair) -> None:
    client, server = pair
    unknown = hw.WQE_READ_INV if client.roce else hw.WQE_FETCH_ADD
    inline = hw.WQE_INLINE
    for wqe, lengths, status in (
        (hw.send_wqe(255), [], hw.WC_LOCAL_OPERATION),
        (hw.send_wqe(flags=0x80), [], hw.WC_LOCAL_OPERATION),
        (hw.send_wqe(unknown), [], hw.WC_LOCAL_OPERATION),
        (hw.send_wqe(sge_count=hw.MAX_SGES + 1), [], hw.WC_LOCAL_OPERATION),
        (hw.send_wqe(flags=inline, inline_length=hw.MAX_INLINE + 1), [], hw.WC_LOCAL_OPERATION),
        (hw.send_wqe(hw.WQE_READ, inline), [], hw.WC_LOCAL_OPERATION),
        (hw.send_wqe(sge_count=2), [hw.MAX_MESSAGE, 1], hw.WC_LOCAL_LENGTH),
        (hw.send_wqe(sge_count=2), [2**31, 2**31], hw.WC_LOCAL_LENGTH),
    ):
        qp, _ = join(client.qp(), server.qp())
        qp.sq.add(bytes(wqe) + b"".join(bytes(hw.sge(length=length)) for length in lengths))
        qp.submit()
        assert qp.send_cq.statuses() == [status]
    assert {*client.opcodes(hw.TX)} == (set() if client.roce else {TERMINATE})


@pytest.mark.usefixtures("neighbour")
@pytest.mark.parametrize("ring", ["sq", "rq", "cq"])
def test_a_nonsense_index_fails_its_qp(pair: Pair, ring: str) -> None:
    client, server = pair
    for index in (1000, 2**31, 2**32 - 1000):
        qp, sender = join(client.qp(), server.qp())
        rings = {"sq": qp.sq, "rq": qp.rq.ring, "cq": qp.recv_cq.ring}
        qp.rq.post()
        rings[ring].control.host_index = index
        qp.settle()
        sender.post(hw.WQE_SEND)
        assert client.event(hw.EVENT_QP_FATAL).id == qp.number
        qp.settle()
        assert qp.state == hw.QP_ERROR


@pytest.mark.usefixtures("neighbour")
def test_a_malformed_receive_fails_with_a_status(pair: Pair) -> None:
    client, server = pair
    qp, sender = join(client.qp(), server.qp())
    qp.rq.ring.add(bytes(hw.recv_wqe(sge_count=255)))
    qp.rq.ring.publish()
    sender.post(hw.WQE_SEND, b"x")
    assert qp.recv_cq.statuses() == [hw.WC_LOCAL_LENGTH]


@pytest.mark.usefixtures("neighbour")
def test_the_adapter_never_trusts_its_own_words_in_a_ring(pair: Pair) -> None:
    client, server = pair
    qp, _ = join(client.qp(), server.qp())
    qp.add(hw.WQE_WRITE)
    qp.sq.control.adapter_index = 77
    qp.sq.control.qp_state = hw.QP_ERROR
    qp.submit()
    assert [(cqe.tag, cqe.status) for cqe in qp.send_cq.wait()] == [(0, hw.WC_SUCCESS)]


def test_a_doorbell_page_rings_only_its_own_qps(pair: Pair, neighbour: Qp) -> None:
    client = pair[0]
    neighbour.settle()
    wait_for(lambda: not client.commands.control.watching, "the command ring to rest")
    neighbour.add(hw.WQE_WRITE, flags=0)
    client.commands.add(bytes(hw.cmd(opcode=hw.CMD_STOP_ETH)))
    for ring in (neighbour.sq, client.commands):
        ring.publish()
    for kind in (*range(8), 255):
        for number in (0, neighbour.number, 0xFFFFFF):
            client.doorbell(kind, number, page=1)
    client.sync()
    assert (neighbour.sq.outstanding(), client.commands.outstanding()) == (1, 1)


def busy_qps(driver: Driver, count: int) -> list[Qp]:
    """QPs that each write 16 GiB to another QP of their own adapter."""
    key, cq, srq = driver.huge_mr(), driver.cq(), driver.srq()
    shared = {"send_cq": cq, "recv_cq": cq, "srq": srq, "depth": 16}
    qps = [join(driver.qp(**shared), driver.qp(**shared), mtu=4096)[0] for _ in range(count)]
    for qp in qps:
        for _ in range(qp.sq.depth):
            qp.add(hw.WQE_WRITE, [hw.sge(0, hw.MAX_MESSAGE, key)], flags=0, rdma={"key": key})
    return qps


def test_many_busy_qps_gain_a_guest_no_more_turns(qprnicd: Launcher) -> None:
    daemon = qprnicd("roce", "roce")
    greedy, modest = daemon.driver(0), daemon.driver(1)
    for qp in busy_qps(greedy, 32) + busy_qps(modest, 1):
        qp.submit()

    def sent(driver: Driver) -> int:
        return driver.counters()["tx_pkts"]

    # In this order, a pause between two readings cannot fail the test.
    one, many = -sent(modest), -sent(greedy)
    wait_for(lambda: many + sent(greedy) > 50_000, "traffic")
    many += sent(greedy)
    one += sent(modest)
    # Turns that find nothing to do count as turns too, so the shares are not equal.
    assert one > many / 8


def test_a_responder_that_waits_for_its_turn_causes_no_timeout(roce: Pair) -> None:
    client, server = roce
    qp, _ = join(client.qp(), server.qp(), timeout=1, retries=0)
    # Giving each of so many QPs one turn takes longer than the shortest timeout.
    for busy in busy_qps(server, 250):
        busy.submit()
    for _ in range(5):
        assert qp.run(hw.WQE_WRITE) == hw.WC_SUCCESS
