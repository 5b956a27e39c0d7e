# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Why an iWARP connection did not come about, or has ended."""

import pytest

from harness import mpa
from harness.control import Control
from harness.model.interface import hw
from harness.model.queues import Qp
from harness.mpa import Outside
from harness.reasons import SERVER, Peers, said

PORT = 7471


def connect(peers: Peers, mac: bytes = b"") -> Qp:
    client, _ = peers.apart()
    peers.first.connect(client, peers.second.addr, PORT, mac or peers.second.mac)
    return client


def test_nobody_is_there(iwarp_peers: Peers) -> None:
    peers = iwarp_peers
    connect(peers, b"\x02\0\0\0\0\x63")
    peers.said("unreachable", "pid 412): connecting to 10.71.0.2 port 7471 failed", ":63")
    peers.first.connect(peers.first.qp(), peers.first.addr, PORT, peers.first.mac)
    peers.said("no-listener", "port 1 has no listener for 10.71.0.1 port 7471")
    peers.second.write(hw.REG_PORT_CONTROL, 0)
    connect(peers)
    peers.said("link-down", "the link of port 2 is down")


def test_a_rejection(iwarp_peers: Peers) -> None:
    iwarp_peers.second.listen(PORT)
    connect(iwarp_peers)
    iwarp_peers.second.command(hw.CMD_REJECT, iwarp_peers.second.event(hw.EVENT_CONNECT_REQUEST).id)
    iwarp_peers.said("rejected", "pid 412)", "the listener at 10.71.0.2 port 7471 rejected it")
    assert iwarp_peers.reasons() == ["rejected"]


def test_a_request_that_is_never_answered(iwarp_peers: Peers) -> None:
    listener = iwarp_peers.second.listen(PORT)
    connect(iwarp_peers)
    iwarp_peers.second.event(hw.EVENT_CONNECT_REQUEST)
    (row,) = iwarp_peers.control.qprnicctl("qps", 1)
    assert (row["waits_for"], row["reason"]) == ("its connection", "not-accepted")
    iwarp_peers.second.command(hw.CMD_DESTROY_LISTENER, listener)
    iwarp_peers.said("not-accepted", "was destroyed before it answered")


def test_a_refusal_by_a_fault(iwarp_peers: Peers) -> None:
    iwarp_peers.second.listen(PORT)
    iwarp_peers.control.fault(2, "refuse-connection")
    connect(iwarp_peers)
    iwarp_peers.first.event(hw.EVENT_CLOSED)
    iwarp_peers.said("injected", "pid 412): connecting", "struck: refuse-connection")


@pytest.mark.parametrize("card", [False, True])
def test_a_peer_that_goes_with_no_disconnect(iwarp_peers: Peers, card: bool) -> None:
    client, server = iwarp_peers.joined()
    client.rq.post(wr_id=5)
    if card:
        iwarp_peers.second.write(hw.REG_CONTROL, 0)
    else:
        iwarp_peers.second.command(hw.CMD_DESTROY_QP, server.number)
    facts = "the card port 2 was reset" if card else "pid 388) was destroyed, with no disconnect"
    iwarp_peers.fails(client.recv_cq, "peer-aborted", "receive, wr_id 5, was flushed", facts)


@pytest.mark.parametrize("first", [hw.CMD_MODIFY_QP, hw.CMD_DESTROY_QP])
def test_a_peer_whose_process_exits(iwarp_peers: Peers, first: int) -> None:
    client, server = iwarp_peers.joined()
    client.rq.post()
    error = {"mask": hw.QP_ATTR_STATE, "state": hw.QP_ERROR}
    iwarp_peers.second.command(first, server.number, qp_attr=error, exiting_pid=SERVER.pid)
    iwarp_peers.fails(client.recv_cq, "peer-aborted", "pid 388) stopped when process 388 exited")


def test_a_listener_whose_process_exits_has_rejected_nothing(iwarp_peers: Peers) -> None:
    iwarp_peers.second.listen(PORT)
    connect(iwarp_peers)
    request = iwarp_peers.second.event(hw.EVENT_CONNECT_REQUEST).id
    iwarp_peers.second.command(hw.CMD_REJECT, request, exiting_pid=SERVER.pid)
    iwarp_peers.said("not-accepted", "pid 412)", "had not answered when process 388 exited")


def test_a_client_that_drops_the_connection_once_it_is_accepted(iwarp_peers: Peers) -> None:
    client, server = iwarp_peers.joined()
    iwarp_peers.first.command(hw.CMD_DESTROY_QP, client.number)
    server.wait_for_state(hw.QP_ERROR)
    what = "pid 388): lost its connection before the first message"
    iwarp_peers.said("peer-aborted", what, "pid 412) was destroyed")


def test_a_client_that_gives_up_before_the_answer(iwarp_peers: Peers) -> None:
    iwarp_peers.second.listen(PORT)
    client = connect(iwarp_peers)
    iwarp_peers.second.event(hw.EVENT_CONNECT_REQUEST)
    iwarp_peers.first.command(hw.CMD_DESTROY_QP, client.number)
    iwarp_peers.said("not-accepted", "pid 412): connecting to 10.71.0.2 port 7471 was given up")
    iwarp_peers.said("peer-aborted", "a connection from 10.71.0.1 to port 7471 failed")


def test_a_send_after_a_disconnect(iwarp_peers: Peers) -> None:
    client, server = iwarp_peers.joined()
    server.modify(state=hw.QP_SQD)
    client.wait_for_state(hw.QP_ERROR)
    client.post(hw.WQE_SEND, b"late")
    iwarp_peers.fails(client, "disconnected", "(server, pid 388) has disconnected")


def test_a_hang_on_a_link_that_a_fault_has_cut(iwarp_peers: Peers) -> None:
    client, _ = iwarp_peers.joined()
    iwarp_peers.control.fault(2, "link-down")
    client.post(hw.WQE_SEND, b"data")
    client.settle()
    (row,) = iwarp_peers.control.qprnicctl("qps", 1)
    assert (row["waits_for"], row["reason"]) == ("the peer to take its data", "injected")


def test_peers_outside(outside: Outside) -> None:
    control = Control(outside.daemon)
    stream, qp = outside.establish()
    stream.send(mpa.terminate(0x1101))
    qp.wait_for_state(hw.QP_ERROR)
    said(control, "unknown-peer", mpa.ADDR, "a Terminate of layer 1, type 1 and code 0x1")
    outside.establish()[0].send(mpa.untagged(mpa.READ, 9, bytes(28)))
    said(control, "bad-packet", "a segment has the MSN 9, and 1 is due")
    outside.establish()[0].write(mpa.fpdu(mpa.tagged(mpa.WRITE, 1, 0))[:-4] + bytes(4))
    said(control, "bad-crc", "sent an FPDU with a wrong CRC")
    outside.dial().write(mpa.startup_frame(mpa.REQUEST, mpa.CRC | mpa.MARKERS))
    said(control, "mpa-refused", f"a connection from {mpa.ADDR} to port {mpa.PORT}", "markers")
    outside.driver.connect(outside.driver.qp(), mpa.ADDR, mpa.PORT, mpa.MAC)
    said(control, "no-listener", f"{mpa.ADDR} port {mpa.PORT} refused the TCP connection")
