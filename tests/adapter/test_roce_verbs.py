# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The operations and QP states that only RoCE has."""

import struct

import pytest

from harness.model.checks import errors, pattern, refused
from harness.model.driver import RC_DEFAULTS, gid_of, join, make_ready
from harness.model.fixtures import Pair, Scripted
from harness.model.interface import hw
from harness.model.queues import ALL_ACCESS
from harness.model.roce_peer import MTU, SEND_FIRST, SEND_LAST, SEND_ONLY, UC, Packet, answer


def word(value: int) -> bytes:
    return struct.pack("<Q", value)


@pytest.mark.parametrize("kind", [hw.QP_RC, hw.QP_UC], ids=["rc", "uc"])
def test_immediate_data(roce: Pair, kind: int) -> None:
    client, server = roce
    sender, receiver = join(client.qp(kind=kind), server.qp(kind=kind))
    for length in (0, 5, 3000):
        for opcode, written in ((hw.WQE_SEND_IMM, 0), (hw.WQE_WRITE_IMM, hw.CQE_WRITTEN)):
            source, target = client.mr(pattern(length)), server.mr(length)
            receiver.rq.post(*([] if written else [target.sge()]))
            status = sender.run(opcode, [source.sge()], immediate=0x01020304, rdma=target.at())
            (cqe,) = receiver.recv_cq.wait()
            assert status == cqe.status == hw.WC_SUCCESS
            assert (cqe.flags, cqe.immediate) == (hw.CQE_IMMEDIATE | written, 0x01020304)
            assert (cqe.length, target.read()) == (length, pattern(length))


def test_atomics(roce: Pair) -> None:
    client, server = roce
    qp, _ = join(client.qp(), server.qp())
    found, target = client.mr(8), server.mr(word(2**64 - 1))
    for opcode, operands, before, after in (
        (hw.WQE_FETCH_ADD, {"operand": 6}, 2**64 - 1, 5),
        (hw.WQE_COMPARE_SWAP, {"compare": 4, "operand": 9}, 5, 5),
        (hw.WQE_COMPARE_SWAP, {"compare": 5, "operand": 1 << 40}, 5, 1 << 40),
    ):
        assert qp.run(opcode, [found.sge()], rdma=target.at(**operands)) == hw.WC_SUCCESS
        assert (found.read(), target.read()) == (word(before), word(after))
    assert qp.run(hw.WQE_ATOMIC_WRITE, rdma=target.at(operand=7)) == hw.WC_SUCCESS
    assert target.read() == word(7)
    assert client.counters()["tx_atomic_requests"] == server.counters()["rx_atomic_requests"] == 4


@pytest.mark.parametrize(
    ("offset", "length", "access", "status"),
    [
        (4, 8, ALL_ACCESS, hw.WC_REMOTE_INVALID),
        (16, 8, ALL_ACCESS, hw.WC_REMOTE_ACCESS),
        (0, 8, ALL_ACCESS & ~hw.ACCESS_REMOTE_ATOMIC, hw.WC_REMOTE_ACCESS),
        (0, 4, ALL_ACCESS, hw.WC_LOCAL_LENGTH),
    ],
    ids=["misaligned", "outside", "no-right", "short"],
)
def test_a_refused_atomic(roce: Pair, offset: int, length: int, access: int, status: int) -> None:
    client, server = roce
    qp, _ = join(client.qp(), server.qp())
    found, target = client.mr(length), server.mr(16, access=access)
    assert qp.run(hw.WQE_FETCH_ADD, [found.sge()], rdma=target.at(offset, operand=1)) == status
    assert target.read() == bytes(16)


def test_a_flush_checks_its_range_and_right(roce: Pair) -> None:
    client, server = roce
    for access, length, whole_mr, status in (
        (ALL_ACCESS, 8, 0, hw.WC_SUCCESS),
        (ALL_ACCESS, 9, 1, hw.WC_SUCCESS),
        (ALL_ACCESS, 9, 0, hw.WC_REMOTE_ACCESS),
        (ALL_ACCESS & ~hw.ACCESS_FLUSH, 8, 0, hw.WC_REMOTE_ACCESS),
    ):
        qp, _ = join(client.qp(), server.qp())
        fields = {"flush_length": length, "flush_type": 1, "flush_level": whole_mr}
        assert qp.run(hw.WQE_FLUSH, rdma=server.mr(8, access=access).at(**fields)) == status


def test_uc_drops_a_message_with_a_gap_and_reuses_its_receive(scripted: Scripted) -> None:
    peer = scripted(kind=hw.QP_UC)
    target = peer.adapter.mr(3 * MTU)
    peer.qp.rq.post(target.sge())
    damaged = [Packet(UC | SEND_FIRST, 0, bytes(MTU)), Packet(UC | SEND_LAST, 2, b"end")]
    assert peer.exchange(*damaged, Packet(UC | SEND_ONLY, 3, b"whole")) == []
    assert [(cqe.status, cqe.tag, cqe.length) for cqe in peer.qp.recv_cq.poll()] == [(0, 0, 5)]
    assert target.read(0, 5) == b"whole"
    assert errors(peer.adapter) == {"out_of_sequence": 1}


def test_uc_survives_a_missing_receive_and_a_bad_key(roce: Pair) -> None:
    client, server = roce
    sender, receiver = join(client.qp(kind=hw.QP_UC), server.qp(kind=hw.QP_UC))
    source, target = client.mr(pattern(3000)), server.mr(3000)
    assert sender.run(hw.WQE_SEND, [source.sge()]) == hw.WC_SUCCESS
    assert sender.run(hw.WQE_WRITE, [source.sge()], rdma=target.at(1)) == hw.WC_SUCCESS
    assert target.read() == bytes(3000)
    assert sender.run(hw.WQE_WRITE, [source.sge()], rdma=target.at()) == hw.WC_SUCCESS
    assert (target.read(), receiver.state) == (source.read(), hw.QP_RTS)
    assert errors(server) == {"out_of_buffer": 1, "resp_remote_access_errors": 1}
    assert sender.run(hw.WQE_READ) == hw.WC_LOCAL_OPERATION


def test_sqd_finishes_what_has_started_and_holds_the_rest(scripted: Scripted) -> None:
    peer = scripted()
    qp = peer.qp
    qp.post(hw.WQE_SEND)
    assert len(peer.take()) == 1
    qp.modify(hw.QP_ATTR_DRAIN_EVENT, state=hw.QP_SQD)
    qp.post(hw.WQE_SEND)
    assert (peer.take(), peer.adapter.events(), qp.query().draining) == ([], [], 1)
    assert peer.exchange(answer(0)) == []
    assert (peer.adapter.events(), qp.query().draining) == ([(hw.EVENT_QP_DRAINED, qp.number)], 0)
    qp.modify(state=hw.QP_RTS)
    assert [packet.psn for packet in peer.take()] == [1]


def test_the_first_packet_in_rtr_raises_an_event(roce: Pair) -> None:
    client, server = roce
    sender, receiver = client.qp(), server.qp()
    make_ready(sender, server.address(), receiver.number)
    receiver.modify(state=hw.QP_INIT)
    receiver.modify(state=hw.QP_RTR, address=client.address(), peer_qpn=sender.number)
    assert sender.run(hw.WQE_WRITE) == sender.run(hw.WQE_WRITE) == hw.WC_SUCCESS
    assert server.events() == [(hw.EVENT_QP_FIRST_PACKET, receiver.number)]


def test_a_connection_hears_only_its_peers_address(roce: Pair) -> None:
    client, server = roce
    _, receiver = join(client.qp(), server.qp())
    client.add_gid(1, "10.71.0.99")
    stranger = client.qp()
    make_ready(stranger, server.address(source_gid_index=1), receiver.number)
    stranger.post(hw.WQE_WRITE, b"x", rdma=server.mr(1).at())
    stranger.settle()
    assert server.counters() == {"rx_drops": 1}


def test_query_returns_the_attributes_and_the_next_psns(roce: Pair) -> None:
    client, server = roce
    chosen = {**RC_DEFAULTS, "timeout": 31, "mtu": 512, "rnr_timer": 12, "retries": 3}
    sender, receiver = join(client.qp(), server.qp(), send_psn=70, recv_psn=70, **chosen)
    assert sender.run(hw.WQE_WRITE, bytes(10), rdma=server.mr(10).at()) == hw.WC_SUCCESS
    found = sender.query()
    assert {name: getattr(found, name) for name in chosen} == chosen
    assert (found.state, found.peer_qpn) == (hw.QP_RTS, receiver.number)
    assert (found.send_psn, found.recv_psn, receiver.query().recv_psn) == (71, 70, 71)
    assert (found.sq_posted, found.sq_completed) == (1, 1)


def test_a_refused_modify_changes_nothing(roce: Pair) -> None:
    client, server = roce
    qp = client.qp()
    qp.modify(state=hw.QP_INIT)
    before = bytes(qp.query())
    good = {"state": hw.QP_RTR, "address": server.address(), "qkey": 1, "access": 2}
    for change in (
        *({"mtu": mtu} for mtu in (0, 128, 1000, 8192)),
        *({name: 1 << 24} for name in ("peer_qpn", "send_psn", "recv_psn")),
        *({name: 32} for name in ("timeout", "rnr_timer")),
        *({name: 8} for name in ("retries", "rnr_retries")),
        *({name: hw.MAX_READS + 1} for name in ("ord", "ird")),
        *({"address": server.address(source_gid_index=index)} for index in (1, 255)),
        {"address": server.address(gid=gid_of("fd00::1"))},
        {"counter_set": hw.COUNTER_SETS},
        {"mask": 1 << 31},
    ):
        with refused(hw.CMD_BAD_PARAMETER):
            qp.modify(**good | change)
    for state in (hw.QP_RTS, hw.QP_SQD, hw.QP_SQE, 255):
        with refused(hw.CMD_BAD_STATE):
            qp.modify(**good | {"state": state})
    assert bytes(qp.query()) == before
    qp.modify(**good)
    with refused(hw.CMD_BAD_STATE):
        qp.modify(mtu=256)
