# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""MPA's request and reply, and the ready-to-receive message, byte for byte."""

import ctypes

import pytest

from harness import mpa
from harness.model.driver import conn_param
from harness.model.interface import hw
from harness.mpa import (
    CRC,
    MARKERS,
    PEER_TO_PEER,
    REJECTED,
    REPLY,
    REQUEST,
    RTR_READ,
    RTR_SEND,
    RTR_WRITE,
    Outside,
    enhanced,
    startup_frame,
    tagged,
    untagged,
)

OUR_REQUEST = enhanced(REQUEST, PEER_TO_PEER | 16, RTR_WRITE | RTR_READ | 16)
EMPTY_WRITE = tagged(mpa.WRITE, 1, 0)
EMPTY_READ = mpa.read_request(1, 0, 1, 0)
EMPTY_RESPONSE = tagged(mpa.RESPONSE, 1, 0)


def told(event: ctypes.Structure) -> tuple[int, int, bytes]:
    param = event.connection.conn_param
    return param.ird, param.ord, bytes(param.private_data)[: param.length]


def test_the_peer_has_the_crc_of_rfc_3720() -> None:
    assert mpa.crc32c(bytes(32)).to_bytes(4, "little").hex() == "aa36918a"


@pytest.mark.parametrize("flags", [CRC, 0])
@pytest.mark.parametrize("revision", [1, 2])
def test_plain_request_gets_a_plain_reply(outside: Outside, revision: int, flags: int) -> None:
    stream, request = outside.request(startup_frame(REQUEST, flags, revision, b"hello"))
    assert told(request) == (hw.MAX_READS, hw.MAX_READS, b"hello")
    qp = outside.accept(request, private_data=b"welcome", ord=5)
    assert stream.startup_frame() == startup_frame(REPLY, CRC, revision, b"welcome")
    assert qp.query().ord == 5


@pytest.mark.parametrize(
    ("asked", "shown", "ord"),
    [((3, 9), (3, 9), 3), ((1000, 1000), (32, 32), 16)],
)
def test_responder_negotiates_reads(
    outside: Outside, asked: tuple[int, int], shown: tuple[int, int], ord: int
) -> None:
    data = bytes(range(hw.MAX_PRIVATE_DATA))
    stream, request = outside.request(enhanced(REQUEST, *asked, data))
    assert told(request) == (*shown, data)
    qp = outside.accept(request, ird=7, ord=16, private_data=data)
    assert stream.startup_frame() == enhanced(REPLY, 7, ord, data)
    assert (qp.query().ird, qp.query().ord) == (7, ord)


UNSTATED = 0x3FFF


@pytest.mark.parametrize(
    ("asked", "answered", "ord"),
    [
        ((UNSTATED, UNSTATED), (UNSTATED, UNSTATED), 16),
        ((UNSTATED, 5), (7, UNSTATED), 16),
        ((5, UNSTATED), (UNSTATED, 5), 5),
    ],
)
def test_a_depth_that_is_left_to_the_programs_is_echoed(
    outside: Outside, asked: tuple[int, int], answered: tuple[int, int], ord: int
) -> None:
    stream, request = outside.request(enhanced(REQUEST, *asked))
    assert told(request) == (*(min(depth, hw.MAX_READS) for depth in asked), b"")
    qp = outside.accept(request, ird=7, ord=16)
    assert stream.startup_frame() == enhanced(REPLY, *answered)
    assert (qp.query().ird, qp.query().ord) == (7, ord)


def test_initiator_negotiates_reads(outside: Outside) -> None:
    stream, qp = outside.be_called(ird=2, ord=9, private_data=b"hello")
    assert stream.startup_frame() == enhanced(
        REQUEST, PEER_TO_PEER | 2, RTR_WRITE | RTR_READ | 9, b"hello"
    )
    stream.write(enhanced(REPLY, 4, 6, b"welcome"))
    assert told(outside.driver.event(hw.EVENT_ESTABLISHED)) == (4, 6, b"welcome")
    assert (qp.query().ird, qp.query().ord) == (6, 4)
    assert stream.is_silent()


@pytest.mark.parametrize(
    ("offered", "chosen", "rtr"),
    [
        ((RTR_SEND, RTR_WRITE | RTR_READ), (0, RTR_WRITE), EMPTY_WRITE),
        ((RTR_SEND, RTR_READ), (0, RTR_READ), EMPTY_READ),
        ((RTR_SEND, 0), (RTR_SEND, 0), untagged(mpa.SEND, 1)),
    ],
    ids=["write", "read", "send"],
)
def test_responder_waits_until_the_peer_is_ready(
    outside: Outside, offered: tuple[int, int], chosen: tuple[int, int], rtr: bytes
) -> None:
    stream, request = outside.request(enhanced(REQUEST, PEER_TO_PEER | offered[0], offered[1]))
    qp, buffer = outside.accept(request), outside.driver.mr(4)
    assert stream.startup_frame() == enhanced(REPLY, PEER_TO_PEER | chosen[0] | 16, chosen[1])
    qp.rq.post(buffer.sge())
    qp.post(hw.WQE_SEND, b"first")
    assert stream.is_silent()

    stream.send(rtr)
    if rtr == EMPTY_READ:
        assert stream.segment() == EMPTY_RESPONSE
    assert stream.segment() == untagged(mpa.SEND, 1, b"first")
    # The message took a sequence number, but no receive.
    stream.send(
        untagged(mpa.SEND, 2 if chosen[0] else 1, b"data"),
        mpa.read_request(2 if rtr == EMPTY_READ else 1, 4, buffer.key, buffer.iova),
    )
    assert stream.segment() == tagged(mpa.RESPONSE, 1, 0, b"data")
    counters = outside.driver.counters()
    requests = [counters[f"rx_{kind}_requests"] for kind in ("send", "write", "read")]
    assert (counters["rx_pkts"], requests) == (3, [1, 0, 1])


def test_wrong_ready_message_is_terminated(outside: Outside) -> None:
    stream, request = outside.request(enhanced(REQUEST, PEER_TO_PEER, RTR_WRITE))
    outside.accept(request)
    stream.startup_frame()
    stream.send(untagged(mpa.SEND, 1, b"data"))
    assert stream.segment() == mpa.terminate(0x2007)
    assert outside.close_reason() == hw.CLOSE_RESET
    assert outside.driver.counters()["mpa_stream_errors"] == 1


def test_responder_sends_first_in_the_end_without_peer_to_peer_mode(outside: Outside) -> None:
    stream, qp = outside.establish()
    assert qp.run(hw.WQE_SEND, b"first") == hw.WC_SUCCESS
    assert stream.segment() == untagged(mpa.SEND, 1, b"first")


@pytest.mark.parametrize(
    ("chosen", "rtr"), [(RTR_WRITE, EMPTY_WRITE), (RTR_READ, EMPTY_READ)], ids=["write", "read"]
)
def test_initiator_says_that_it_is_ready(outside: Outside, chosen: int, rtr: bytes) -> None:
    stream, qp = outside.be_called()
    assert stream.startup_frame() == OUR_REQUEST
    stream.write(enhanced(REPLY, PEER_TO_PEER | 1, chosen))
    assert stream.segment() == rtr
    outside.driver.event(hw.EVENT_ESTABLISHED)
    qp.post(hw.WQE_READ, rdma={"addr": 8, "key": 9})
    if chosen == RTR_READ:
        assert stream.is_silent()
        stream.send(EMPTY_RESPONSE)
    assert stream.segment() == mpa.read_request(2 if chosen == RTR_READ else 1, 0, 9, 8, 0)
    stream.send(EMPTY_RESPONSE)
    assert qp.send_cq.statuses() == [hw.WC_SUCCESS]


@pytest.mark.parametrize("hangs_up", [True, False])
def test_initiator_falls_back_to_revision_1(outside: Outside, hangs_up: bool) -> None:
    stream, qp = outside.be_called(private_data=b"hello")
    stream.startup_frame()
    if hangs_up:
        stream.tcp.close()
        stream = outside.answer()
        assert stream.startup_frame() == startup_frame(REQUEST, data=b"hello")
    stream.write(startup_frame(REPLY, data=b"welcome"))
    assert told(outside.driver.event(hw.EVENT_ESTABLISHED))[2] == b"welcome"
    qp.post(hw.WQE_SEND, b"data")
    assert stream.segment() == untagged(mpa.SEND, 1, b"data")


def test_initiator_falls_back_only_once(outside: Outside) -> None:
    outside.be_called()[0].tcp.close()
    outside.answer().tcp.close()
    assert outside.close_reason() == hw.CLOSE_RESET


def test_our_reject_has_private_data(outside: Outside) -> None:
    stream, request = outside.request(enhanced(REQUEST))
    outside.driver.command(hw.CMD_REJECT, request.id, connect={"conn_param": conn_param(b"busy")})
    assert stream.startup_frame() == enhanced(REPLY, 0, 0, b"busy", REJECTED)
    assert stream.has_ended()


def test_released_request_is_rejected(outside: Outside) -> None:
    stream, request = outside.request(startup_frame(REQUEST))
    outside.driver.command(hw.CMD_RELEASE_CONNECTION, request.id)
    assert stream.startup_frame() == startup_frame(REPLY, CRC | REJECTED)
    assert stream.has_ended()


def test_peers_reject_has_private_data(outside: Outside) -> None:
    stream, qp = outside.be_called()
    stream.write(enhanced(REPLY, data=b"busy", flags=REJECTED))
    closed = outside.driver.event(hw.EVENT_CLOSED)
    assert (closed.connection.reason, told(closed)[2]) == (hw.CLOSE_REFUSED, b"busy")
    assert qp.state != hw.QP_ERROR


def test_closed_port_refuses(outside: Outside) -> None:
    outside.driver.connect(outside.driver.qp(), mpa.ADDR, mpa.PORT, mpa.MAC)
    assert outside.close_reason() == hw.CLOSE_REFUSED


def test_request_can_be_withdrawn(outside: Outside) -> None:
    stream, request = outside.request(startup_frame(REQUEST))
    stream.tcp.close()
    assert outside.driver.event(hw.EVENT_CLOSED).id == request.id


@pytest.mark.parametrize(
    ("frame", "revision", "cause"),
    [
        (startup_frame(REQUEST, CRC | MARKERS), 1, "needs MPA markers"),
        (startup_frame(REQUEST, revision=3), 2, "revision other than 1 or 2"),
        (startup_frame(REQUEST, data=bytes(256)), 1, "more than 255 bytes of private data"),
    ],
    ids=["markers", "revision", "private data"],
)
def test_unacceptable_request_is_rejected(
    outside: Outside, frame: bytes, revision: int, cause: str
) -> None:
    stream = outside.dial()
    stream.write(frame)
    assert stream.startup_frame() == startup_frame(REPLY, CRC | REJECTED, revision)
    assert stream.has_ended()
    assert cause in outside.daemon.log()
    assert outside.driver.counters()["mpa_stream_errors"] == 1
    assert outside.driver.events() == []


@pytest.mark.parametrize(
    ("reply", "terminate", "cause"),
    [
        (enhanced(REPLY, flags=MARKERS), None, "needs MPA markers"),
        (enhanced(REPLY, ord=33), 0x2006, "more than 32 reads"),
        (enhanced(REPLY, PEER_TO_PEER | RTR_SEND), 0x2007, "ready-to-receive message"),
    ],
    ids=["markers", "reads", "ready message"],
)
def test_unacceptable_reply_is_refused(
    outside: Outside, reply: bytes, terminate: int | None, cause: str
) -> None:
    stream, _ = outside.be_called()
    stream.startup_frame()
    stream.write(reply)
    if terminate:
        assert stream.segment() == mpa.terminate(terminate)
    assert stream.has_ended()
    assert outside.close_reason() == hw.CLOSE_REFUSED
    assert cause in outside.daemon.log()


def test_ill_formed_requests_end_only_their_own_connection(outside: Outside) -> None:
    bystander, qp = outside.establish()
    frames = [
        b"GET /\n",
        startup_frame(REPLY),
        startup_frame(REQUEST, data=bytes(513)),
        startup_frame(REQUEST, mpa.ENHANCED, 2, bytes(3)),
    ]
    for frame in frames:
        stream = outside.dial()
        stream.write(frame)
        assert stream.has_ended()
    assert outside.driver.counters()["mpa_stream_errors"] == len(frames)
    assert outside.driver.events() == []
    qp.rq.post()
    bystander.send(untagged(mpa.SEND, 1))
    assert qp.recv_cq.statuses() == [hw.WC_SUCCESS]


@pytest.mark.long
def test_silent_peers_are_given_up(outside: Outside) -> None:
    no_request = outside.dial()
    unanswered, _ = outside.request(startup_frame(REQUEST))
    no_ready_message, request = outside.request(enhanced(REQUEST, PEER_TO_PEER, RTR_WRITE))
    outside.accept(request)
    no_ready_message.startup_frame()
    no_reply, _ = outside.be_called()
    no_reply.startup_frame()
    # Its send finds no receive, and that wait must not take the place of the other.
    no_answer, _ = outside.be_called()
    no_answer.startup_frame()
    no_answer.write(enhanced(REPLY, PEER_TO_PEER | 1, RTR_READ))
    assert no_answer.segment() == EMPTY_READ
    no_answer.send(mpa.untagged(mpa.SEND, 1))

    assert unanswered.startup_frame() == startup_frame(REPLY, CRC | REJECTED)
    for stream in (no_request, no_ready_message, no_reply, no_answer):
        with pytest.raises(ConnectionResetError):
            stream.has_ended()
    reasons = sorted(outside.close_reason() for _ in range(4))
    assert reasons == [hw.CLOSE_REFUSED, *[hw.CLOSE_TIMEOUT] * 3]
