# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A card takes only the packets that are its own. Its guest's network stack gets the rest."""

import struct

import pytest

from harness.control import FLAGS, Control
from harness.model import roce_peer
from harness.model.checks import errors, pattern, refused
from harness.model.driver import QKEY, gid_of, make_ready
from harness.model.ethernet import Ethernet
from harness.model.fixtures import Launcher, Scripted
from harness.model.interface import hw
from harness.model.waiting import wait_for
from harness.reasons import Peers

FOREIGN = "10.71.0.12"
GROUP = {"gid": gid_of("239.1.2.3"), "mac": bytes.fromhex("01005e010203")}
HASTY = {"timeout": 10, "retries": 0}
BTH = 42
PORT = 7471


@pytest.fixture(params=["direct", "whole frames"])
def peers(roce_peers: Peers, request: pytest.FixtureRequest) -> Peers:
    if request.param != "direct":
        roce_peers.control.fault(1, "delay 1us")
    return roce_peers


def frames(stack: Ethernet, count: int) -> list[bytes]:
    taken = []
    wait_for(lambda: taken.extend(stack.poll()) or len(taken) >= count, f"{count} frames")
    return taken


@pytest.mark.parametrize("peer_qpn", ["that of a bystander", "unused"])
def test_a_packet_for_another_address_gives_no_qp_a_reason(peers: Peers, peer_qpn: str) -> None:
    stack, (client, bystander) = Ethernet(peers.second), peers.apart()
    number = 999 if peer_qpn == "unused" else bystander.number
    make_ready(client, peers.second.address(gid=gid_of(FOREIGN)), number, **HASTY)
    client.post(hw.WQE_SEND, b"data")
    (frame,) = frames(stack, 1)
    assert frame[BTH + 12 : -4] == b"data"
    peers.fails(client, "address-mismatch", f"to {FOREIGN}", "port 2 has no such GID")
    assert "pid 388" not in peers.control.run("why").stdout
    assert errors(peers.second) == {}


def test_an_answer_that_goes_to_the_wrong_card_is_explained(qprnicd: Launcher) -> None:
    daemon = qprnicd("roce", "roce", "roce", flags=FLAGS)
    peers, wrong = Peers(Control(daemon), daemon.driver(0), daemon.driver(1)), daemon.driver(2)
    client, server = peers.apart()
    make_ready(client, peers.second.address(), server.number, **HASTY | {"retries": 7})
    make_ready(server, peers.first.address(mac=wrong.mac), client.number)
    client.post(hw.WQE_WRITE)
    peers.fails(client, "address-mismatch", "at the answer", "port 3 has no such GID")


@pytest.mark.parametrize(("address", "vlan"), [(FOREIGN, hw.NO_VLAN), ("10.71.0.2", 7)])
def test_a_datagram_for_another_address_or_vlan_goes_to_the_guest(
    peers: Peers, address: str, vlan: int
) -> None:
    near, far = peers.first, peers.second
    stack, gsi = Ethernet(far), far.ud_qp(hw.GSI_QPN)
    gsi.rq.post(far.mr(296).sge())
    near.add_gid(1, near.addr, vlan=vlan)
    path = far.address(gid=gid_of(address), source_gid_index=1)
    near.ud_qp().run(hw.WQE_SEND, datagram={"address": path, "qpn": gsi.number, "qkey": QKEY})
    assert len(frames(stack, 1)) == 1
    assert (gsi.recv_cq.poll(), errors(far)) == ([], {})
    peers.said("address-mismatch", "network stack", f"to {address}")


def test_packets_for_another_address_push_out_no_other_cause(roce_peers: Peers) -> None:
    near, far = roce_peers.first, roce_peers.second
    failed, _ = roce_peers.apart()
    make_ready(failed, far.address(), 999, **HASTY)
    failed.run(hw.WQE_WRITE)
    before = roce_peers.control.qprnicctl("qps", 1, f"qp={failed.number}")
    sender = near.ud_qp()
    datagram = {"address": far.address(gid=gid_of(FOREIGN)), "qpn": 999, "qkey": QKEY}
    for _ in range(4200):
        sender.run(hw.WQE_SEND, datagram=datagram)
    assert "999" in before[0]["facts"]
    assert roce_peers.control.qprnicctl("qps", 1, f"qp={failed.number}") == before


def test_a_train_reaches_the_guest_as_its_packets(roce_peers: Peers) -> None:
    near, far = roce_peers.first, roce_peers.second
    stack, client, data = Ethernet(far), near.qp(), pattern(40 * 1024)
    # The switch learns the address, which a train needs.
    stack.send(near.mac + far.mac + b"\x88\xb5")
    make_ready(client, far.address(gid=gid_of(FOREIGN)), 999)
    client.post(hw.WQE_SEND, [near.mr(data).sge()])
    taken = frames(stack, 40)
    assert [int.from_bytes(frame[BTH + 9 : BTH + 12]) for frame in taken] == list(range(40))
    assert b"".join(frame[BTH + 12 : -4] for frame in taken) == data


def test_a_guest_can_route_roce_with_no_reason_given(qprnicd: Launcher) -> None:
    daemon = qprnicd("roce", "roce", "roce", flags=FLAGS)
    peers, router = Peers(Control(daemon), daemon.driver(0), daemon.driver(1)), daemon.driver(2)
    stack, (client, server), target = Ethernet(router), peers.apart(), peers.second.mr(4)
    make_ready(client, peers.second.address(mac=router.mac), server.number)
    make_ready(server, peers.first.address(), client.number)
    client.post(hw.WQE_WRITE, b"data", rdma=target.at())
    (frame,) = frames(stack, 1)
    peers.control.link(1, "delay=200ms")
    stack.send(peers.second.mac + router.mac + frame[12:])
    assert "address-mismatch" not in peers.control.run("qps", 1).stdout
    assert (client.send_cq.statuses(), target.read()) == ([hw.WC_SUCCESS], b"data")


def test_a_group_is_the_cards_only_while_it_has_a_member(peers: Peers) -> None:
    near, far = peers.first, peers.second
    own_stack, stack, sender, member = Ethernet(near), Ethernet(far), near.ud_qp(), far.ud_qp()
    member.rq.post(far.mr(40).sge())
    near.add_gid(1, near.addr, vlan=7)

    def send(qkey: int = QKEY, **path: int) -> None:
        sender.run(hw.WQE_SEND, datagram={"address": GROUP | path, "qpn": 0xFFFFFF, "qkey": qkey})

    send()
    assert len(frames(stack, 1)) == 1
    far.command(hw.CMD_JOIN_GROUP, member.number, gid={"gid": GROUP["gid"]})
    send(source_gid_index=1)
    assert len(frames(stack, 1)) == 1
    send(qkey=5)
    peers.said("qkey-mismatch", "the Q_Key 0x5")
    assert member.recv_cq.poll() == []
    send()
    assert member.recv_cq.statuses() == [hw.WC_SUCCESS]
    assert (stack.poll(), own_stack.poll(), errors(far)) == ([], [], {"rx_drops": 1})


def test_a_cnp_or_a_damaged_packet_for_another_address_is_not_counted(scripted: Scripted) -> None:
    peer = scripted()
    stack, peer.adapter.addr = Ethernet(peer.adapter), FOREIGN
    cnp = peer.encode(roce_peer.Packet(roce_peer.CNP, 0, bytes(16)))
    sent = [cnp, cnp[:-1] + bytes([cnp[-1] ^ 1])]
    peer.ethernet.send(*sent)
    assert (stack.poll(), errors(peer.adapter)) == (sent, {})


@pytest.mark.parametrize("bound", ["::", FOREIGN])
def test_a_listener_takes_no_connection_that_its_guest_only_routes(
    iwarp_peers: Peers, bound: str
) -> None:
    client, router = iwarp_peers.first, iwarp_peers.second
    stack = Ethernet(router)
    router.listen(PORT, bound)
    number = client.connect(client.qp(), FOREIGN, PORT, router.mac)
    syn = frames(stack, 1)[0]
    assert (syn[30:34], int.from_bytes(syn[36:38])) == (gid_of(FOREIGN)[12:], PORT)
    assert router.events() == []
    client.command(hw.CMD_RELEASE_CONNECTION, number)

    router.set_addresses(router.addr, FOREIGN)
    client.connect(client.qp(), FOREIGN, PORT, router.mac)
    assert bytes(router.event(hw.EVENT_CONNECT_REQUEST).connection.local.addr) == gid_of(FOREIGN)


def test_a_request_that_reaches_the_wrong_card_is_explained(iwarp_peers: Peers) -> None:
    client, server = iwarp_peers.first, iwarp_peers.second
    stack = Ethernet(server)
    server.listen(PORT)
    client.connect(client.qp(), FOREIGN, PORT, server.mac)
    stack.send(reset_for(frames(stack, 1)[0]))
    iwarp_peers.said("address-mismatch", f"{FOREIGN} is not an address of port 2")


def reset_for(syn: bytes) -> bytes:
    """The reset with which a guest's TCP would refuse this SYN."""

    def checksum(data: bytes) -> bytes:
        return (-int.from_bytes(data) % 0xFFFF).to_bytes(2)

    ends, acknowledged = syn[30:34] + syn[26:30], (int.from_bytes(syn[38:42]) + 1) % 2**32
    tcp = syn[36:38] + syn[34:36] + struct.pack(">IIHH", 0, acknowledged, 0x5014, 0)
    tcp += checksum(ends + struct.pack(">HH", 6, 20) + tcp) + bytes(2)
    ip = struct.pack(">HHIBB", 0x4500, 40, 0, 64, 6)
    return syn[6:12] + syn[:6] + syn[12:14] + ip + checksum(ip + ends) + ends + tcp


def test_a_card_reaches_its_own_listener_at_any_address(iwarp_peers: Peers) -> None:
    driver = iwarp_peers.first
    driver.listen(PORT)
    driver.connect(driver.qp(), "127.0.0.1", PORT, driver.mac)
    assert driver.event(hw.EVENT_CONNECT_REQUEST)


def test_a_list_of_addresses_is_checked(iwarp_peers: Peers) -> None:
    driver = iwarp_peers.first
    for status, addr, count in (
        (hw.CMD_BAD_MEMORY, 0, 1),
        (hw.CMD_BAD_PARAMETER, driver.memory.start, hw.MAX_ADDRESSES + 1),
    ):
        with refused(status):
            driver.command(hw.CMD_SET_ADDRESSES, set_addresses={"addr": addr, "count": count})
