# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Traffic between two model QPs that proves its own data."""

from .control import FLAGS, Control
from .model.checks import pattern
from .model.driver import join
from .model.fixtures import Launcher
from .model.interface import hw
from .model.queues import Qp

# 17 ms. It can be so short because both ends are in one qprnicd, and a busy host stops both.
ACK_TIMEOUT = 12


def resending(qp: Qp, timeout: int = ACK_TIMEOUT) -> dict[str, int]:
    """The attributes that make a QP resend lost packets. On iWARP, TCP does that anyway."""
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


class Incast:
    """Three adapters that each have a connection to a fourth, whose link has these settings."""

    PORT = 4

    def __init__(self, qprnicd: Launcher, protocol: str, settings: str) -> None:
        daemon = qprnicd(*[protocol] * self.PORT, flags=FLAGS)
        self.control = Control(daemon)
        *self.senders, self.receiver = (daemon.driver(index) for index in range(self.PORT))
        self.control.link(self.PORT, settings)
        qps = [sender.qp() for sender in self.senders]
        self.pairs = [join(qp, self.receiver.qp(), **resending(qp, timeout=15)) for qp in qps]

    def write(self, length: int) -> None:
        """All three senders write at once, and their data must arrive intact."""
        data = pattern(length)
        targets = [self.receiver.mr(length) for _ in self.pairs]
        for (qp, _), target in zip(self.pairs, targets, strict=True):
            qp.add(hw.WQE_WRITE, [qp.function.mr(data).sge()], rdma=target.at())
        for qp, _ in self.pairs:
            qp.submit()
        assert [qp.send_cq.statuses() for qp, _ in self.pairs] == [[hw.WC_SUCCESS]] * len(targets)
        assert all(target.read() == data for target in targets)

    def queue(self) -> dict[str, int]:
        return self.control.stats(self.PORT)["congestion"]

    def sent(self, counter: str) -> int:
        return sum(sender.counters()[counter] for sender in self.senders)

    def received(self, counter: str) -> int:
        return self.receiver.counters()[counter]
