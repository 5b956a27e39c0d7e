# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Processes, the module and the card going away, and coming back."""

import pytest

from guest.helpers import leftovers, views
from guest.helpers.peers import Connection, check_traffic, connected
from harness.setups import IWARP, IWARP_DEBUG, ROCE, slow
from qprnic_lab.lab import Lab

pytestmark = pytest.mark.lab(slow(ROCE), IWARP, slow(IWARP_DEBUG))


def test_killing_the_client_under_traffic_disconnects_the_server(lab: Lab) -> None:
    connection = Connection(*lab.guests).flood()
    connection.client.process.kill()
    connection.server.do("outlive")
    connection.server.finish()
    connection.client.process.wait()
    leftovers.check_nothing_is_left(*lab.guests)


def test_killing_the_server_under_traffic_fails_the_clients_writes(lab: Lab) -> None:
    connection = Connection(*lab.guests).flood()
    connection.server.process.kill()
    connection.client.expect("done")
    connection.client.do("outlive")
    connection.client.finish()
    connection.server.process.wait()
    leftovers.check_nothing_is_left(*lab.guests)


@pytest.mark.lab(ROCE, IWARP, slow(IWARP_DEBUG))
def test_rmmod_ends_live_connections_and_listeners(lab: Lab) -> None:
    guest, other = lab.guests
    inbound, outbound = Connection(guest, other).flood(), Connection(other, guest)
    guest.output("rmmod qprnic")

    inbound.client.expect("done")
    for survivor in (inbound.client, outbound.server):
        survivor.do("outlive")
        survivor.finish()
    for orphan in (inbound.server, outbound.client):
        orphan.do("orphaned")
        orphan.finish()
    guest.bring_up()
    check_traffic(guest, other)
    leftovers.check_nothing_is_left(guest, other)


@pytest.mark.lab(ROCE, IWARP)
def test_a_function_level_reset_keeps_the_totals(lab: Lab) -> None:
    guest, other = lab.guests
    # Traffic in a counter set that has been released, in the default set, and in a live one.
    bind = f"rdma statistic qp bind link {guest.dev}/1 lqpn"
    with connected(guest, other) as released:
        guest.output(f"{bind} {released.server_qpn}")
        released.exercise(3, 40_000)
    live = Connection(guest, other)
    live.exercise(5, 40_000)
    guest.output(f"{bind} {live.server_qpn}")
    live.exercise(7, 40_000)
    (before,) = views.snapshots(guest)

    guest.output(f"echo 1 >/sys/bus/pci/devices/{guest.pci}/reset")
    guest.bring_up()
    (after,) = views.snapshots(guest)
    # RoCE cannot tell the peer, whose next request runs out of retries.
    live.flood().client.expect("done")
    live.server.do("orphaned")
    live.client.finish()
    live.server.finish()

    fell = {name for name, change in views.moved(before.hw, after.hw).items() if change < 0}
    assert fell == {"active_qps", "active_cqs", "active_mrs"}
    assert (after.pma, after.rx_opcodes) == (before.pma, before.rx_opcodes)
    check_traffic(guest, other)
    leftovers.check_nothing_is_left(guest, other)


@pytest.mark.lab(slow(IWARP_DEBUG))
def test_twenty_reloads_with_traffic_leak_nothing(lab: Lab) -> None:
    guest, other = lab.guests
    for _ in range(20):
        guest.output("rmmod qprnic")
        guest.bring_up()
        check_traffic(guest, other)
    leftovers.check_unloads_without_a_leak(guest)
    guest.bring_up()
