# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Traffic between two model QPs that proves its own data."""

from .model.checks import pattern
from .model.interface import hw
from .model.queues import Qp

# 17 ms, for two ends in one qprnicd, neither of which can run while the other is held up.
ACK_TIMEOUT = 12


def resending(qp: Qp, timeout: int = ACK_TIMEOUT) -> dict[str, int]:
    """The attributes with which a QP gets over loss. TCP needs none."""
    return {"timeout": timeout} if qp.function.roce else {}


def exercise(client: Qp, server: Qp, length: int, messages: int = 16) -> None:
    """Every message must arrive intact, once and in order, and every atomic apply once."""
    near, far = client.function, server.function
    data = pattern(length)
    source, copy, target = near.mr(data), near.mr(length), far.mr(length)
    assert client.run(hw.WQE_WRITE, [source.sge()], rdma=target.at()) == hw.WC_SUCCESS
    assert client.run(hw.WQE_READ, [copy.sge()], rdma=target.at()) == hw.WC_SUCCESS
    assert target.read() == copy.read() == data

    step = length // messages
    inbox = far.mr(step * (messages + 1))
    for index in range(messages):
        server.rq.post(inbox.sge(index * step, step))
        client.add(hw.WQE_SEND, [source.sge(index * step, step)])
    client.submit()
    assert client.send_cq.statuses(messages) == [hw.WC_SUCCESS] * messages
    assert [cqe.length for cqe in server.recv_cq.wait(messages)] == [step] * messages
    assert inbox.read(0, step * messages) == data[: step * messages]

    if near.roce:
        total, found = far.mr(8), near.mr(8 * messages)
        for index in range(messages):
            client.add(hw.WQE_FETCH_ADD, [found.sge(8 * index, 8)], rdma=total.at(operand=1))
        client.submit()
        assert client.send_cq.statuses(messages) == [hw.WC_SUCCESS] * messages
        assert list(memoryview(found.read() + total.read()).cast("Q")) == [*range(messages + 1)]
