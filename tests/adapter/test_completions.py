# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""CQs, their notifications, and flushing."""

import pytest

from harness.model.checks import errors, refused
from harness.model.driver import join
from harness.model.fixtures import Pair
from harness.model.interface import hw
from harness.model.memory import Ring
from harness.model.queues import Qp


def flush_one(qp: Qp) -> None:
    """Adds a completion to the send CQ, with no peer."""
    qp.modify(state=hw.QP_ERROR)
    qp.post(hw.WQE_SEND)
    qp.settle()


def test_arming_brings_one_notification_on_the_cqs_own_vector(pair: Pair) -> None:
    client, server = pair
    client.create_nq(hw.MAX_NQS)
    cq = client.cq(nq=hw.MAX_NQS)
    qp, _ = join(client.qp(send_cq=cq), server.qp())
    for armed in (False, True, False, True):
        if armed:
            cq.ring.arm()
            client.nqs[hw.MAX_NQS].arm()
        assert qp.run(hw.WQE_WRITE) == qp.run(hw.WQE_WRITE) == hw.WC_SUCCESS
        assert client.notified(hw.MAX_NQS) == [cq.number] * armed
        assert (client.interrupts(hw.MAX_NQS), client.interrupts(1)) == (armed, 0)


def test_arming_for_solicited_completions(pair: Pair) -> None:
    client, server = pair
    sender, receiver = join(client.qp(), server.qp())
    cq = receiver.recv_cq
    cq.ring.control.arm_solicited += 1
    for flag, expected in ((0, []), (hw.WQE_SOLICITED, [cq.number]), (hw.WQE_SOLICITED, [])):
        receiver.rq.post()
        assert sender.run(hw.WQE_SEND, flags=hw.WQE_SIGNALED | flag) == hw.WC_SUCCESS
        assert server.notified() == expected
    cq.ring.control.arm_solicited += 1
    receiver.rq.post()
    receiver.modify(state=hw.QP_ERROR)
    receiver.settle()
    assert server.notified() == [cq.number]


def test_a_cq_has_at_most_one_entry_in_its_nq(roce: Pair) -> None:
    qp = roce[0].qp()
    for _ in range(3):
        qp.send_cq.ring.arm()
        flush_one(qp)
    assert roce[0].notified() == [qp.send_cq.number]


def test_a_full_nq_loses_nothing_and_forgets_a_destroyed_cq(roce: Pair) -> None:
    driver = roce[0]
    driver.create_nq(2, depth=2)
    qps = [driver.qp(send_cq=driver.cq(nq=2)) for _ in range(5)]
    for qp in qps:
        qp.send_cq.ring.arm()
        flush_one(qp)
    gone = qps.pop(3)
    driver.command(hw.CMD_DESTROY_QP, gone.number)
    driver.command(hw.CMD_DESTROY_CQ, gone.send_cq.number)
    assert not driver.nqs[2].control.watching
    assert driver.notified(2) + driver.notified(2) == [qp.send_cq.number for qp in qps]
    assert driver.notified(2) == []


def test_a_destroyed_qp_shows_what_it_left_unfinished(roce: Pair) -> None:
    qp, other = join(roce[0].qp(), roce[1].qp())
    other.rq.post()
    assert qp.run(hw.WQE_SEND) == hw.WC_SUCCESS
    qp.rq.post()
    qp.post(hw.WQE_SEND)  # the peer has no receive for this one
    roce[0].command(hw.CMD_DESTROY_QP, qp.number)
    assert (qp.sq.control.adapter_index, qp.rq.ring.control.adapter_index) == (1, 0)
    assert qp.state == qp.rq.ring.control.qp_state == hw.QP_ERROR


def test_a_full_eq_loses_nothing(roce: Pair) -> None:
    driver = roce[0]
    shared = {"srq": driver.srq(), "send_cq": driver.cq(), "recv_cq": driver.cq(), "depth": 1}
    qps = [driver.qp(**shared) for _ in range(driver.eq.depth + 3)]
    driver.eq.arm()
    for qp in qps:
        qp.modify(state=hw.QP_ERROR)
    assert driver.interrupts(hw.CONTROL_VECTOR) == 1
    assert driver.events() == [(hw.EVENT_QP_LAST_WQE, qp.number) for qp in qps]


def test_an_overrun_keeps_the_old_entries_and_fails_the_qp(pair: Pair) -> None:
    client, server = pair
    cq = client.cq(depth=2)
    qp, _ = join(client.qp(send_cq=cq), server.qp())
    for _ in range(4):
        qp.add(hw.WQE_WRITE)
    qp.submit()
    assert client.event(hw.EVENT_CQ_OVERRUN).id == cq.number
    assert client.event(hw.EVENT_QP_FATAL).id == qp.number
    assert errors(client) == {"cq_overruns": 1}
    assert qp.state == hw.QP_ERROR
    assert [(cqe.tag, cqe.status) for cqe in cq.poll()] == [(0, 0), (1, 0)]


def test_a_cq_that_outlives_overruns_closes_one_queue_and_serves_the_others(pair: Pair) -> None:
    client, server = pair
    cq = client.cq(depth=2, flags=hw.CQ_OUTLIVES_OVERRUN)
    qp, other = (join(client.qp(send_cq=cq), server.qp())[0] for _ in range(2))
    for _ in range(4):
        qp.add(hw.WQE_WRITE)
    qp.submit()
    assert client.event(hw.EVENT_CQ_OVERRUN).id == cq.number
    assert (qp.state, qp.sq.control.closed, qp.sq.control.adapter_index) == (hw.QP_ERROR, 1, 2)
    assert errors(client)["cq_overruns"] == 1
    assert [(cqe.tag, cqe.status) for cqe in cq.poll()] == [(0, 0), (1, 0)]

    # The host flushes the closed queue, so the adapter must not.
    qp.post(hw.WQE_WRITE)
    qp.settle()
    assert (cq.poll(), qp.sq.control.adapter_index) == ([], 2)
    assert other.run(hw.WQE_WRITE) == hw.WC_SUCCESS
    qp.modify(state=hw.QP_RESET)
    assert not qp.sq.control.closed
    qp.modify(state=hw.QP_ERROR)
    assert qp.run(hw.WQE_WRITE) == hw.WC_FLUSHED


def test_a_resized_cq_goes_on_at_the_same_index(roce: Pair) -> None:
    driver = roce[0]
    cq = driver.cq(depth=2)
    qp = driver.qp(send_cq=cq)
    flush_one(qp)
    flush_one(qp)
    with refused(hw.CMD_BAD_PARAMETER):
        small = Ring(driver.memory, 1, hw.CQE_SHIFT)
        driver.command(hw.CMD_RESIZE_CQ, cq.number, create_cq={"ring": small.desc})
    old, cq.ring = cq.ring, Ring(driver.memory, 8, hw.CQE_SHIFT)
    driver.command(hw.CMD_RESIZE_CQ, cq.number, create_cq={"ring": cq.ring.desc})
    for index in range(2):
        cq.ring.write(index, bytes(old.read(hw.cqe, index)))
    for _ in range(6):
        flush_one(qp)
    assert [cqe.tag for cqe in cq.poll()] == list(range(8))
    assert old.ready() == 2


@pytest.mark.parametrize("flags", [0, hw.CQ_TIMESTAMPS])
def test_timestamps_follow_the_adapters_clock(roce: Pair, flags: int) -> None:
    driver = roce[0]
    qp = driver.qp(send_cq=driver.cq(flags=flags))
    before = driver.client.read(hw.BAR_DOORBELLS, hw.DOORBELL_CLOCK, 8)
    flush_one(qp)
    after = driver.client.read(hw.BAR_DOORBELLS, hw.DOORBELL_CLOCK, 8)
    (cqe,) = qp.send_cq.poll()
    assert before < cqe.timestamp < after if flags else cqe.timestamp == 0


def test_a_failed_qp_flushes_in_order_with_an_event_on_each_cq(pair: Pair) -> None:
    client, server = pair
    qp, _ = join(client.qp(), server.qp())
    qp.modify(state=hw.QP_ERROR)
    qp.settle()
    assert not qp.rq.ring.control.watching
    cqs = (qp.send_cq, qp.recv_cq)
    for cq in cqs:
        cq.ring.arm()
    for _ in range(100):
        qp.add(hw.WQE_WRITE, flags=0)
        qp.rq.post()
    qp.submit()
    for cq in cqs:
        found = [(cqe.tag, cqe.status) for cqe in cq.wait(100)]
        assert found == [(tag, hw.WC_FLUSHED) for tag in range(100)]
    assert client.notified() == [cq.number for cq in cqs]
    names = ("req_cqe_error", "req_cqe_flush_error", "resp_cqe_error", "resp_cqe_flush_error")
    assert errors(client) == dict.fromkeys(names, 100)


def test_an_error_completes_in_its_turn_and_flushes_the_rest(pair: Pair) -> None:
    client, server = pair
    qp, _ = join(client.qp(), server.qp())
    qp.add(hw.WQE_READ, [client.mr(50_000).sge()], rdma=server.mr(50_000).at())
    qp.add(hw.WQE_WRITE, [hw.sge(0, 1, 0)], flags=0)
    qp.post(hw.WQE_WRITE)
    assert qp.send_cq.statuses(3) == [hw.WC_SUCCESS, hw.WC_LOCAL_PROTECTION, hw.WC_FLUSHED]


def test_a_reset_drops_what_was_posted_and_the_qp_works_again(pair: Pair) -> None:
    client, server = pair
    qp, _ = join(client.qp(), server.qp())
    qp.rq.post()
    qp.modify(state=hw.QP_RESET)
    sender, _ = join(server.qp(), qp)
    qp.rq.post()
    assert sender.run(hw.WQE_SEND) == hw.WC_SUCCESS
    assert [(cqe.tag, cqe.status) for cqe in qp.recv_cq.poll()] == [(1, hw.WC_SUCCESS)]
