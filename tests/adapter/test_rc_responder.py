# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The RC responder, against a requester that the test plays."""

import struct

from harness.model import roce_peer as ib
from harness.model.checks import errors, pattern
from harness.model.fixtures import Scripted
from harness.model.interface import hw
from harness.model.queues import Mr
from harness.model.roce_peer import MTU, Packet, aeth, answer, reth

FULL = bytes(MTU)


def write(psn: int, target: Mr, data: bytes, ack_request: bool = True) -> Packet:
    return Packet(ib.WRITE_ONLY, psn, reth(target, len(data)) + data, ack_request)


def read(psn: int, source: Mr, offset: int = 0) -> Packet:
    return Packet(ib.READ, psn, reth(source, source.length - offset, offset))


def add_one(psn: int, target: Mr) -> Packet:
    return Packet(ib.FETCH_ADD, psn, struct.pack(">QIQQ", target.iova, target.key, 1, 0))


def test_acks_are_coalesced_and_come_only_when_asked_for(scripted: Scripted) -> None:
    peer = scripted()
    target = peer.adapter.mr(1)
    assert peer.exchange(write(0, target, b"a", ack_request=False)) == []
    assert peer.exchange(*(write(psn, target, b"b") for psn in range(1, 9))) == [answer(8, msn=9)]


def test_a_gap_brings_one_nak_until_it_is_filled(scripted: Scripted) -> None:
    peer = scripted()
    target = peer.adapter.mr(1)
    assert peer.exchange(write(1, target, b"b")) == [answer(0, ib.NAK_SEQUENCE)]
    assert (peer.exchange(write(2, target, b"c")), target.read()) == ([], b"\0")
    assert errors(peer.adapter) == {"out_of_sequence": 1}
    assert peer.exchange(write(0, target, b"a")) == [answer(0, msn=1)]
    assert peer.exchange(write(2, target, b"c")) == [answer(1, ib.NAK_SEQUENCE, 1)]
    assert errors(peer.adapter) == {"out_of_sequence": 2}


def test_a_duplicate_is_acknowledged_and_not_executed(scripted: Scripted) -> None:
    peer = scripted()
    target = peer.adapter.mr(1)
    for _ in range(2):
        peer.qp.rq.post()
    packets = [write(0, target, b"a"), Packet(ib.SEND_ONLY, 1, b"", True), write(2, target, b"b")]
    assert peer.exchange(*packets) == peer.exchange(*packets[:2]) == [answer(2, msn=3)]
    assert (target.read(), len(peer.qp.recv_cq.poll())) == (b"b", 1)
    assert errors(peer.adapter) == {"duplicate_request": 2}
    assert peer.adapter.counters()["rx_write_requests"] == 2


def test_a_send_without_a_receive_gets_an_rnr_nak(scripted: Scripted) -> None:
    peer = scripted(rnr_timer=14)
    message = [Packet(ib.SEND_FIRST, 0, FULL), Packet(ib.SEND_LAST, 1, b"end", True)]
    assert peer.exchange(*message) == [answer(0, ib.RNR | 14)]
    peer.qp.rq.post(peer.adapter.mr(MTU + 3).sge())
    assert peer.exchange(*message) == [answer(1, msn=1)]
    assert [cqe.length for cqe in peer.qp.recv_cq.poll()] == [MTU + 3]
    assert errors(peer.adapter) == {"out_of_buffer": 1}
    assert peer.adapter.counters()["rx_send_requests"] == 1


def test_a_duplicate_read_is_answered_from_where_it_asks(scripted: Scripted) -> None:
    peer = scripted()
    data = pattern(2 * MTU + 1)
    source, header = peer.adapter.mr(data), aeth(msn=1)
    last = Packet(ib.READ_LAST, 2, header + data[2 * MTU :])
    assert peer.exchange(read(0, source), write(3, source, b"")) == [
        Packet(ib.READ_FIRST, 0, header + data[:MTU]),
        Packet(ib.READ_MIDDLE, 1, data[MTU : 2 * MTU]),
        last,
        answer(3, msn=2),
    ]
    again = peer.exchange(read(1, source, MTU))
    assert again == [Packet(ib.READ_FIRST, 1, header + data[MTU : 2 * MTU]), last]
    assert errors(peer.adapter) == {"duplicate_request": 1}
    assert peer.adapter.counters()["rx_read_requests"] == 1


def test_a_duplicate_read_gets_no_more_than_it_asks_for(scripted: Scripted) -> None:
    peer = scripted()
    data = pattern(5 * MTU + 1)
    source, header = peer.adapter.mr(data), aeth(msn=1)

    def ask(psn: int, length: int) -> Packet:
        return Packet(ib.READ, psn, reth(source, length, psn * MTU))

    def part(opcode: int, psn: int, length: int = MTU) -> Packet:
        return Packet(opcode, psn, header + data[psn * MTU :][:length])

    assert len(peer.exchange(read(0, source))) == 6
    assert peer.exchange(ask(1, MTU)) == [part(ib.READ_ONLY, 1)]
    assert peer.exchange(ask(0, MTU + 8)) == [part(ib.READ_FIRST, 0), part(ib.READ_LAST, 1, 8)]
    assert peer.exchange(ask(5, 2**32 - 1)) == [part(ib.READ_ONLY, 5)]
    in_pairs = [part((ib.READ_FIRST, ib.READ_LAST)[psn % 2], psn) for psn in range(6)]
    assert peer.exchange(ask(0, 2 * MTU), ask(2, 2 * MTU), ask(4, MTU + 1)) == in_pairs


def test_a_duplicate_atomic_repeats_its_result(scripted: Scripted) -> None:
    peer = scripted()
    target = peer.adapter.mr(8)
    requests = [add_one(psn, target) for psn in range(16)]
    results = [
        Packet(ib.ATOMIC_ACKNOWLEDGE, psn, aeth(msn=psn + 1) + struct.pack(">Q", psn))
        for psn in range(16)
    ]
    assert peer.exchange(*requests) == results
    assert peer.exchange(*requests[1:]) == results[1:]
    assert target.read() == struct.pack("<Q", 16)


def test_more_reads_than_the_depth_are_refused(scripted: Scripted) -> None:
    peer = scripted(ird=2)
    source = peer.adapter.mr(1)
    *responses, nak = peer.exchange(*(read(psn, source) for psn in range(3)))
    assert ([packet.psn for packet in responses], nak) == ([0, 1], answer(2, ib.NAK_INVALID, 2))


def test_a_duplicate_read_does_not_use_up_the_depth(scripted: Scripted) -> None:
    peer = scripted(ird=1)
    source = peer.adapter.mr(1)
    peer.exchange(read(0, source))
    responses = peer.exchange(read(0, source), read(1, source))
    assert [(packet.opcode, packet.psn) for packet in responses] == [
        (ib.READ_ONLY, 0),
        (ib.READ_ONLY, 1),
    ]


def test_a_late_copy_of_a_read_whose_key_is_gone_is_ignored(scripted: Scripted) -> None:
    peer = scripted()
    source = peer.adapter.mr(1)
    peer.exchange(read(0, source))
    peer.adapter.command(hw.CMD_DESTROY_MR, source.key)
    assert (peer.exchange(read(0, source)), peer.qp.state) == ([], hw.QP_RTS)
    assert errors(peer.adapter) == {"duplicate_request": 1}


def bad_sequences(mr: Mr) -> dict[str, list[Packet]]:
    """Sequences of packets, in each of which the last packet breaks a rule."""
    sending = Packet(ib.SEND_FIRST, 0, FULL)
    writing = Packet(ib.WRITE_FIRST, 0, reth(mr, MTU + 1) + FULL)
    return {
        "no-first": [Packet(ib.SEND_MIDDLE, 0, FULL)],
        "two-firsts": [sending, Packet(ib.SEND_FIRST, 1, FULL)],
        "mixed": [sending, Packet(ib.WRITE_LAST, 1, b"x")],
        "read-within": [sending, read(1, mr)],
        "short-first": [Packet(ib.SEND_FIRST, 0, FULL[4:])],
        "over-the-mtu": [Packet(ib.SEND_ONLY, 0, FULL + b"x")],
        "more-than-announced": [writing, Packet(ib.WRITE_LAST, 1, b"xx")],
        "less-than-announced": [Packet(ib.WRITE_ONLY, 0, reth(mr, 2) + b"x")],
        "huge-read": [Packet(ib.READ, 0, reth(mr, hw.MAX_MESSAGE + 1))],
    }


def test_an_invalid_request_ends_the_connection(scripted: Scripted) -> None:
    peer = scripted()
    target = peer.adapter.mr(4 * MTU)
    for name, packets in bad_sequences(target).items():
        peer.reconnect()
        peer.qp.rq.post(target.sge())
        assert peer.exchange(*packets) == [answer(packets[-1].psn, ib.NAK_INVALID)], name
        assert peer.adapter.events() == [(hw.EVENT_QP_BAD_REQUEST, peer.qp.number)]
        assert peer.qp.recv_cq.statuses() == [hw.WC_FLUSHED]
        assert target.read() == bytes(4 * MTU), name


def test_a_new_reply_takes_the_place_of_the_oldest_even_as_that_is_repeated(
    scripted: Scripted,
) -> None:
    peer = scripted(ird=hw.MAX_READS)
    target = peer.adapter.mr(8)
    for psn in range(hw.MAX_READS):
        peer.exchange(add_one(psn, target))
    results = peer.exchange(add_one(0, target), add_one(hw.MAX_READS, target))
    assert [packet.psn for packet in results] == list(range(1, hw.MAX_READS + 1))
    assert all(packet.body[4:] == struct.pack(">Q", packet.psn) for packet in results)


def test_a_gap_that_closes_before_its_nak_still_reports_what_was_discarded(
    scripted: Scripted,
) -> None:
    peer = scripted()
    target = peer.adapter.mr(1)
    overtaken = [write(psn, target, b"a") for psn in (2, 1, 0)]
    assert peer.exchange(*overtaken) == [answer(1, ib.NAK_SEQUENCE, 1)]
    repeated = [write(psn, target, b"a") for psn in (2, 1, 2)]
    assert peer.exchange(*repeated) == [answer(2, msn=3)]


def test_a_stray_copy_cancels_no_reply_that_was_never_sent(scripted: Scripted) -> None:
    peer = scripted()
    target = peer.adapter.mr(8)
    replies = peer.exchange(add_one(0, target), add_one(1, target), add_one(0, target))
    assert [reply.psn for reply in replies] == [0, 1]
    assert target.read() == struct.pack("=Q", 2)
