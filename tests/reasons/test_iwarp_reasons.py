# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Why an iWARP connection did not come about, or has ended."""

import pytest

from harness import mpa
from harness.control import Control
from harness.model.interface import hw
from harness.model.queues import Qp
from harness.mpa import Outside
from harness.reasons import SERVER, Scene, said

PORT = 7471


def connect(scene: Scene, mac: bytes = b"") -> Qp:
    client, _ = scene.apart()
    scene.first.connect(client, scene.second.addr, PORT, mac or scene.second.mac)
    return client


def test_nobody_is_there(iwarp_scene: Scene) -> None:
    scene = iwarp_scene
    connect(scene, b"\x02\0\0\0\0\x63")
    scene.said("unreachable", "pid 412): connecting to 10.71.0.2 port 7471 failed", ":63")
    scene.first.connect(scene.first.qp(), scene.first.addr, PORT, scene.first.mac)
    scene.said("no-listener", "port 1 has no listener for 10.71.0.1 port 7471")
    scene.second.write(hw.REG_PORT_CONTROL, 0)
    connect(scene)
    scene.said("link-down", "the link of port 2 is down")


def test_a_rejection(iwarp_scene: Scene) -> None:
    iwarp_scene.second.listen(PORT)
    connect(iwarp_scene)
    iwarp_scene.second.command(hw.CMD_REJECT, iwarp_scene.second.event(hw.EVENT_CONNECT_REQUEST).id)
    iwarp_scene.said("rejected", "pid 412)", "the listener at 10.71.0.2 port 7471 rejected it")
    assert iwarp_scene.reasons() == ["rejected"]


def test_a_request_that_is_never_answered(iwarp_scene: Scene) -> None:
    listener = iwarp_scene.second.listen(PORT)
    connect(iwarp_scene)
    iwarp_scene.second.event(hw.EVENT_CONNECT_REQUEST)
    (row,) = iwarp_scene.control.rows("qps", 1)
    assert (row["waits_for"], row["reason"]) == ("its connection", "not-accepted")
    iwarp_scene.second.command(hw.CMD_DESTROY_LISTENER, listener)
    iwarp_scene.said("not-accepted", "was destroyed before it answered")


def test_a_refusal_by_a_fault(iwarp_scene: Scene) -> None:
    iwarp_scene.second.listen(PORT)
    iwarp_scene.control.fault(2, "refuse-connection")
    connect(iwarp_scene)
    iwarp_scene.first.event(hw.EVENT_CLOSED)
    iwarp_scene.said("injected", "pid 412): connecting", "struck: refuse-connection")


@pytest.mark.parametrize("card", [False, True])
def test_a_peer_that_goes_with_no_disconnect(iwarp_scene: Scene, card: bool) -> None:
    client, server = iwarp_scene.joined()
    client.rq.post(wr_id=5)
    if card:
        iwarp_scene.second.write(hw.REG_CONTROL, 0)
    else:
        iwarp_scene.second.command(hw.CMD_DESTROY_QP, server.number)
    facts = "the card port 2 was reset" if card else "pid 388) was destroyed, with no disconnect"
    iwarp_scene.fails(client.recv_cq, "peer-aborted", "receive, wr_id 5, was flushed", facts)


@pytest.mark.parametrize("first", [hw.CMD_MODIFY_QP, hw.CMD_DESTROY_QP])
def test_a_peer_whose_process_exits(iwarp_scene: Scene, first: int) -> None:
    client, server = iwarp_scene.joined()
    client.rq.post()
    error = {"mask": hw.QP_ATTR_STATE, "state": hw.QP_ERROR}
    iwarp_scene.second.command(first, server.number, qp_attr=error, exiting_pid=SERVER.pid)
    iwarp_scene.fails(client.recv_cq, "peer-aborted", "pid 388) stopped when process 388 exited")


def test_a_listener_whose_process_exits_has_rejected_nothing(iwarp_scene: Scene) -> None:
    iwarp_scene.second.listen(PORT)
    connect(iwarp_scene)
    request = iwarp_scene.second.event(hw.EVENT_CONNECT_REQUEST).id
    iwarp_scene.second.command(hw.CMD_REJECT, request, exiting_pid=SERVER.pid)
    iwarp_scene.said("not-accepted", "pid 412)", "had not answered when process 388 exited")


def test_a_client_that_drops_the_connection_once_it_is_accepted(iwarp_scene: Scene) -> None:
    client, server = iwarp_scene.joined()
    iwarp_scene.first.command(hw.CMD_DESTROY_QP, client.number)
    server.wait_for_state(hw.QP_ERROR)
    what = "pid 388): lost its connection before the first message"
    iwarp_scene.said("peer-aborted", what, "pid 412) was destroyed")


def test_a_client_that_gives_up_before_the_answer(iwarp_scene: Scene) -> None:
    iwarp_scene.second.listen(PORT)
    client = connect(iwarp_scene)
    iwarp_scene.second.event(hw.EVENT_CONNECT_REQUEST)
    iwarp_scene.first.command(hw.CMD_DESTROY_QP, client.number)
    iwarp_scene.said("not-accepted", "pid 412): connecting to 10.71.0.2 port 7471 was given up")
    iwarp_scene.said("peer-aborted", "a connection from 10.71.0.1 to port 7471 failed")


def test_a_send_after_a_disconnect(iwarp_scene: Scene) -> None:
    client, server = iwarp_scene.joined()
    server.modify(state=hw.QP_SQD)
    client.wait_for_state(hw.QP_ERROR)
    client.post(hw.WQE_SEND, b"late")
    iwarp_scene.fails(client, "disconnected", "(server, pid 388) has disconnected")


def test_a_hang_on_a_link_that_a_fault_has_cut(iwarp_scene: Scene) -> None:
    client, _ = iwarp_scene.joined()
    iwarp_scene.control.fault(2, "link-down")
    client.post(hw.WQE_SEND, b"data")
    client.settle()
    (row,) = iwarp_scene.control.rows("qps", 1)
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
