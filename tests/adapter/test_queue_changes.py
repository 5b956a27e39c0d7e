# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Moderating a CQ's notifications, and resizing an SRQ."""

from harness.model.checks import refused
from harness.model.driver import Driver, join
from harness.model.fixtures import Pair
from harness.model.interface import hw
from harness.model.memory import Ring
from harness.model.queues import Cq
from harness.model.waiting import wait_for

LONGEST_PERIOD = 0xFFFF


def moderate(driver: Driver, cq: Cq, count: int, period: int) -> None:
    driver.command(hw.CMD_MODERATE_CQ, cq.number, moderate_cq={"count": count, "period": period})


def test_a_notification_waits_for_the_count_or_the_period(roce: Pair) -> None:
    client, server = roce
    cq = client.cq(flags=hw.CQ_TIMESTAMPS)
    qp, _ = join(client.qp(send_cq=cq), server.qp())
    moderate(client, cq, 3, LONGEST_PERIOD)

    cq.ring.arm()
    for _ in range(3):
        qp.add(hw.WQE_WRITE)
    qp.submit()
    cq.wait(3)
    assert client.notified() == [cq.number]

    cq.ring.arm()
    qp.post(hw.WQE_WRITE)
    (cqe,) = cq.wait()
    assert wait_for(client.notified, "the end of the period") == [cq.number]
    now = client.client.read(hw.BAR_DOORBELLS, hw.DOORBELL_CLOCK, 8)
    assert now - cqe.timestamp >= LONGEST_PERIOD * 1000


def test_an_error_or_a_new_setting_ends_the_wait(roce: Pair) -> None:
    client, server = roce
    qp, _ = join(client.qp(), server.qp())
    moderate(client, qp.send_cq, 0, LONGEST_PERIOD)
    qp.send_cq.ring.arm()
    qp.run(hw.WQE_WRITE)
    moderate(client, qp.send_cq, 0, LONGEST_PERIOD)
    assert client.notified() == [qp.send_cq.number]
    qp.send_cq.ring.arm()
    assert qp.run(hw.WQE_WRITE, b"no key") == hw.WC_REMOTE_ACCESS
    assert client.notified() == [qp.send_cq.number]


def test_an_srq_goes_on_in_a_deeper_ring(pair: Pair) -> None:
    client, server = pair
    srq, target = server.srq(depth=2), server.mr(6)
    qp, peer = join(client.qp(), server.qp(srq=srq))
    for index in range(2):
        srq.post(target.sge(index, 1))
    qp.run(hw.WQE_SEND, b"0")
    peer.recv_cq.wait()

    old, new, shallow = srq.ring, *(Ring(server.memory, n, hw.MAX_WQE_STRIDE_SHIFT) for n in (8, 1))
    with refused(hw.CMD_BAD_PARAMETER):
        server.command(hw.CMD_RESIZE_SRQ, srq.number, create_srq={"ring": shallow.desc})
    new.write(1, server.memory.read(old.entry(1), old.stride))
    new.index = old.index
    new.publish()
    server.command(hw.CMD_RESIZE_SRQ, srq.number, create_srq={"ring": new.desc})

    srq.ring = new
    for index in range(2, 6):
        srq.post(target.sge(index, 1))
    for index in range(1, 6):
        qp.run(hw.WQE_SEND, str(index).encode())
    assert [cqe.tag for cqe in peer.recv_cq.wait(5)] == [1, 2, 3, 4, 5]
    assert target.read() == b"012345"
