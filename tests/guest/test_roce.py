# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""RoCE's addressing: GIDs, VLANs, macvlans, multicast and datagrams."""

import re

import pytest

from guest.helpers import views
from guest.helpers.peers import Dialogue, connected
from harness.setups import IWARP, ROCE, ROCE_DEBUG
from qprnic_lab import Guest, Lab
from qprnic_lab.workloads import run_pair

pytestmark = pytest.mark.lab(ROCE)


def gids(guest: Guest) -> set[str]:
    return set(re.findall(r"GID\[ *\d+\]:\s+(\S+), RoCE v2", guest.output("ibv_devinfo -v")))


@pytest.mark.lab(ROCE, ROCE_DEBUG)
def test_gids_follow_the_addresses_and_work_on_a_vlan(lab: Lab) -> None:
    server, client = lab.guests
    before = gids(server)
    assert {f"::ffff:{server.addr}", server.addr6} < before
    for guest in lab.guests:
        guest.output(
            f"set -e; modprobe 8021q; ip link add link {guest.netdev} name tagged type vlan id 71;"
            f"ip address add 10.72.0.{guest.number}/24 dev tagged; ip link set tagged up;"
            f"ip address add fd72::{guest.number}/64 dev tagged nodad"
        )
        guest.wait_until(f"ibv_devinfo -v | grep fd72::{guest.number}")
    assert {"::ffff:10.72.0.1", "fd72::1"} < gids(server)
    for address in ("10.72.0.1", "fd72::1"):
        with connected(server, client, address) as connection:
            connection.exercise(3, 40_000)

    for guest in lab.guests:
        guest.output("ip link delete tagged")
    server.wait_until("! ibv_devinfo -v | grep -E '10.72.0|fd72'")
    assert gids(server) == before


def add_container(guest: Guest, name: str, address: str) -> str:
    """A network namespace with a macvlan on the card. Returns what runs a command there."""
    guest.output(
        f"set -e; ip netns add {name}; ip -n {name} link set lo up;"
        f"ip link add link {guest.netdev} name {name} netns {name} up type macvlan mode bridge;"
        f"ip -n {name} address add {address}/24 dev {name}"
    )
    # Not "ip netns exec", which mounts a sysfs of its own.
    return f"nsenter --net=/run/netns/{name}"


@pytest.mark.lab(ROCE, ROCE_DEBUG)
def test_data_moves_through_macvlans_between_guests_and_within_one(lab: Lab) -> None:
    host, other = lab.guests
    first, second = (add_container(host, f"box{n}", f"10.5.0.{n}") for n in (1, 2))
    other.output(
        f"set -e; ip link add link {other.netdev} name inner up type macvlan mode bridge;"
        "ip address add 10.5.0.3/24 dev inner"
    )
    for guest, number in ((host, 1), (host, 2), (other, 3)):
        guest.wait_until(f"ibv_devinfo -v | grep ::ffff:10.5.0.{number}")
    before = views.snapshots(host, other)

    for client, prefix in ((other, ""), (host, second)):
        server = Dialogue(host, f"{first} peer 0 10.5.0.1")
        peer = Dialogue(client, f"{prefix} peer 0 10.5.0.1 {server.expect('listening')}")
        peer.expect("connected")
        server.expect("connected")
        peer.do("send 3 40000")
        server.do("receive 3 40000")
        peer.do("write 3 40000", "read 3 40000")
        peer.finish()
        server.finish()
    after = views.snapshots(host, other)
    moved = views.moved(before[0].hw, after[0].hw)
    assert (moved["rx_write_requests"], moved["tx_write_requests"]) == (6, 3)

    host.output("ip netns delete box1; ip netns delete box2")
    other.output("ip link delete inner")
    for guest in lab.guests:
        guest.wait_until("! ibv_devinfo -v | grep 10.5.0")


@pytest.mark.lab(IWARP)
def test_the_kernel_finds_no_iwarp_device_for_a_macvlan(lab: Lab) -> None:
    guest = lab.guests[0]
    guest.output(
        f"set -e; ip link add link {guest.netdev} name inner up type macvlan mode bridge;"
        "ip address add 10.5.0.1/24 dev inner"
    )
    result = guest.run("peer 0 10.5.0.1")
    guest.output("ip link delete inner")
    assert "rdma_bind_addr" in result.stderr and "No such device" in result.stderr


def test_multicast_reaches_the_members_and_is_counted(lab: Lab) -> None:
    member, sender = lab.guests
    before = views.snapshots(member, sender)

    def mckey(guest: Guest) -> str:
        return f"mckey -m 239.71.0.1 -b {guest.addr} -C 20 -S 1000"

    listening = member.start(mckey(member))
    member.wait_until("rdma resource show qp | grep 'type UD state RTS'")
    sender.output(f"{mckey(sender)} -s")
    assert "data transfers complete" in listening.wait().check().stdout

    after = views.snapshots(member, sender)
    received, sent = (views.moved(old.hw, new.hw) for old, new in zip(before, after, strict=True))
    assert sent["tx_multicast_pkts"] == received["rx_multicast_pkts"] == 20
    pma = f"cat /sys/class/infiniband/{member.dev}/ports/1/counters/multicast_rcv_packets"
    assert int(member.output(pma)) == after[0].hw["rx_multicast_pkts"]


def test_datagrams_work_through_the_connection_manager(lab: Lab) -> None:
    server, client = lab.guests
    for result in run_pair(server, "udaddy -C 20", client, f"udaddy -C 20 -s {server.addr}"):
        assert "data transfers complete" in result.stdout
