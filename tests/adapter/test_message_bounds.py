# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Zero-based MRs, and messages that are too long for their receives."""

import pytest

from harness.model.checks import errors, pattern
from harness.model.driver import QKEY, join
from harness.model.fixtures import Pair
from harness.model.interface import hw
from harness.model.memory import PAGE, Pages
from harness.model.queues import ALL_ACCESS, PD

GRH = 40
ZERO_BASED = ALL_ACCESS | hw.ACCESS_ZERO_BASED


def test_a_zero_based_mr_starts_at_its_first_byte_within_the_page(pair: Pair) -> None:
    client, server = pair
    length = 3 * PAGE
    qp, _ = join(client.qp(), server.qp())
    source = client.mr(pattern(length), access=ZERO_BASED)
    target = server.mr(length + 5, access=ZERO_BASED)
    whole = [hw.sge(0, length, source.key)]
    assert qp.run(hw.WQE_WRITE, whole, rdma=target.at(addr=5)) == hw.WC_SUCCESS
    assert target.read() == bytes(5) + pattern(length)
    assert qp.run(hw.WQE_READ, whole, rdma=target.at(addr=6)) == hw.WC_REMOTE_ACCESS


def test_a_fast_registration_can_be_zero_based(pair: Pair) -> None:
    client, server = pair
    qp, owner = join(client.qp(), server.qp(flags=hw.QP_PRIVILEGED))
    key, pages = server.new_key(), Pages(server.memory, 2 * PAGE)
    room = hw.page_list(server.memory.allocate(PAGE))
    request = {"pages": room, "pd": PD, "max_pages": 2, "type": hw.MR_FAST_REG}
    server.command(hw.CMD_CREATE_MR, key, create_mr=request)
    registration = hw.wqe_fast_reg(0x7000 + 100, PAGE, pages.list.addr, 2, ZERO_BASED, 12)
    assert owner.run(hw.WQE_FAST_REG, key=key, fast_reg=registration) == hw.WC_SUCCESS
    source = client.mr(pattern(PAGE))
    assert qp.run(hw.WQE_WRITE, [source.sge()], rdma={"key": key}) == hw.WC_SUCCESS
    assert pages.read(99, PAGE + 2) == b"\0" + pattern(PAGE) + b"\0"


@pytest.mark.parametrize("kind", ["ud", "uc"])
def test_a_message_that_is_too_long_leaves_its_receive_to_the_next(roce: Pair, kind: str) -> None:
    client, server = roce
    if kind == "ud":
        sender, receiver, header = client.ud_qp(), server.ud_qp(), GRH
        to = {"datagram": {"address": server.address(), "qpn": receiver.number, "qkey": QKEY}}
    else:
        sender, receiver = join(client.qp(kind=hw.QP_UC), server.qp(kind=hw.QP_UC))
        header, to = 0, {}
    source, target = client.mr(pattern(4000)), server.mr(header + 2000)
    receiver.rq.post(target.sge())
    for length in (2001, 4000):
        assert sender.run(hw.WQE_SEND, [source.sge(0, length)], **to) == hw.WC_SUCCESS
    assert (receiver.recv_cq.poll(), server.counters()["rx_too_long_drops"]) == ([], 2)
    assert sender.run(hw.WQE_SEND, [source.sge(7, 2000)], **to) == hw.WC_SUCCESS
    (cqe,) = receiver.recv_cq.poll()
    assert (cqe.status, cqe.tag, cqe.length) == (hw.WC_SUCCESS, 0, header + 2000)
    assert target.read(header) == source.read(7, 2000)

    receiver.rq.post(target.sge())
    sender.run(hw.WQE_SEND, [source.sge()], **to)
    receiver.modify(state=hw.QP_ERROR)
    assert receiver.recv_cq.statuses() == [hw.WC_FLUSHED]


def test_a_receive_of_an_srq_still_fails(roce: Pair) -> None:
    client, server = roce
    receiver = server.ud_qp(srq=server.srq())
    receiver.rq.post(server.mr(GRH).sge())
    to = {"address": server.address(), "qpn": receiver.number, "qkey": QKEY}
    client.ud_qp().run(hw.WQE_SEND, b"1", datagram=to)
    assert receiver.recv_cq.statuses() == [hw.WC_LOCAL_LENGTH]
    assert errors(server) == {"resp_cqe_error": 1, "resp_local_length_error": 1}
