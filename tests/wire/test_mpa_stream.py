# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""FPDUs between an adapter and a scripted peer."""

import random
import socket
import struct

import pytest

from harness import mpa
from harness.model.interface import hw
from harness.model.waiting import wait_for
from harness.mpa import REPLY, REQUEST, SEND, WRITE, Outside, Stream, fpdu, tagged, untagged


def write_in_parts(outside: Outside, stream: Stream, *parts: bytes) -> None:
    for part in parts:
        stream.write(part)
        # One turn each for the tap, the socket and the stream, so that no two parts are joined.
        for _ in range(3):
            outside.driver.sync()


def test_fpdus_cut_at_every_offset(outside: Outside) -> None:
    """Every length of padding, and so also the cut between the padding and the CRC."""
    stream, qp = outside.establish()
    buffer, chance = outside.driver.mr(16), random.Random(1)
    msn = total = 0
    for length in range(1, 5):
        for cut in range(1, len(fpdu(tagged(WRITE, 0, 0, bytes(length)))) + 28):
            written, sent = chance.randbytes(length), chance.randbytes(length)
            msn += 1
            segments = tagged(WRITE, buffer.key, buffer.iova, written), untagged(SEND, msn, sent)
            whole = b"".join(map(fpdu, segments))
            total += sum(map(len, segments))
            qp.rq.post(buffer.sge(length))
            write_in_parts(outside, stream, whole[:cut], whole[cut:])
            (completion,) = qp.recv_cq.wait()
            assert (completion.status, completion.length) == (hw.WC_SUCCESS, length)
            assert buffer.read(0, 2 * length) == written + sent
    assert outside.driver.counters() == {
        "rx_pkts": 2 * msn,
        "rx_bytes": total,
        "rx_send_requests": msn,
        "rx_write_requests": msn,
    }


def test_request_cut_at_every_offset(outside: Outside) -> None:
    frame = mpa.enhanced(REQUEST, 3, 4, b"hello")
    for cut in range(1, len(frame)):
        write_in_parts(outside, outside.dial(), frame[:cut], frame[cut:])
        told = outside.driver.event(hw.EVENT_CONNECT_REQUEST).connection.conn_param
        assert (told.ird, told.ord, bytes(told.private_data)[: told.length]) == (3, 4, b"hello")


def test_reply_and_first_fpdu_cut_at_every_offset(outside: Outside) -> None:
    whole = mpa.enhanced(REPLY, data=b"hi") + fpdu(untagged(SEND, 1, b"x"))
    buffer, qps = outside.driver.mr(len(whole)), []
    for cut in range(len(whole)):
        stream, qp = outside.be_called()
        qp.rq.post(buffer.sge(cut, 1))
        write_in_parts(outside, stream, whole[:cut], whole[cut:])
        qps.append(qp)
    assert [qp.recv_cq.statuses() for qp in qps] == [[hw.WC_SUCCESS]] * len(whole)
    assert buffer.read() == b"x" * len(whole)


def test_stream_that_ends_at_any_offset_is_counted(outside: Outside) -> None:
    whole = fpdu(untagged(SEND, 1, b"x"))
    for cut in range(len(whole)):
        stream, qp = outside.establish()
        qp.rq.post(outside.driver.mr(1).sge())
        stream.write(whole[:cut])
        stream.tcp.shutdown(socket.SHUT_WR)
        assert outside.close_reason() == (hw.CLOSE_RESET if cut else hw.CLOSE_ORDERLY)
        assert qp.recv_cq.statuses() == [hw.WC_FLUSHED]
        assert outside.driver.counters()["mpa_stream_errors"] == cut


@pytest.mark.parametrize(
    ("address", "mtu", "peer_mss", "longest"),
    [
        (None, 9000, 0, 8942),
        (None, 1500, 0, 1442),
        (mpa.ADAPTER_ADDR6, 9000, 0, 8922),
        (mpa.ADAPTER_ADDR6, 1500, 0, 1422),
        (None, 9000, 1001, 982),
        (None, 9000, 100, 128),
    ],
)
def test_segments_fit_the_path(
    outside: Outside, address: str | None, mtu: int, peer_mss: int, longest: int
) -> None:
    outside.driver.write(hw.REG_PORT_MTU, mtu)
    stream, _ = outside.establish(address=address, mss=peer_mss)
    data = random.Random(2).randbytes(2 * (longest - 14) + 1)
    buffer = outside.driver.mr(len(data))
    stream.send(
        tagged(WRITE, buffer.key, buffer.iova, data),
        mpa.read_request(1, len(data), buffer.key, buffer.iova),
    )
    segments = [stream.segment() for _ in range(3)]
    assert list(map(len, segments)) == [longest, longest, 15]
    assert b"".join(segment[14:] for segment in segments) == data
    assert outside.driver.counters()["rx_drops"] == 0


def test_longest_fpdu(outside: Outside) -> None:
    stream, qp = outside.establish()
    data = random.Random(3).randbytes(0xFFFF - 18)
    buffer = outside.driver.mr(len(data))
    qp.rq.post(buffer.sge())
    stream.send(untagged(SEND, 1, data))
    assert qp.recv_cq.statuses() == [hw.WC_SUCCESS]
    assert buffer.read() == data


def test_a_word_that_two_segments_share_lands_whole(outside: Outside) -> None:
    stream, qp = outside.establish()
    written, received, read = (outside.driver.mr(16) for _ in range(3))
    qp.rq.post(received.sge())
    stream.send(tagged(WRITE, 0, 0))
    qp.post(hw.WQE_READ, [read.sge()], rdma={"addr": 0, "key": 1})
    stream.segment()

    def arrives(segment: bytes) -> None:
        before = outside.driver.counters()["rx_pkts"]
        stream.send(segment)
        wait_for(lambda: outside.driver.counters()["rx_pkts"] > before, "the segment")
        outside.driver.sync()

    for target, make in (
        (written, lambda at, *rest: tagged(WRITE, written.key, written.iova + at, *rest)),
        (read, lambda at, *rest: tagged(mpa.RESPONSE, read.key, read.iova + at, *rest)),
        (received, lambda at, data, last: untagged(SEND, 1, data, at, last)),
    ):
        for at, data in ((0, b"contents:"), (9, b"fl"), (11, b"ag...")):
            arrives(make(at, data, False))
            assert target.read() == b"contents" + (b":flag..." if at == 11 else bytes(8))
        arrives(make(16, b"", True))
    assert qp.send_cq.statuses() + qp.recv_cq.statuses() == [hw.WC_SUCCESS] * 2


def test_the_segments_of_a_write_may_go_anywhere(outside: Outside) -> None:
    stream, qp = outside.establish()
    one, other = outside.driver.mr(8), outside.driver.mr(3)
    qp.rq.post()
    stream.send(
        tagged(WRITE, one.key, one.iova + 4, b"efg", last=False),
        tagged(WRITE, one.key, one.iova, b"abc", last=False),
        tagged(WRITE, other.key, other.iova, b"xyz", last=False),
        tagged(WRITE, 0, 0),
        untagged(SEND, 1),
    )
    assert qp.recv_cq.statuses() == [hw.WC_SUCCESS]
    assert one.read() + other.read() == b"abc\0efg\0xyz"


def test_a_tagged_and_an_untagged_message_may_interleave(outside: Outside) -> None:
    stream, qp = outside.establish()
    written, received = outside.driver.mr(6), outside.driver.mr(9)
    qp.rq.post(received.sge())
    stream.send(
        untagged(SEND, 1, b"abc", last=False),
        tagged(WRITE, written.key, written.iova, b"uvw", last=False),
        untagged(SEND, 1, b"def", 3, last=False),
        tagged(WRITE, written.key, written.iova + 3, b"xyz"),
        untagged(SEND, 1, b"ghi", 6),
    )
    assert [(cqe.status, cqe.length) for cqe in qp.recv_cq.wait()] == [(hw.WC_SUCCESS, 9)]
    assert received.read() + written.read() == b"abcdefghiuvwxyz"
    counters = outside.driver.counters()
    assert (counters["rx_send_requests"], counters["rx_write_requests"]) == (1, 1)


def quoting(cause: int, segment: bytes, header_length: int) -> bytes:
    quoted = 0xE000 if header_length == 46 else 0xC000
    return mpa.terminate(cause, quoted, struct.pack("!H", len(segment)) + segment[:header_length])


BAD_KEY_WRITE = tagged(WRITE, 0xBAD00, 0, b"data")
BAD_KEY_READ = mpa.read_request(1, 4, 0xBAD00, 0)
WRONG_MSN = untagged(SEND, 2, b"data")
WRONG_VERSION = b"\x42" + untagged(SEND, 1)[1:]
UNKNOWN_OPCODE = untagged(12, 1)
NO_RECEIVE = untagged(SEND, 1, b"data")
MISTAKES = {
    "crc": (fpdu(NO_RECEIVE)[:-1] + b"?", mpa.terminate(0x2002), "mpa_crc_errors"),
    "empty": (fpdu(b""), mpa.terminate(0x0207), "mpa_stream_errors"),
    "short": (fpdu(BAD_KEY_READ[:-1]), mpa.terminate(0x0207), "mpa_stream_errors"),
    "msn": (fpdu(WRONG_MSN), quoting(0x1203, WRONG_MSN, 18), "mpa_stream_errors"),
    "version": (fpdu(WRONG_VERSION), quoting(0x1206, WRONG_VERSION, 18), "mpa_stream_errors"),
    "opcode": (fpdu(UNKNOWN_OPCODE), quoting(0x0206, UNKNOWN_OPCODE, 18), "mpa_stream_errors"),
    "write": (fpdu(BAD_KEY_WRITE), quoting(0x1100, BAD_KEY_WRITE, 14), "resp_remote_access_errors"),
    "read": (fpdu(BAD_KEY_READ), quoting(0x0100, BAD_KEY_READ, 46), "resp_remote_access_errors"),
    "receive": (fpdu(NO_RECEIVE), quoting(0x1202, NO_RECEIVE, 18), "out_of_buffer"),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_mistake_terminates_only_its_own_connection(outside: Outside, name: str) -> None:
    sent, answer, counter = MISTAKES[name]
    (bystander, other_qp), (stream, qp) = outside.establish(), outside.establish()
    stream.write(sent)
    stream.tcp.shutdown(socket.SHUT_WR)
    assert stream.segment() == answer
    assert stream.has_ended()
    assert outside.close_reason() == hw.CLOSE_RESET
    assert (qp.state, outside.driver.counters()[counter]) == (hw.QP_ERROR, 1)
    other_qp.rq.post()
    bystander.send(untagged(SEND, 1))
    assert other_qp.recv_cq.statuses() == [hw.WC_SUCCESS]


@pytest.mark.parametrize("error", ["key", "ring", "response"])
def test_a_local_error_sends_a_terminate(outside: Outside, error: str) -> None:
    stream, qp = outside.establish()
    qp.post(hw.WQE_READ, rdma={"addr": 0, "key": 1})
    stream.send(tagged(WRITE, 0, 0))
    stream.segment()
    stream.send(tagged(mpa.RESPONSE, 0, 0, b"unasked" if error == "response" else b""))
    if error == "response":
        assert qp.send_cq.statuses() == [hw.WC_BAD_RESPONSE]
    else:
        assert qp.send_cq.statuses() == [hw.WC_SUCCESS]
    if error == "key":
        assert qp.run(hw.WQE_SEND, [hw.sge(0, 1, 0xBAD00)]) == hw.WC_LOCAL_PROTECTION
    if error == "ring":
        qp.sq.index += 2 * qp.sq.depth
        qp.submit()
    assert stream.segment() == mpa.terminate(0x0207 if error == "response" else 0)
    assert stream.has_ended()
    assert outside.driver.opcodes(hw.TX)[mpa.TERMINATE] == (1, 22)


def test_peers_terminate_fails_the_request(outside: Outside) -> None:
    stream, qp = outside.establish()
    stream.send(tagged(WRITE, 0, 0))
    qp.post(hw.WQE_READ, [outside.driver.mr(4).sge()], rdma={"addr": 0, "key": 0xBAD00})
    stream.send(quoting(0x0100, stream.segment(), 46))
    assert qp.send_cq.statuses() == [hw.WC_REMOTE_ACCESS]
    assert outside.close_reason() == hw.CLOSE_RESET
    assert stream.has_ended()


def test_peer_that_does_not_read_stalls_only_itself(outside: Outside) -> None:
    """What has completed must also reach the peer in the end, although the QP is gone by then."""
    (stream, qp), (bystander, other_qp) = outside.establish(), outside.establish()
    stream.tcp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
    stream.send(tagged(WRITE, 0, 0))
    buffer = outside.driver.mr(random.Random(4).randbytes(8900))
    for _ in range(qp.sq.depth):
        qp.add(hw.WQE_SEND, [buffer.sge()])
    qp.submit()
    completed = qp.send_cq.wait()
    qp.settle()

    other_qp.rq.post()
    bystander.send(untagged(SEND, 1))
    assert other_qp.recv_cq.statuses() == [hw.WC_SUCCESS]
    outside.driver.command(hw.CMD_DESTROY_QP, qp.number)
    completed += qp.send_cq.poll()
    assert len(completed) < qp.sq.depth
    stream.send(untagged(SEND, 1, b"too late"))
    for msn in range(1, len(completed) + 1):
        assert stream.segment() == untagged(SEND, msn, buffer.read())
    assert stream.has_ended()


def test_bad_frames_are_dropped_and_the_connection_lives(outside: Outside) -> None:
    sniffer = outside.new_socket(socket.AF_PACKET, socket.SOCK_RAW)
    stream, qp = outside.establish()
    sniffer.bind(("tap", socket.ETH_P_ALL))
    stream.send(tagged(WRITE, 0, 0))
    while not (frame := sniffer.recv(100)).endswith(fpdu(tagged(WRITE, 0, 0))):
        pass
    ip_checksum, ports_end = 24, 38
    bad = [frame[:length] for length in range(ports_end, len(frame))]
    for at in (ip_checksum, *range(ports_end, len(frame))):
        bad.append(frame[:at] + bytes([frame[at] ^ 0x80]) + frame[at + 1 :])
    for each in bad:
        sniffer.send(each)
    qp.rq.post()
    stream.send(untagged(SEND, 1))
    assert qp.recv_cq.statuses() == [hw.WC_SUCCESS]
    assert outside.driver.counters()["rx_drops"] == len(bad)


def test_peers_reset_closes_the_connection(outside: Outside) -> None:
    stream, qp = outside.establish()
    stream.tcp.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    stream.tcp.close()
    assert outside.close_reason() == hw.CLOSE_RESET
    assert qp.state == hw.QP_ERROR


@pytest.mark.long
def test_lost_peer_is_noticed_by_busy_and_idle_connections(outside: Outside) -> None:
    (_, busy), (_, idle) = outside.establish(), outside.establish()
    outside.namespace.ip("address flush dev tap")
    busy.post(hw.WQE_READ, rdma={"addr": 0, "key": 0})
    wait_for(busy.send_cq.ring.ready, "TCP to give up after two minutes", seconds=150)
    assert outside.driver.counters()["recoverable_errors"] >= 6
    assert busy.send_cq.statuses() == [hw.WC_RETRY_EXCEEDED]
    idle.wait_for_state(hw.QP_ERROR)
