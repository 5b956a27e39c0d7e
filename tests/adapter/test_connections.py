# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""iWARP's listeners and connections, between adapters of one qprnicd."""

import pytest

from harness.model.checks import errors, pattern, refused
from harness.model.driver import Driver, conn_param, endpoint, join
from harness.model.fixtures import Pair
from harness.model.interface import hw

PORT = 7471


def private_data(event: object) -> bytes:
    param = event.connection.conn_param
    return bytes(param.private_data)[: param.length]


def closed(driver: Driver) -> int:
    return driver.event(hw.EVENT_CLOSED).connection.reason


@pytest.mark.parametrize("prefix", ["10.71.0.", "fd00::"], ids=["ipv4", "ipv6"])
def test_both_ends_get_the_others_parameters(iwarp: Pair, prefix: str) -> None:
    client, server = iwarp
    client.addr, server.addr = f"{prefix}1", f"{prefix}2"
    active, passive, listener = client.qp(), server.qp(), server.listen(PORT)
    longest = pattern(hw.MAX_PRIVATE_DATA)
    number = client.connect(active, server.addr, PORT, server.mac, private_data=longest, ord=9)
    request = server.event(hw.EVENT_CONNECT_REQUEST)
    assert (request.connection.listener, request.connection.conn_param.ord) == (listener, 9)
    assert bytes(request.connection.local) == bytes(endpoint(server.addr, PORT))
    assert private_data(request) == longest
    server.accept(request.id, passive, private_data=b"welcome", ird=4)
    established = client.event(hw.EVENT_ESTABLISHED)
    assert (established.id, private_data(established)) == (number, b"welcome")
    assert (active.state, passive.state, active.query().ord) == (hw.QP_RTS, hw.QP_RTS, 4)


def test_a_refused_qp_may_try_again(iwarp: Pair) -> None:
    client, server = iwarp
    qp = client.qp()
    client.connect(qp, server.addr, PORT, bytes([2, 9, 9, 9, 9, 9]))
    assert closed(client) == hw.CLOSE_TIMEOUT
    client.connect(qp, client.addr, PORT, client.mac)
    assert closed(client) == hw.CLOSE_REFUSED
    server.listen(PORT)
    client.connect(qp, server.addr, PORT, server.mac)
    request = server.event(hw.EVENT_CONNECT_REQUEST)
    server.command(hw.CMD_REJECT, request.id, connect={"conn_param": conn_param(b"busy")})
    event = client.event(hw.EVENT_CLOSED)
    assert (event.connection.reason, private_data(event)) == (hw.CLOSE_REFUSED, b"busy")
    assert join(qp, server.qp())[0].run(hw.WQE_WRITE) == hw.WC_SUCCESS


def test_listeners_may_not_overlap(iwarp: Pair) -> None:
    server = iwarp[1]
    server.listen(PORT, "::", hw.LISTENER_V6_ONLY)
    wildcard = server.listen(PORT, "0.0.0.0")
    for address in ("::", "fd00::1", "10.71.0.2"):
        with refused(hw.CMD_ADDRESS_IN_USE):
            server.listen(PORT, address)
    server.command(hw.CMD_DESTROY_LISTENER, wildcard)
    server.listen(PORT, "10.71.0.2")


def test_accepting_after_the_peer_has_gone(iwarp: Pair) -> None:
    client, server = iwarp
    server.listen(PORT)
    number = client.connect(client.qp(), server.addr, PORT, server.mac)
    request = server.event(hw.EVENT_CONNECT_REQUEST)
    client.command(hw.CMD_RELEASE_CONNECTION, number)
    with refused(hw.CMD_PEER_GONE):
        server.accept(request.id, server.qp())


def test_parameters_past_their_limits(iwarp: Pair) -> None:
    client, server = iwarp
    too_long = bytes(hw.MAX_PRIVATE_DATA + 1)
    for param in ({"private_data": too_long}, {"ord": hw.MAX_READS + 1}, {"ird": 255}):
        with refused(hw.CMD_BAD_PARAMETER):
            client.connect(client.qp(), server.addr, PORT, server.mac, **param)


def test_an_orderly_close_first_sends_what_is_posted(iwarp: Pair) -> None:
    client, server = iwarp
    qp, peer = join(client.qp(), server.qp())
    source, target = client.mr(pattern(500_000)), server.mr(500_000)
    peer.rq.post()
    qp.add(hw.WQE_WRITE, [source.sge()], rdma=target.at())
    qp.sq.publish()
    qp.modify(state=hw.QP_SQD)
    assert closed(client) == closed(server) == hw.CLOSE_ORDERLY
    assert (qp.send_cq.statuses(), target.read()) == ([hw.WC_SUCCESS], source.read())
    assert peer.recv_cq.statuses() == [hw.WC_FLUSHED]


def test_a_send_without_a_receive_ends_the_connection_after_a_while(iwarp: Pair) -> None:
    client, server = iwarp
    qp, _ = join(client.qp(), server.qp())
    qp.post(hw.WQE_SEND)
    assert qp.send_cq.statuses() == [hw.WC_RNR_EXCEEDED]
    assert (closed(server), errors(server)) == (hw.CLOSE_RESET, {"out_of_buffer": 1})
