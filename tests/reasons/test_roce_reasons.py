# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What became of a RoCE packet, and why a connection of the guests' CM failed."""

import pytest

from harness.control import Cards
from harness.model.driver import QKEY, gid_of, make_ready
from harness.model.ethernet import Ethernet
from harness.model.fixtures import Launcher
from harness.model.interface import hw
from harness.model.queues import Qp
from harness.model.roce_peer import NAK_ACCESS, SEND_MIDDLE, SEND_ONLY, UC, Packet, Peer, answer
from harness.reasons import SERVER, Peers, said

HASTY = {"timeout": 10, "retries": 2}


def mismatch(peers: Peers, ours: dict, theirs: dict) -> tuple[Qp, Qp]:
    client, server = peers.apart()
    for qp, peer, changes in ((client, server, ours), (server, client, theirs)):
        path = {"address": peer.function.address(), "peer_qpn": peer.number}
        make_ready(qp, **(path | HASTY | changes))
    return client, server


def write(peers: Peers, client: Qp, length: int = 4) -> None:
    client.post(hw.WQE_WRITE, [peers.first.mr(length).sge()], rdma=peers.second.mr(length).at())


@pytest.mark.parametrize(
    ("ours", "theirs", "reason", "facts"),
    [
        ({"peer_qpn": 999}, {}, "no-such-qp", "with PSN 1, port 2 has no QP 999"),
        ({}, {"peer_qpn": 999}, "peer-mismatch", "pid 388) has the dest_qp_num 999"),
        ({}, {"recv_psn": 1000}, "psn-mismatch", "expects PSN 1000, and sq_psn is 0"),
        ({"send_psn": 1000}, {}, "psn-mismatch", "expects PSN 0, and sq_psn is 1000"),
        ({}, {"mtu": 256}, "mtu-mismatch", "carries 1024 bytes, and the path_mtu"),
    ],
)
def test_attributes_that_disagree(
    roce_peers: Peers, ours: dict, theirs: dict, reason: str, facts: str
) -> None:
    client, _ = mismatch(roce_peers, ours, theirs)
    write(roce_peers, client, 2000)
    roce_peers.fails(client, reason, facts)


def test_a_write_that_is_taken_for_a_duplicate_is_told_though_it_succeeds(
    roce_peers: Peers,
) -> None:
    client, _ = mismatch(roce_peers, {}, {"recv_psn": 1})
    write(roce_peers, client)
    assert client.send_cq.statuses() == [hw.WC_SUCCESS]
    roce_peers.said("psn-mismatch", "pid 388) is 1, so it takes PSN 0 for a duplicate")


def test_addresses(roce_peers: Peers) -> None:
    peers = roce_peers
    client, _ = mismatch(peers, {}, {"address": peers.first.address(gid=gid_of("10.71.0.9"))})
    write(peers, client)
    came, wanted = "came from 10.71.0.1 to 10.71.0.2", "takes those from 10.71.0.9 to 10.71.0.2"
    peers.fails(client, "address-mismatch", came, wanted)
    client, _ = mismatch(peers, {"address": peers.second.address(mac=b"\x02\0\0\0\0\x63")}, {})
    write(peers, client)
    peers.fails(client, "unreachable", "no port of the switch has the address 02:00:00:00:00:63")


def test_a_peer_that_is_not_ready_or_has_gone(roce_peers: Peers) -> None:
    peers = roce_peers
    client, server = peers.joined(**HASTY)
    server.modify(state=hw.QP_RESET)
    write(peers, client)
    peers.fails(client, "qp-state", "(server, pid 388) is in RESET")
    client, server = peers.joined(**HASTY)
    peers.second.command(hw.CMD_DESTROY_QP, server.number)
    write(peers, client)
    peers.fails(client, "no-such-qp", f"port 2 destroyed QP {server.number} (server, pid 388)")
    assert peers.control.qprnicctl("why", 2) == []


def test_a_qp_that_went_with_its_process_or_its_card(roce_peers: Peers) -> None:
    peers = roce_peers
    client, server = peers.joined(**HASTY)
    peers.second.command(hw.CMD_DESTROY_QP, server.number, exiting_pid=SERVER.pid)
    write(peers, client)
    peers.fails(client, "no-such-qp", "(server, pid 388) of port 2 went when process 388 exited")
    client, _ = peers.joined(**HASTY)
    peers.second.write(hw.REG_CONTROL, 0)
    peers.second.start()
    write(peers, client)
    peers.fails(client, "no-such-qp", "(server, pid 388) of port 2 went when the card stopped")


def test_links(roce_peers: Peers) -> None:
    peers = roce_peers
    client, _ = peers.joined(mtu=4096, **HASTY)
    peers.second.write(hw.REG_PORT_MTU, 1500)
    write(peers, client, 4096)
    peers.fails(
        client, "link-mtu", "has 4156 bytes, and the interface of port 2 has an MTU of 1500"
    )
    for port, driver in ((2, peers.second), (1, peers.first)):
        client, _ = peers.joined(**HASTY)
        driver.write(hw.REG_PORT_CONTROL, 0)
        write(peers, client)
        peers.fails(client, "link-down", f"the link of port {port} is down")


@pytest.mark.parametrize(
    ("fault", "where"),
    [
        ("drop direction=rx", "at its packet with PSN 0"),
        ("drop opcode=ack", "at the answer to PSN 0"),
        ("delay time=2s", "at its packet with PSN 0"),
        ("corrupt direction=rx", "at its packet with PSN 0"),
        ("link-down", "at its packet with PSN 0"),
        ("fatal", "at its packet with PSN 0"),
    ],
)
def test_a_timeout_names_the_fault(roce_peers: Peers, fault: str, where: str) -> None:
    client, _ = roce_peers.joined(**HASTY)
    roce_peers.control.fault(2, fault)
    client.post(hw.WQE_WRITE, b"")
    roce_peers.fails(client, "injected", where, f"of port 2 struck: {fault.split()[0]}")


def test_a_fault_on_another_qp_is_not_the_reason(roce_peers: Peers) -> None:
    other, _ = roce_peers.joined(**HASTY)
    client, _ = mismatch(roce_peers, {"peer_qpn": 999}, {})
    roce_peers.control.fault(1, f"drop qp={other.number}")
    for qp in (client, other):
        write(roce_peers, qp)
    roce_peers.fails(client, "no-such-qp")
    roce_peers.fails(other, "injected")


def test_a_send_that_waits_for_ever_is_told_once(roce_peers: Peers) -> None:
    client, server = roce_peers.joined(rnr_timer=14)
    client.post(hw.WQE_SEND, b"data", wr_id=7)
    roce_peers.said("no-receive", "send, wr_id 7, has waited for ", "has no receive posted")
    (row,) = roce_peers.control.qprnicctl("qps", 1)
    assert row["waits_for"].startswith("a receive at the peer, for ")
    assert (row["reason"], row["oldest"], row["sends"]) == ("no-receive", "send, wr_id 7", 1)
    server.rq.post(roce_peers.second.mr(8).sge())
    assert client.send_cq.statuses() == [hw.WC_SUCCESS]
    assert [row["count"] for row in roce_peers.control.qprnicctl("why")] == [1]


def test_atomics(roce_peers: Peers) -> None:
    client, _ = roce_peers.joined()
    target = roce_peers.second.mr(16)
    client.post(hw.WQE_FETCH_ADD, [roce_peers.first.mr(8).sge()], rdma=target.at(1))
    roce_peers.fails(client, "bad-atomic", f"its address {target.iova + 1:#x} is not aligned")


def test_datagrams(roce_peers: Peers) -> None:
    peers = roce_peers
    sender, receiver, (_, connected) = peers.first.ud_qp(), peers.second.ud_qp(), peers.joined()

    def send(qpn: int = receiver.number, qkey: int = QKEY, **address: int) -> int:
        datagram = hw.wqe_datagram(peers.second.address(**address), qpn, qkey)
        return sender.run(hw.WQE_SEND, b"data", datagram=datagram)

    assert [send(qkey=5), send(connected.number), send(), send(), send()] == [hw.WC_SUCCESS] * 5
    peers.said("qkey-mismatch", "the packet has the Q_Key 0x5", f"has {QKEY:#x}")
    peers.said("qp-type", "the packet is UD", "is RC")
    assert peers.said("no-receive", f"datagram from QP {sender.number} at 10.71.0.1")["count"] == 3
    assert send(source_gid_index=5) == hw.WC_LOCAL_OPERATION
    peers.said("bad-gid-index", "there is no GID at sgid_index 5")
    assert send() == hw.WC_FLUSHED
    peers.said("flushed", "the first error was bad-gid-index")


@pytest.fixture
def foreign(qprnicd: Launcher) -> Cards:
    """The second adapter only lends its Ethernet rings, so its RoCE is none of qprnicd's."""
    return Cards.start(qprnicd, "roce", "iwarp")


def test_a_foreign_peer_is_said_to_be_unknown(foreign: Cards) -> None:
    peer = Peer(foreign.first, foreign.second)
    peer.qp.post(hw.WQE_SEND, b"data")
    peer.take()
    peer.exchange(answer(0, NAK_ACCESS))
    said(
        foreign.control, "unknown-peer", 'NAK "remote access error", and its own reason is unknown'
    )


def test_bad_packets(foreign: Cards) -> None:
    peer = Peer(foreign.first, foreign.second)
    frame = peer.encode(Packet(SEND_ONLY, 0, b"data"))
    peer.ethernet.send(frame[:-1] + bytes([frame[-1] ^ 1]), peer.encode(Packet(0x15, 0)))
    said(foreign.control, "bad-crc", "the ICRC of a packet from 02:00:00:00:00:02")
    said(foreign.control, "bad-packet", "its BTH has the opcode 0x15")
    peer.exchange(Packet(SEND_MIDDLE, 0, bytes(256)))
    said(foreign.control, "bad-packet", "the opcode 0x1 came with no first one")


def test_a_gap_in_uc(foreign: Cards) -> None:
    peer = Peer(foreign.first, foreign.second, hw.QP_UC)
    peer.exchange(Packet(UC | SEND_MIDDLE, 1, bytes(256)))
    said(foreign.control, "packet-lost", "PSN 16777214 was expected, and PSN 16777215 came")
    assert len(foreign.control.qprnicctl("why")) == 1


def test_silence_with_no_loss_is_not_explained_by_a_guess(roce_peers: Peers) -> None:
    client, _ = roce_peers.joined(**HASTY)
    roce_peers.control.fault(2, "reorder time=5s")
    client.modify(retries=0)
    write(roce_peers, client)
    roce_peers.fails(client, "timeout", "has not answered PSN 0 for ", "no loss is on record")


def test_an_ethernet_frame_with_no_buffer(roce_peers: Peers) -> None:
    first, second = roce_peers.first, roce_peers.second
    Ethernet(second, depth=2)
    Ethernet(first).send(*[second.mac + first.mac + bytes(50)] * 3)
    roce_peers.said("ethernet-drop", "it has 62 bytes", "0 buffers are posted")
