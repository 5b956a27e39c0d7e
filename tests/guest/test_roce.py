# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""RoCE's addressing: GIDs, VLANs, multicast and datagrams."""

import re

import pytest

from guest.helpers import views
from guest.helpers.peers import connected
from harness.setups import ROCE, ROCE_DEBUG
from qprnic_lab.guest import Guest
from qprnic_lab.lab import Lab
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
