# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The Ethernet queues: their statistics, the byte queue limit and the transmit timeout."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager

import pytest

from guest.helpers import queue_stats, views
from guest.helpers.peers import Connection, connected
from harness.kernel_warnings import build_module
from harness.model.waiting import wait_for
from harness.setups import IWARP, IWARP_DEBUG, ROCE, ROCE_LATEST, slow
from qprnic_lab import Guest, Lab

pytestmark = pytest.mark.lab(ROCE, slow(IWARP_DEBUG), ROCE_LATEST)

_TIMEOUT_SECONDS = 30
_STOPPER = r"""
#include <linux/module.h>
#include <linux/netdevice.h>

static char *name = "";
module_param(name, charp, 0);

static int __init stop_init(void)
{
	struct net_device *netdev = dev_get_by_name(&init_net, name);

	if (!netdev)
		return -ENODEV;
	/* More bytes than any limit, which no completion will ever take back. */
	netif_tx_lock_bh(netdev);
	netdev_sent_queue(netdev, SZ_128M);
	netif_tx_unlock_bh(netdev);
	dev_put(netdev);
	return 0;
}
module_init(stop_init);

static void __exit stop_exit(void)
{
}
module_exit(stop_exit);

MODULE_DESCRIPTION("Stops an interface's transmit queue for good");
MODULE_LICENSE("GPL");
"""


def queue_file(guest: Guest, name: str) -> str:
    return f"/sys/class/net/{guest.netdev}/queues/tx-0/{name}"


def in_flight(guest: Guest) -> int:
    return int(guest.output(["cat", queue_file(guest, "byte_queue_limits/inflight")]))


def burst(guest: Guest, other: Guest, frames: int, size: int) -> None:
    """Hands the stack that many frames of that size at once. The other's stack ignores them."""
    mac = other.output(f"cat /sys/class/net/{other.netdev}/address").strip().replace(":", "")
    script = f"""
import socket
SO_SNDBUFFORCE, EXPERIMENTAL = 32, 0x88B5
link = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM)
link.setsockopt(socket.SOL_SOCKET, SO_SNDBUFFORCE, 1 << 28)
for _ in range({frames}):
    link.sendto(bytes({size} - 14), ("{guest.netdev}", EXPERIMENTAL, 0, 0, bytes.fromhex("{mac}")))
"""
    guest.output(["python3", "-c", script])


@contextmanager
def byte_limit(guest: Guest, limit: int) -> Iterator[None]:
    def write(least: object, most: object) -> None:
        folder = queue_file(guest, "byte_queue_limits")
        guest.output(f"cd {folder}; echo {least} >limit_min; echo {most} >limit_max")
        guest.output(f"echo {least} >{folder}/limit")

    write(limit, limit)
    try:
        yield
    finally:
        write(0, "max")


def queues(guest: Guest) -> dict[str, list[dict[str, int]]]:
    return json.loads(guest.output(["python3", queue_stats.__file__, guest.netdev]))


def test_the_byte_limit_and_then_the_ring_stop_the_queue_and_all_views_agree(lab: Lab) -> None:
    guest, other = lab.guests
    before = views.ethtool(guest)
    # The link needs more than two minutes for each burst, so the queue stays stopped.
    with byte_limit(guest, 20_000), lab.link(guest, "rate=100kbit"):
        burst(guest, other, 200, 9000)
        wait_for(lambda: 20_000 < in_flight(guest) <= 20_000 + 9000, "the limit to be reached")
        assert views.ethtool(guest)["tx0_stopped"] == before["tx0_stopped"]
    wait_for(lambda: in_flight(guest) == 0, "the queue to drain")
    with byte_limit(guest, 1 << 24), lab.link(guest, "rate=100kbit"):
        burst(guest, other, 1500, 4000)
        wait_for(lambda: views.ethtool(guest)["tx0_stopped"] > before["tx0_stopped"], "a stop")
    wait_for(lambda: in_flight(guest) == 0, "the queue to drain")
    rx, tx = queues(guest)["queues"]

    # With the link down, since the kernel sends frames of its own at any time.
    guest.output(f"ip link set {guest.netdev} down")
    after, (device,) = views.ethtool(guest), queues(guest)["device"]
    guest.bring_up()
    moved = views.moved(before, after)
    assert moved["tx0_wake"] >= moved["tx0_stopped"] > 0
    # The queueing discipline may drop frames that have waited, but none of those in the ring.
    assert moved["tx0_bytes"] >= 1000 * 4000
    assert device == {
        "rx-packets": after["rx0_packets"],
        "rx-bytes": after["rx0_bytes"],
        "rx-alloc-fail": after["eth_rx_alloc_failures"],
        "rx-hw-drops": after["eth_rx_dropped"] + after["eth_rx_too_long"],
        "rx-hw-drop-overruns": after["eth_rx_dropped"],
        "tx-packets": after["tx0_packets"],
        "tx-bytes": after["tx0_bytes"],
        "tx-hw-drops": after["eth_tx_errors"],
        "tx-hw-drop-errors": after["eth_tx_errors"],
        "tx-stop": after["tx0_stopped"],
        "tx-wake": after["tx0_wake"],
    }
    assert {*rx, *tx} == {*device, "queue-type", "queue-id"}
    assert tx["tx-stop"] == after["tx0_stopped"]
    assert before["rx0_packets"] <= rx["rx-packets"] <= after["rx0_packets"]


@pytest.mark.lab(ROCE, slow(IWARP), slow(IWARP_DEBUG), ROCE_LATEST)
def test_the_standard_groups_and_the_totals_include_rdma(lab: Lab) -> None:
    guest, other = lab.guests
    before = views.ethtool(guest)
    guest.output(f"ip link set {guest.netdev} mtu 1500")
    try:
        burst(other, guest, 3, 2000)
        wait_for(
            lambda: views.ethtool(guest)["eth_rx_too_long"] == before["eth_rx_too_long"] + 3,
            "the long frames",
        )
    finally:
        guest.output(f"ip link set {guest.netdev} mtu 9000")
    with connected(guest, other) as connection:
        # The totals must also hold what a released counter set has counted.
        guest.output(f"rdma statistic qp bind link {guest.dev}/1 lqpn {connection.server_qpn}")
        connection.exercise(10, 40_000)

    guest.output(f"ip link set {guest.netdev} down")
    (snapshot,) = views.snapshots(guest)
    (groups,) = json.loads(guest.output(f"ethtool --json -S {guest.netdev} --all-groups"))
    guest.bring_up()
    eth, moved = snapshot.eth, views.moved(before, snapshot.eth)
    assert moved["rdma_rx_bytes"] > 20 * 40_000 and moved["rdma_tx_bytes"] > 10 * 40_000
    assert {name: fields for name, fields in groups.items() if fields} == {
        "ifname": guest.netdev,
        "eth-mac": {
            "FramesTransmittedOK": eth["eth_tx_packets"] + snapshot.hw["tx_pkts"],
            "FramesReceivedOK": eth["eth_rx_packets"] + snapshot.hw["rx_pkts"],
            "OctetsTransmittedOK": eth["eth_tx_bytes"] + snapshot.hw["tx_bytes"],
            "OctetsReceivedOK": eth["eth_rx_bytes"] + snapshot.hw["rx_bytes"],
            "FrameTooLongErrors": eth["eth_rx_too_long"],
        },
        "eth-ctrl": {
            "MACControlFramesTransmitted": eth["tx_pause_ctrl_phy"],
            "MACControlFramesReceived": eth["rx_pause_ctrl_phy"],
        },
        "rmon": {"etherStatsOversizePkts": eth["eth_rx_too_long"]},
    }
    assert snapshot.groups["FramesReceivedOK"] == eth["total_rx_packets"]


@pytest.mark.lab(slow(ROCE), slow(IWARP_DEBUG))
def test_a_stuck_queue_times_out_and_restarts_without_harm_to_rdma(lab: Lab) -> None:
    guest, other = lab.guests
    module = build_module(lab, "stop_queue", _STOPPER)
    with connected(guest, other) as connection:
        before = views.ethtool(guest)
        guest.output(f"insmod {module} name={guest.netdev} && rmmod stop_queue")
        guest.wait_until(f"ping -c 1 -W 1 {other.addr}", 4 * _TIMEOUT_SECONDS)
        moved = views.moved(before, views.ethtool(guest))
        connection.exercise(10, 40_000)
    assert (moved["eth_tx_timeouts"], "card_resets" in moved) == (1, False)
    assert "restarting the rings: TX has posted" in guest.new_kernel_log()


@pytest.mark.lab(slow(ROCE))
def test_a_long_pause_is_no_timeout(lab: Lab) -> None:
    guest, other = lab.guests
    before, queue = views.ethtool(guest), lab.congestion(other)
    # The pause lasts until a quarter of the buffer has drained, which takes 84 s.
    with lab.link(guest, "rate=1gbit"), lab.link(other, "rate=100kbit buffer=4mib pfc=on"):
        burst(guest, other, 600, 9000)
        wait_for(lambda: (lab.congestion(other) - queue)["pauses_sent"], "the pause")
        # From here on, only the pause can excuse the wait.
        with lab.link(guest, "rate=off"):
            burst(guest, other, 600, 9000)
            time.sleep(_TIMEOUT_SECONDS + 10)
            assert in_flight(guest) > 0
    wait_for(lambda: in_flight(guest) == 0, "the queue to drain")
    assert "eth_tx_timeouts" not in views.moved(before, views.ethtool(guest))


@pytest.mark.lab(slow(ROCE))
@pytest.mark.parametrize("slow_end", ["sender", "receiver"])
def test_the_slowest_link_brings_no_timeout(lab: Lab, slow_end: str) -> None:
    guest, other = lab.guests
    before, connection = views.ethtool(guest), Connection(other, guest)
    slowed = guest if slow_end == "sender" else other
    # A full ring stays stopped until a quarter of it has gone, which takes three minutes.
    with byte_limit(guest, 1 << 24), lab.link(slowed, "rate=100kbit"):
        connection.flood()
        burst(guest, other, 1200, 9000)
        time.sleep(_TIMEOUT_SECONDS + 10)
        moved = views.moved(before, views.ethtool(guest))
    for each in lab.guests:
        each.kill_commands()
    wait_for(lambda: in_flight(guest) == 0, "the queue to drain")
    assert moved["tx0_stopped"] == 1
    assert not {"eth_tx_timeouts", "tx0_wake"} & moved.keys()
