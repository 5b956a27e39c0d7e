# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Sends, writes and reads on a reliable connection, which both protocols have."""

import threading
import time

import pytest

from harness.model.checks import errors, pattern
from harness.model.driver import join
from harness.model.fixtures import Pair
from harness.model.interface import hw

# Around a RoCE packet, a page and a DDP segment, and more than the RC window.
LENGTHS = [0, 1, 3, 1023, 1024, 1025, 4096, 8924, 8925, 8928, 8929, 300_001]


def test_send(pair: Pair) -> None:
    client, server = pair
    sender, receiver = join(client.qp(), server.qp())
    for tag, length in enumerate(LENGTHS):
        target = server.mr(length + 1)
        receiver.rq.post(target.sge())
        assert sender.run(hw.WQE_SEND, [client.mr(pattern(length)).sge()]) == hw.WC_SUCCESS
        (cqe,) = receiver.recv_cq.wait()
        assert (cqe.kind, cqe.status, cqe.flags) == (hw.CQE_RECV, hw.WC_SUCCESS, 0)
        assert (cqe.qpn, cqe.tag, cqe.length) == (receiver.number, tag, length)
        assert target.read() == pattern(length) + b"\0"


@pytest.mark.parametrize("opcode", [hw.WQE_WRITE, hw.WQE_READ], ids=["write", "read"])
def test_rdma(pair: Pair, opcode: int) -> None:
    client, server = pair
    qp, _ = join(client.qp(), server.qp())
    # The last needs a page list of two levels, and its end is copied with streaming stores.
    for length in [*LENGTHS, (5 << 20) + 77]:
        local, remote = client.mr(length + 2), server.mr(length + 2)
        source, target = (local, remote) if opcode == hw.WQE_WRITE else (remote, local)
        source.write(b"<" + pattern(length) + b">")
        assert qp.run(opcode, [local.sge(1, length)], rdma=remote.at(1)) == hw.WC_SUCCESS
        assert target.read() == b"\0" + pattern(length) + b"\0"


def test_inline_data(pair: Pair) -> None:
    client, server = pair
    sender, receiver = join(client.qp(), server.qp())
    data = pattern(hw.MAX_INLINE)
    received, written = server.mr(len(data)), server.mr(len(data))
    receiver.rq.post(received.sge())
    assert sender.run(hw.WQE_SEND, data) == hw.WC_SUCCESS
    assert sender.run(hw.WQE_WRITE, data, rdma=written.at()) == hw.WC_SUCCESS
    assert received.read() == written.read() == data


def test_gather_and_scatter_over_the_most_sges(pair: Pair) -> None:
    client, server = pair
    sender, receiver = join(client.qp(), server.qp())
    cuts = [0, 1, 7, 1100, 0, 4096, 5000, 2, 1200, 1200, 3, 9001, 1, 0, 64, 1]
    assert len(cuts) == hw.MAX_SGES
    sources = [client.mr(pattern(length)) for length in cuts]
    data = b"".join(source.read() for source in sources)

    targets = [server.mr(length) for length in reversed(cuts)]
    receiver.rq.post(*(target.sge() for target in targets))
    assert sender.run(hw.WQE_SEND, [source.sge() for source in sources]) == hw.WC_SUCCESS
    assert b"".join(target.read() for target in targets) == data

    sinks = [client.mr(length) for length in cuts]
    status = sender.run(hw.WQE_READ, [sink.sge() for sink in sinks], rdma=server.mr(data).at())
    assert status == hw.WC_SUCCESS
    assert b"".join(sink.read() for sink in sinks) == data


def test_empty_requests_need_no_key_and_count_once(pair: Pair) -> None:
    client, server = pair
    sender, receiver = join(client.qp(), server.qp())
    receiver.rq.post()
    for name in ("send", "write", "read"):
        assert sender.run(getattr(hw, f"WQE_{name.upper()}")) == hw.WC_SUCCESS
        assert client.counters()[f"tx_{name}_requests"] == 1
        assert server.counters()[f"rx_{name}_requests"] == 1


def test_only_signalled_requests_complete(pair: Pair) -> None:
    client, server = pair
    some, _ = join(client.qp(), server.qp())
    every, _ = join(client.qp(flags=hw.QP_SIGNAL_ALL), server.qp())
    for qp, tags in ((some, [2, 5]), (every, [0, 1, 2, 3, 4, 5])):
        for index in range(6):
            qp.add(hw.WQE_WRITE, flags=hw.WQE_SIGNALED if index % 3 == 2 else 0)
        qp.submit()
        assert [cqe.tag for cqe in qp.send_cq.wait(len(tags))] == tags


def test_a_fence_waits_for_earlier_reads(pair: Pair) -> None:
    client, server = pair
    qp, _ = join(client.qp(), server.qp())
    data = pattern(100_000)
    source, relay, target = server.mr(data), client.mr(len(data)), server.mr(len(data))
    qp.add(hw.WQE_READ, [relay.sge()], rdma=source.at())
    qp.post(hw.WQE_WRITE, [relay.sge()], flags=hw.WQE_FENCE | hw.WQE_SIGNALED, rdma=target.at())
    assert qp.send_cq.statuses(2) == [hw.WC_SUCCESS] * 2
    assert target.read() == data


@pytest.mark.parametrize("depth", [1, hw.MAX_READS])
def test_both_ends_read_at_their_full_depth(pair: Pair, depth: int) -> None:
    qps = join(pair[0].qp(), pair[1].qp(), ord=depth, ird=depth)
    data = pattern(100 * 2000)
    sinks = [driver.mr(len(data)) for driver in pair]
    for qp, sink, source in zip(qps, sinks, [pair[1].mr(data), pair[0].mr(data)], strict=True):
        for offset in range(0, len(data), 2000):
            qp.add(hw.WQE_READ, [sink.sge(offset, 2000)], rdma=source.at(offset))
    for qp in qps:
        qp.submit()
    for qp, sink in zip(qps, sinks, strict=True):
        assert qp.send_cq.statuses(100) == [hw.WC_SUCCESS] * 100
        assert sink.read() == data
        assert not errors(qp.function)


def test_two_qps_of_one_adapter(pair: Pair) -> None:
    driver = pair[0]
    qp, _ = join(driver.qp(), driver.qp())
    source, target = driver.mr(pattern(20_000)), driver.mr(20_000)
    assert qp.run(hw.WQE_WRITE, [source.sge()], rdma=target.at()) == hw.WC_SUCCESS
    assert target.read() == source.read()


def test_ring_indices_wrap(pair: Pair) -> None:
    client, server = pair
    sender, receiver = client.qp(depth=2), server.qp(depth=2)
    # A reset takes the adapter's index to the host's.
    for qp, ring in ((sender, sender.sq), (receiver, receiver.rq.ring)):
        ring.index = 2**32 - 3
        ring.publish()
        qp.modify(state=hw.QP_RESET)
    join(sender, receiver)
    target = server.mr(1)
    for tag in (0xFFFD, 0xFFFE, 0xFFFF, 0, 1):
        receiver.rq.post(target.sge())
        sender.post(hw.WQE_SEND, bytes([tag % 256]))
        cqes = sender.send_cq.wait() + receiver.recv_cq.wait()
        assert [(cqe.status, cqe.tag) for cqe in cqes] == [(hw.WC_SUCCESS, tag)] * 2
        assert target.read() == bytes([tag % 256])


def test_a_send_that_is_too_long_for_its_receive(pair: Pair) -> None:
    client, server = pair
    sender, receiver = join(client.qp(), server.qp())
    target = server.mr(8)
    receiver.rq.post(target.sge(0, 4))
    sender.post(hw.WQE_SEND, b"12345")
    assert receiver.recv_cq.statuses() == [hw.WC_LOCAL_LENGTH]
    assert sender.send_cq.statuses() == [hw.WC_REMOTE_INVALID]
    receiver.wait_for_state(hw.QP_ERROR)
    assert target.read() == bytes(8)
    assert errors(server) == {"resp_cqe_error": 1, "resp_local_length_error": 1}
    assert errors(client) == {"req_cqe_error": 1, "req_remote_invalid_request": 1}


def test_an_srq_serves_several_qps_and_warns_once_below_its_limit(pair: Pair) -> None:
    client, server = pair
    srq, target = server.srq(), server.mr(4)
    links = [join(client.qp(), server.qp(srq=srq)) for _ in range(2)]
    for offset in range(4):
        srq.post(target.sge(offset, 1))
    server.command(hw.CMD_ARM_SRQ, srq.number, srq_attr={"limit": 2})
    for tag, limit in enumerate([2, 2, 0, 0]):
        sender, receiver = links[tag % 2]
        assert sender.run(hw.WQE_SEND, bytes([tag + 1])) == hw.WC_SUCCESS
        assert [(cqe.qpn, cqe.tag) for cqe in receiver.recv_cq.wait()] == [(receiver.number, tag)]
        assert server.command(hw.CMD_QUERY_SRQ, srq.number).srq_attr.limit == limit
        assert server.events() == ([(hw.EVENT_SRQ_LIMIT, srq.number)] if tag == 2 else [])
    assert target.read() == b"\1\2\3\4"


def test_a_failed_qp_leaves_the_srq_to_the_others(pair: Pair) -> None:
    client, server = pair
    srq = server.srq()
    failed = server.qp(srq=srq)
    sender, receiver = join(client.qp(), server.qp(srq=srq))
    srq.post()
    failed.modify(state=hw.QP_ERROR)
    failed.settle()
    assert server.events() == [(hw.EVENT_QP_LAST_WQE, failed.number)]
    assert failed.recv_cq.poll() == []
    assert sender.run(hw.WQE_SEND) == hw.WC_SUCCESS
    assert receiver.recv_cq.statuses() == [hw.WC_SUCCESS]


def test_no_request_is_missed_by_a_host_that_rings_only_when_asked(pair: Pair) -> None:
    client, server = pair
    qp, _ = join(client.qp(), server.qp())
    fence = threading.Lock()
    # The pauses straddle the time for which the adapter goes on watching.
    for microseconds in range(400):
        time.sleep(microseconds / 1e6)
        qp.add(hw.WQE_WRITE)
        qp.sq.publish()
        with fence:
            if not qp.sq.control.watching:
                client.doorbell(hw.DOORBELL_QP, qp.number, qp.page)
        assert qp.send_cq.statuses() == [hw.WC_SUCCESS]


@pytest.mark.long
@pytest.mark.parametrize("opcode", [hw.WQE_WRITE, hw.WQE_READ], ids=["write", "read"])
def test_the_longest_message(pair: Pair, opcode: int) -> None:
    client, server = pair
    qp, _ = join(client.qp(), server.qp(), **({"mtu": 4096} if client.roce else {}))
    local = hw.sge(0, hw.MAX_MESSAGE, client.huge_mr())
    assert qp.run(opcode, [local], rdma={"key": server.huge_mr()}) == hw.WC_SUCCESS
    receiver = server if opcode == hw.WQE_WRITE else client
    assert receiver.counters()["rx_bytes"] > hw.MAX_MESSAGE
