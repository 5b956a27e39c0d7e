# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Plugged cards of two machines exchange data over VXLAN, as the manual sets it up."""

import socket
import threading
from collections.abc import Iterator
from contextlib import suppress

import pytest

from harness.plugging import KERNELS, plug, unplug
from qprnic_lab import Config, Lab

_ETHERNET = """
    modprobe --all virtio_net tun bridge vxlan
    ip link set eth0 address 02:00:00:00:00:0$QPRNIC_GUEST up
    ip address add 192.0.2.$QPRNIC_GUEST/24 dev eth0
"""
_JOIN = """
    ip link add vxlan0 type vxlan id 71 remote 192.0.2.$((3 - QPRNIC_GUEST)) dstport 4789 dev eth0
    ip link add br0 up type bridge
    ip tuntap add uplink mode tap
    ip link set uplink master br0 up
    ip link set vxlan0 master br0 up
"""


def pass_on(source: socket.socket, destination: socket.socket) -> None:
    with suppress(OSError), source:
        while data := source.recv(65536):
            destination.sendall(data)


@pytest.fixture
def cable(tmp_path) -> Iterator[str]:
    """QEMU's options for an Ethernet card. Those of the first two guests are joined."""

    def join() -> None:
        ends = [listener.accept()[0] for _ in range(2)]
        threading.Thread(target=pass_on, args=ends, daemon=True).start()
        pass_on(*reversed(ends))

    with socket.create_server(str(tmp_path / "cable"), family=socket.AF_UNIX) as listener:
        threading.Thread(target=join, daemon=True).start()
        netdev = f"stream,id=cable,server=off,addr.type=unix,addr.path={tmp_path}/cable"
        yield f"-netdev {netdev} -device virtio-net-pci,netdev=cable,romfile="


@pytest.mark.long
@pytest.mark.timeout(1200)
@pytest.mark.parametrize(
    "kernel", [pytest.param(name, marks=pytest.mark.boots(name)) for name in KERNELS]
)
def test_data_crosses_vxlan_on_both_protocols(kernel, cable):
    with Lab(Config(guests=2, cards=0, kernel=kernel, qemu_options=(cable,))) as lab:
        first, second = lab.guests
        cards = []
        for machine in lab.guests:
            machine.output(f"set -e; {_ETHERNET} {_JOIN}")
            options = f"--protocol both --tap uplink --address 10.72.0.{machine.number}1"
            cards.append(plug(machine, options))
        for index, (served, calling) in enumerate(zip(*cards, strict=True), 1):
            # Both cards are on one subnet, so a route must say which of them calls.
            first.output(f"ip route add 10.72.0.2{index} dev {served['netdev']}")
            second.output(f"ip route add 10.72.0.1{index} dev {calling['netdev']}")
            options = f"-a 10.72.0.1{index} -C 5 -S 60000 -V"
            server = first.start(f"rping -s {options}")
            first.wait_until("rdma resource show cm_id state LISTEN | grep -q rping")
            second.output(f"rping -c {options}")
            server.wait().check()
            counted = second.output(f"rdma statistic show link {calling['device']}/1")
            assert " rx_read_requests 5 " in counted and " rx_write_requests 5 " in counted
        for machine in lab.guests:
            assert int(machine.output("cat /sys/class/net/vxlan0/statistics/rx_bytes")) > 10 * 60000
            unplug(machine)
            assert machine.output("cat /proc/sys/net/ipv4/conf/br0/arp_ignore") == "0\n"
        lab.check()
