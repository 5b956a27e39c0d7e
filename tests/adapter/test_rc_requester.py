# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The RC requester, against a responder that the test plays."""

import struct
import time

import pytest

from harness.model import roce_peer as ib
from harness.model.checks import errors, pattern
from harness.model.fixtures import Scripted
from harness.model.interface import hw
from harness.model.queues import PD, Mr
from harness.model.roce_peer import MTU, Packet, Peer, aeth, answer, reth

DATA = pattern(2 * MTU + 5)
PARTS = [DATA[:MTU], DATA[MTU : 2 * MTU], DATA[2 * MTU :]]
WINDOW = 256


def psns(packets: list[Packet]) -> list[int]:
    return [packet.psn for packet in packets]


def completed(peer: Peer) -> list[int]:
    return [cqe.status for cqe in peer.qp.send_cq.poll()]


def add_read(peer: Peer, length: int = len(DATA)) -> Mr:
    """The sink's address and key also stand for the source's."""
    sink = peer.adapter.mr(length)
    peer.qp.add(hw.WQE_READ, [sink.sge()], rdma=sink.at())
    return sink


def start_sends(peer: Peer, count: int) -> list[Packet]:
    for _ in range(count):
        peer.qp.add(hw.WQE_SEND, b"x")
    peer.qp.submit()
    return peer.take()


def test_a_write_completes_with_the_ack_of_its_last_packet(scripted: Scripted) -> None:
    peer = scripted()
    source = peer.adapter.mr(DATA)
    peer.qp.post(hw.WQE_WRITE, [source.sge()], rdma=source.at())
    assert peer.take() == [
        Packet(ib.WRITE_FIRST, 0, reth(source, len(DATA)) + PARTS[0]),
        Packet(ib.WRITE_MIDDLE, 1, PARTS[1]),
        Packet(ib.WRITE_LAST, 2, PARTS[2], ack_request=True),
    ]
    assert (peer.exchange(answer(1)), completed(peer)) == ([], [])
    assert (peer.exchange(answer(2)), completed(peer)) == ([], [hw.WC_SUCCESS])


def test_one_ack_covers_all_before_it_and_stray_ones_change_nothing(scripted: Scripted) -> None:
    peer = scripted()
    start_sends(peer, 5)
    assert (peer.exchange(answer(3)), completed(peer)) == ([], [hw.WC_SUCCESS] * 4)
    strays = [answer(psn, syndrome) for psn in (3, 5, -9) for syndrome in (ib.ACK, ib.NAK_ACCESS)]
    assert (peer.exchange(*strays), completed(peer), errors(peer.adapter)) == ([], [], {})


def test_the_window_limits_unacknowledged_packets(scripted: Scripted) -> None:
    peer = scripted()
    peer.qp.post(hw.WQE_SEND, [peer.adapter.mr(1000 * MTU).sge()])
    sent = peer.take()
    assert psns(sent) == list(range(WINDOW))
    assert sum(packet.ack_request for packet in sent) == WINDOW // 32
    assert psns(peer.exchange(answer(9))) == list(range(WINDOW, WINDOW + 10))


def test_a_sequence_nak_resends_from_the_middle_of_a_message(scripted: Scripted) -> None:
    peer = scripted()
    peer.qp.add(hw.WQE_SEND)
    peer.qp.add(hw.WQE_SEND, [peer.adapter.mr(DATA).sge()])
    sent = start_sends(peer, 1)
    assert peer.exchange(answer(2, ib.NAK_SEQUENCE)) == sent[2:]
    assert completed(peer) == [hw.WC_SUCCESS]
    assert errors(peer.adapter) == {"packet_seq_err": 1, "recoverable_errors": 1}
    counters = peer.adapter.counters()
    assert (counters["tx_send_requests"], counters["tx_pkts"]) == (3, 8)


def test_an_ack_that_overtakes_a_resend_cancels_it(scripted: Scripted) -> None:
    peer = scripted()
    sent = start_sends(peer, 4)
    assert peer.exchange(answer(0, ib.NAK_SEQUENCE), answer(2)) == sent[3:]


def test_progress_renews_the_retry_count(scripted: Scripted) -> None:
    peer = scripted(retries=1)
    sent = start_sends(peer, 3)
    for psn in range(3):
        assert peer.exchange(answer(psn, ib.NAK_SEQUENCE)) == sent[psn:]
    assert peer.exchange(answer(2, ib.NAK_SEQUENCE)) == []
    assert completed(peer) == [hw.WC_SUCCESS, hw.WC_SUCCESS, hw.WC_RETRY_EXCEEDED]


@pytest.mark.parametrize("retries", [0, 3, 7])
def test_silence_uses_up_the_retries(scripted: Scripted, retries: int) -> None:
    peer = scripted(timeout=11, retries=retries)
    started = time.monotonic()
    peer.qp.add(hw.WQE_SEND)
    peer.qp.post(hw.WQE_SEND)
    assert peer.qp.send_cq.statuses(2) == [hw.WC_RETRY_EXCEEDED, hw.WC_FLUSHED]
    assert time.monotonic() - started >= (retries + 1) * 4.096e-6 * 2**11
    assert psns(peer.take()) == [0, 1] * (retries + 1)
    assert errors(peer.adapter) == {
        "req_transport_retries_exceeded": 1,
        "req_cqe_error": 2,
        "req_cqe_flush_error": 1,
    } | ({"recoverable_errors": retries, "local_ack_timeout_err": retries} if retries else {})


def test_a_timeout_narrows_the_window_until_the_peer_answers(scripted: Scripted) -> None:
    peer = scripted(timeout=17, retries=7)
    peer.qp.post(hw.WQE_SEND, [peer.adapter.mr(1000 * MTU).sge()])
    sent = peer.wait(WINDOW + 64)[WINDOW : WINDOW + 64]
    assert psns(sent) == [*range(32)] * 2
    assert sum(packet.ack_request for packet in sent) == 2
    assert 31 + WINDOW in psns(peer.exchange(answer(31)))


def test_an_rnr_nak_delays_the_resend_and_is_limited(scripted: Scripted) -> None:
    peer = scripted(rnr_retries=2, retries=0)
    sent = start_sends(peer, 2)
    nak = answer(0, ib.RNR | 23)
    for _ in range(2):
        started = time.monotonic()
        assert peer.wait(2, nak, nak) == sent
        assert time.monotonic() - started >= 0.03072
    assert errors(peer.adapter) == {"rnr_nak_retry_err": 2, "recoverable_errors": 2}
    assert (peer.exchange(nak), completed(peer)) == ([], [hw.WC_RNR_EXCEEDED, hw.WC_FLUSHED])
    assert errors(peer.adapter)["req_rnr_retries_exceeded"] == 1
    assert errors(peer.adapter)["rnr_nak_retry_err"] == 2


def test_a_sequence_nak_past_the_last_retry_counts_only_as_that(scripted: Scripted) -> None:
    peer = scripted(retries=0)
    start_sends(peer, 1)
    assert peer.exchange(answer(0, ib.NAK_SEQUENCE)) == []
    assert errors(peer.adapter) == {"req_transport_retries_exceeded": 1, "req_cqe_error": 1}


def test_seven_rnr_retries_mean_no_limit(scripted: Scripted) -> None:
    peer = scripted(rnr_retries=7)
    sent = start_sends(peer, 1)
    for _ in range(20):
        assert peer.wait(1, answer(0, ib.RNR | 1)) == sent
    assert (peer.exchange(answer(0)), completed(peer)) == ([], [hw.WC_SUCCESS])


@pytest.mark.parametrize(
    ("packet", "status"),
    [
        (answer(1, ib.NAK_INVALID), hw.WC_REMOTE_INVALID),
        (answer(1, ib.NAK_ACCESS), hw.WC_REMOTE_ACCESS),
        (answer(1, ib.NAK_OPERATION), hw.WC_REMOTE_OPERATION),
        (answer(1, 0x7F), hw.WC_BAD_RESPONSE),
        (Packet(ib.READ_ONLY, 1, aeth()), hw.WC_BAD_RESPONSE),
    ],
    ids=["invalid", "access", "operation", "unknown", "unasked-response"],
)
def test_a_fatal_answer_fails_its_own_request(
    scripted: Scripted, packet: Packet, status: int
) -> None:
    peer = scripted()
    start_sends(peer, 3)
    assert (peer.exchange(packet), completed(peer)) == ([], [hw.WC_SUCCESS, status, hw.WC_FLUSHED])


def test_a_read_is_asked_for_again_from_the_lost_response(scripted: Scripted) -> None:
    peer = scripted()
    sink = add_read(peer)
    read, send = start_sends(peer, 1)
    assert (read, send.psn) == (Packet(ib.READ, 0, reth(sink, len(DATA)), True), 3)
    first, last = (
        Packet(ib.READ_FIRST, 0, aeth() + PARTS[0]),
        Packet(ib.READ_LAST, 2, aeth() + PARTS[2]),
    )
    again = Packet(ib.READ, 1, reth(sink, MTU + 5, MTU), True)
    assert peer.exchange(first, last, answer(3)) == [again, send]
    assert completed(peer) == []
    assert peer.exchange(first, Packet(ib.READ_FIRST, 1, aeth() + PARTS[1]), last, answer(3)) == []
    assert (completed(peer), sink.read()) == ([hw.WC_SUCCESS] * 2, DATA)
    assert errors(peer.adapter) == {"implied_nak_seq_err": 1, "recoverable_errors": 1}


def test_an_ack_cannot_replace_an_atomics_result(scripted: Scripted) -> None:
    peer = scripted()
    found = peer.adapter.mr(8)
    peer.qp.post(hw.WQE_COMPARE_SWAP, [found.sge()], rdma=found.at(operand=1, compare=2))
    request = Packet(ib.COMPARE_SWAP, 0, struct.pack(">QIQQ", found.iova, found.key, 1, 2), True)
    assert peer.take() == peer.exchange(answer(0)) == [request]
    peer.exchange(Packet(ib.ATOMIC_ACKNOWLEDGE, 0, aeth() + struct.pack(">Q", 9)))
    assert (completed(peer), found.read()) == ([hw.WC_SUCCESS], struct.pack("<Q", 9))


@pytest.mark.parametrize("length", [3, 5])
def test_a_response_of_the_wrong_length_is_not_placed(scripted: Scripted, length: int) -> None:
    peer = scripted()
    sink = add_read(peer, 4)
    start_sends(peer, 0)
    peer.exchange(Packet(ib.READ_ONLY, 0, aeth() + b"x" * length))
    assert (completed(peer), sink.read()) == ([hw.WC_BAD_RESPONSE], bytes(4))


def test_the_read_depth_and_a_fence_hold_requests_back(scripted: Scripted) -> None:
    peer = scripted(ord=2)
    for _ in range(3):
        add_read(peer, 0)
    peer.qp.post(hw.WQE_SEND, flags=hw.WQE_FENCE)
    assert psns(peer.take()) == [0, 1]
    for psn, released in enumerate(([2], [], [3])):
        assert psns(peer.exchange(Packet(ib.READ_ONLY, psn, aeth()))) == released


def test_a_wqe_that_changed_before_its_resend_fails(scripted: Scripted) -> None:
    peer = scripted()
    start_sends(peer, 1)
    peer.qp.sq.write(0, bytes(hw.send_wqe(hw.WQE_READ)))
    assert peer.exchange(answer(0, ib.NAK_SEQUENCE)) == []
    assert completed(peer) == [hw.WC_LOCAL_OPERATION]


def test_an_invalidation_waits_for_the_requests_before_it(scripted: Scripted) -> None:
    peer = scripted()
    key = peer.adapter.new_key()
    peer.adapter.command(hw.CMD_CREATE_MR, key, create_mr={"type": hw.MR_WINDOW_2, "pd": PD})
    peer.qp.add(hw.WQE_SEND)
    peer.qp.add(hw.WQE_LOCAL_INV, key=key)
    assert psns(start_sends(peer, 1)) == [0]
    assert (psns(peer.exchange(answer(0))), completed(peer)) == ([1], [hw.WC_SUCCESS] * 2)


def test_the_repeat_of_a_finished_read_is_not_taken_for_silence(scripted: Scripted) -> None:
    code = 17
    timeout = 4.096e-6 * 2**code
    peer = scripted(retries=0)
    add_read(peer, 4)
    peer.qp.submit()
    response = Packet(ib.READ_ONLY, 0, aeth() + b"data")
    peer.take()
    peer.exchange(response)
    peer.qp.modify(timeout=code)
    times = [time.monotonic()] * 2
    start_sends(peer, 1)
    while times[-1] < times[0] + 3 * timeout:
        times.append(time.monotonic())
        assert peer.exchange(response) == []
    times.append(time.monotonic())
    peer.exchange(answer(1))
    times.append(time.monotonic())
    # A busy host can hold this peer up, and then the silence is real.
    silence = max(later - earlier for earlier, later in zip(times, times[2:], strict=False))
    assert completed(peer) == [hw.WC_SUCCESS] * 2 or silence >= timeout
