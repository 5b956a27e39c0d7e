# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""RoCE's UD service, the GSI, GIDs, VLANs and multicast."""

import pytest

from harness.model.checks import errors, pattern, refused
from harness.model.driver import QKEY, gid_of, make_ready
from harness.model.fixtures import Launcher, Pair
from harness.model.interface import hw
from harness.model.queues import Qp

GRH = 40
GROUP = {"gid": gid_of("239.1.2.3"), "mac": bytes.fromhex("01005e010203")}


def send(sender: Qp, receiver: Qp, payload: object = b"", qkey: int = QKEY, **path: object) -> int:
    to = {"address": receiver.function.address(**path), "qpn": receiver.number, "qkey": qkey}
    return sender.run(hw.WQE_SEND, payload, datagram=to)


@pytest.mark.parametrize("vlan", [hw.NO_VLAN, 7], ids=["untagged", "vlan"])
@pytest.mark.parametrize("prefix", ["10.9.0.", "fd00::"], ids=["ipv4", "ipv6"])
def test_a_datagram_starts_with_its_ip_header(roce: Pair, prefix: str, vlan: int) -> None:
    client, server = roce
    client.add_gid(5, f"{prefix}1", vlan)
    server.add_gid(hw.MAX_GIDS - 1, f"{prefix}2", vlan)
    sender, receiver, target = client.ud_qp(), server.ud_qp(), server.mr(GRH + 5)
    receiver.rq.post(target.sge())
    source, destination = gid_of(f"{prefix}1"), gid_of(f"{prefix}2")
    path = {"gid": destination, "source_gid_index": 5, "hop_limit": 9, "priority": 3}
    assert send(sender, receiver, b"hello", **path) == hw.WC_SUCCESS

    (cqe,) = receiver.recv_cq.poll()
    ipv4, tagged = "." in prefix, vlan != hw.NO_VLAN
    assert (cqe.status, cqe.length, cqe.source_qpn) == (hw.WC_SUCCESS, GRH + 5, sender.number)
    assert cqe.flags == hw.CQE_DATAGRAM | ipv4 * hw.CQE_IPV4 | tagged * hw.CQE_VLAN
    assert cqe.vlan_tag == tagged * (3 << 13 | vlan)
    data = target.read()
    if ipv4:
        assert (data[20], data[28], data[32:GRH]) == (0x45, 9, source[12:] + destination[12:])
        assert int.from_bytes(data[20:GRH]) % 0xFFFF == 0
    else:
        assert (data[0] >> 4, data[7], data[8:GRH]) == (6, 9, source + destination)
    assert data[GRH:] == b"hello"


def test_what_does_not_match_is_dropped(roce: Pair) -> None:
    client, server = roce
    client.add_gid(1, client.addr, vlan=7)
    sender, receiver = client.ud_qp(), server.ud_qp()
    receiver.rq.post(server.mr(GRH).sge())
    send(sender, receiver, qkey=QKEY + 1)
    send(sender, receiver, gid=gid_of("10.71.0.99"))
    send(sender, receiver, source_gid_index=1)
    send(sender, server.qp(kind=hw.QP_UD), qkey=0)
    server.command(hw.CMD_DELETE_GID, 0)
    send(sender, receiver)
    assert server.counters() == {"rx_drops": 2}
    assert receiver.recv_cq.poll() == []


@pytest.mark.parametrize("cards", [1, 2])
def test_a_gid_receives_on_its_own_mac_for_as_long_as_it_lasts(roce: Pair, cards: int) -> None:
    client, server = roce[0], roce[cards - 1]
    near, far = ({"gid": gid_of(f"10.5.0.{n}"), "mac": bytes([2, 5, 0, 0, 0, n])} for n in (1, 2))
    client.add_gid(1, "10.5.0.1", mac=near["mac"])
    server.add_gid(2, "10.5.0.2", mac=far["mac"])
    qp, peer = client.qp(), server.qp()
    make_ready(qp, hw.address(**far, source_gid_index=1), peer.number)
    make_ready(peer, hw.address(**near, source_gid_index=2), qp.number)
    source, target = client.mr(pattern(200_000)), server.mr(200_000)
    assert qp.run(hw.WQE_WRITE, [source.sge()], rdma=target.at()) == hw.WC_SUCCESS
    assert target.read() == source.read()

    sender, receiver = client.ud_qp(), server.ud_qp()
    for _ in range(2):
        receiver.rq.post(server.mr(GRH).sge())
    send(sender, receiver, **far)
    assert receiver.recv_cq.statuses() == [hw.WC_SUCCESS]
    server.command(hw.CMD_DELETE_GID, 2)
    send(sender, receiver, mac=far["mac"])
    assert receiver.recv_cq.poll() == []


def test_immediate_data_and_the_qps_own_qkey(roce: Pair) -> None:
    client, server = roce
    sender, receiver = client.ud_qp(), server.ud_qp()
    to = {"address": server.address(), "qpn": receiver.number, "qkey": 1 << 31}
    assert sender.run(hw.WQE_SEND, datagram=to) == hw.WC_SUCCESS
    assert errors(server) == {"out_of_buffer": 1}
    receiver.rq.post(server.mr(GRH).sge())
    assert sender.run(hw.WQE_SEND_IMM, datagram=to, immediate=77) == hw.WC_SUCCESS
    (cqe,) = receiver.recv_cq.poll()
    assert (cqe.flags & hw.CQE_IMMEDIATE, cqe.immediate) == (hw.CQE_IMMEDIATE, 77)


@pytest.mark.parametrize(("ethernet", "longest"), [(9000, 4096), (1500, 1024), (576, 256)])
def test_the_longest_datagram_follows_the_port(
    qprnicd: Launcher, ethernet: int, longest: int
) -> None:
    driver = qprnicd("roce").driver(0, mtu=ethernet)
    qp, source, target = driver.ud_qp(), driver.mr(pattern(4097)), driver.mr(GRH + longest)
    qp.rq.post(target.sge())
    assert send(qp, qp, [source.sge(0, longest)]) == hw.WC_SUCCESS
    assert target.read(GRH) == source.read(0, longest)
    assert send(qp, qp, [source.sge(0, longest + 1)]) == hw.WC_LOCAL_LENGTH


def test_a_send_error_stops_only_the_send_queue(roce: Pair) -> None:
    client, server = roce
    qp, peer = client.ud_qp(), server.ud_qp()
    assert send(qp, peer, source_gid_index=9) == hw.WC_LOCAL_OPERATION
    assert (qp.state, send(qp, peer)) == (hw.QP_SQE, hw.WC_FLUSHED)
    qp.rq.post(client.mr(GRH).sge())
    send(peer, qp)
    assert qp.recv_cq.statuses() == [hw.WC_SUCCESS]
    qp.modify(state=hw.QP_RTS)
    assert send(qp, peer) == hw.WC_SUCCESS


def test_an_srqs_receive_that_is_too_short_gets_no_byte_and_spares_its_qp(roce: Pair) -> None:
    client, server = roce
    receiver, target = server.ud_qp(srq=server.srq()), server.mr(GRH + 1)
    receiver.rq.post(target.sge())
    send(client.ud_qp(), receiver, b"12")
    assert receiver.recv_cq.statuses() == [hw.WC_LOCAL_LENGTH]
    assert target.read() == bytes(GRH + 1)
    receiver.rq.post(target.sge())
    send(client.ud_qp(), receiver, b"1")
    assert receiver.recv_cq.statuses() == [hw.WC_SUCCESS]


def test_the_gsi_drops_what_is_longer_than_a_mad(roce: Pair) -> None:
    client, server = roce
    sender, gsi = client.ud_qp(), server.ud_qp(hw.GSI_QPN)
    gsi.rq.post(server.mr(GRH + 256).sge())
    send(sender, gsi, bytes(257))
    send(sender, gsi, bytes(256))
    assert [(cqe.status, cqe.length) for cqe in gsi.recv_cq.poll()] == [(0, GRH + 256)]
    assert errors(server) == {"rx_drops": 1}


def test_a_group_reaches_each_member_once(roce: Pair) -> None:
    client, server = roce
    sender = client.ud_qp()
    members = [client.ud_qp(), server.ud_qp(), server.ud_qp()]
    left, destroyed, outsider = server.ud_qp(), server.ud_qp(), server.ud_qp()
    for qp in (*members, *members, left, destroyed):
        qp.function.command(hw.CMD_JOIN_GROUP, qp.number, gid={"gid": GROUP["gid"]})
    for qp in (*members, *members, left, outsider):
        qp.rq.post(qp.function.mr(GRH).sge())
    server.command(hw.CMD_LEAVE_GROUP, left.number, gid={"gid": GROUP["gid"]})
    server.command(hw.CMD_DESTROY_QP, destroyed.number)

    to = {"address": GROUP, "qpn": 0xFFFFFF, "qkey": QKEY}
    assert sender.run(hw.WQE_SEND, datagram=to) == hw.WC_SUCCESS
    assert [len(qp.recv_cq.poll()) for qp in (*members, left, outsider)] == [1, 1, 1, 0, 0]
    assert client.counters()["tx_multicast_pkts"] == client.counters()["rx_multicast_pkts"] == 1
    assert server.counters()["rx_multicast_pkts"] == server.counters()["rx_pkts"] == 2


def test_memberships_are_limited(roce: Pair) -> None:
    driver = roce[0]
    qp = driver.ud_qp()
    for number, group in ((driver.qp().number, "ff0e::1"), (qp.number, "fd00::1")):
        with refused(hw.CMD_BAD_PARAMETER):
            driver.command(hw.CMD_JOIN_GROUP, number, gid={"gid": gid_of(group)})
    for group in range(hw.MAX_MEMBERSHIPS):
        driver.command(hw.CMD_JOIN_GROUP, qp.number, gid={"gid": gid_of(f"ff0e::{group:x}")})
    with refused(hw.CMD_NO_RESOURCES):
        driver.command(hw.CMD_JOIN_GROUP, qp.number, gid={"gid": GROUP["gid"]})
