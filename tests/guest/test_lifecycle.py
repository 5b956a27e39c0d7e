# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Processes, the module and the card going away, and coming back."""

import re

import pytest

from guest.helpers import leftovers, views
from guest.helpers.load import returns
from guest.helpers.peers import Connection, check_traffic, connected
from harness.model.waiting import wait_for
from harness.setups import IWARP, IWARP_DEBUG, ROCE, slow
from qprnic_lab import Lab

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


def fail_card(lab: Lab) -> None:
    guest, earlier = lab.guests[0], returns(lab.guests[0])
    with lab.fault(guest, "fatal"):
        wait_for(lambda: returns(guest) > earlier, "the card's return")


@pytest.mark.lab(ROCE, slow(IWARP_DEBUG))
def test_an_administrators_settings_outlive_a_failure(lab: Lab) -> None:
    guest = lab.guests[0]
    lifespan = "/sys/class/infiniband/mine/ports/1/hw_counters/lifespan"
    guest.output(
        f"set -e; rdma dev set {guest.dev} name mine; echo 0 >{lifespan};"
        "rdma statistic set link mine/1 optional-counters doorbells"
    )
    fail_card(lab)
    guest.bring_up()
    assert guest.dev == "mine"
    assert guest.output(f"cat {lifespan}") == "0\n"
    # As the client, since a server that only receives need not wake its adapter.
    check_traffic(guest.peer, guest)
    assert re.search(r" doorbells [1-9]", guest.output("rdma statistic show link mine/1"))
    guest.output("rmmod qprnic")
    guest.bring_up()


@pytest.mark.lab(slow({"protocol": "both", "guests": 1}))
def test_two_cards_whose_outages_overlap_keep_their_names(lab: Lab) -> None:
    (guest,) = lab.guests
    first, second = guest.cards
    lab.fault(first, "vanish")
    guest.wait_until(f"! test -e /sys/class/infiniband/{first.dev}")
    lab.fault(second, "fatal")
    wait_for(lambda: returns(guest) == 1, "the second card's return")
    lab.qprnicctl("fault", "clear")
    wait_for(lambda: returns(guest) == 2, "the first card's return")
    for card in guest.cards:
        assert guest.output(f"ls /sys/bus/pci/devices/{card.pci}/infiniband") == f"{card.dev}\n"


@pytest.mark.lab(ROCE, slow(IWARP_DEBUG))
def test_a_containers_device_returns_in_its_container(lab: Lab) -> None:
    guest = lab.guests[0]
    guest.output(
        "set -e; rdma system set netns exclusive; ip netns add box;"
        f"rdma dev set {guest.dev} netns box"
    )
    fail_card(lab)
    assert guest.output("rdma dev") == ""
    assert guest.dev in guest.output("ip netns exec box rdma dev")
    # The driver must not keep the namespace alive.
    guest.output("ip netns delete box")
    guest.wait_until(f"rdma dev show {guest.dev} && rdma system set netns shared")
    check_traffic(*lab.guests)


@pytest.mark.lab(IWARP_DEBUG)
def test_a_suspend_that_is_aborted_costs_no_connection(lab: Lab) -> None:
    guest, other = lab.guests
    earlier = returns(guest)
    with connected(guest, other) as connection:
        # virtiofs aborts the suspend, but only after the card's driver has been asked.
        guest.run("echo devices >/sys/power/pm_test; echo freeze >/sys/power/state")
        assert "PM: suspend exit" in guest.new_kernel_log()
        connection.exercise(10, 40_000)
    assert returns(guest) == earlier


@pytest.mark.lab(slow(IWARP_DEBUG))
def test_twenty_reloads_with_traffic_leak_nothing(lab: Lab) -> None:
    guest, other = lab.guests
    for _ in range(20):
        guest.output("rmmod qprnic")
        guest.bring_up()
        check_traffic(guest, other)
    leftovers.check_unloads_without_a_leak(guest)
    guest.bring_up()
