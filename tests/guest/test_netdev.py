# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The card's Ethernet interface, and the RDMA port that follows it."""

import json
from pathlib import Path

import pytest

from guest.helpers import views
from guest.helpers.peers import Dialogue, check_traffic
from harness import tshark
from harness.control import Control
from harness.model.waiting import wait_for
from harness.setups import IWARP, IWARP_DEBUG, ROCE, ROCE_DEBUG, ROCE_LATEST, slow
from qprnic_lab import Guest, Lab

pytestmark = pytest.mark.lab(IWARP)

_IP_AND_ICMP = 28
_ETHERNET = 14
OFFLOADS = ("scatter-gather", "tx-checksumming", "tcp-segmentation-offload", "rx-gro-hw")


def check_offloads_are_on(lab: Lab) -> None:
    for guest in lab.guests:
        features = guest.output(f"ethtool --show-offload {guest.netdev}").splitlines()
        assert {f"{name}: on" for name in OFFLOADS} <= set(features)


def ping_in_turn(guest: Guest, count: int, options: str) -> None:
    """Each must be answered. One ping for all would wait only two round trips for the last."""
    guest.output(f"set -e; for _ in {{1..{count}}}; do ping -c 1 -W 30 {options}; done")


def pings(guest: Guest, address: str, size: int) -> bool:
    """Whether a packet of that size is answered, unfragmented."""
    return guest.run(f"ping -c 1 -W 30 -M do -s {size - _IP_AND_ICMP} {address}").status == 0


@pytest.mark.lab(IWARP, ROCE_LATEST, ROCE_DEBUG)
def test_ping_works_with_small_and_jumbo_frames(lab: Lab) -> None:
    first, second = lab.guests
    for options in (second.addr, second.addr6, f"-s {9000 - _IP_AND_ICMP} {second.addr}"):
        ping_in_turn(first, 5, f"-M do {options}")


def check_stream(server: Guest, client: Guest, address: str) -> None:
    # Some MB, so that both rings wrap.
    stream = "seq 900000"
    sink = server.start("socat -u -b 65536 TCP6-LISTEN:5001,ipv6only=0,reuseaddr - | cksum")
    client.output(f"{stream} | socat -u -b 65536 - TCP:{address}:5001,retry=100,interval=0.2")
    assert sink.wait().check().stdout == client.output(f"{stream} | cksum")


def traffic(lab: Lab, guest: Guest) -> list[tuple[int, ...]]:
    """Frames and bytes, out and in, as the driver and as the switch have counted them."""
    driver, (switch,) = views.ethtool(guest), lab.qprnicctl("stats", guest.adapter)
    return [
        tuple(driver[f"eth_{way}_{unit}"] for way in ("tx", "rx") for unit in ("packets", "bytes")),
        tuple(
            switch[f"{way}_{unit}"] for way in ("tx", "rx") for unit in ("frames", "frame_bytes")
        ),
    ]


def traffic_at_rest(lab: Lab, guest: Guest) -> list[tuple[int, ...]]:
    """Reads until two readings agree, because the kernel sends frames of its own at any time."""
    readings = [traffic(lab, guest)]
    wait_for(lambda: readings.append(traffic(lab, guest)) or readings[-1] == readings[-2], "rest")
    return readings[-1]


@pytest.mark.lab(ROCE, slow(IWARP), slow(ROCE_LATEST), slow(IWARP_DEBUG))
def test_tcp_carries_a_stream_intact_and_each_segment_is_counted(lab: Lab) -> None:
    server, client = lab.guests
    check_offloads_are_on(lab)
    before = traffic_at_rest(lab, client), traffic_at_rest(lab, server)
    dropped = views.ethtool(server)["eth_rx_dropped"]
    for address in (server.addr, f"[{server.addr6}]"):
        check_stream(server, client, address)
    dropped = views.ethtool(server)["eth_rx_dropped"] - dropped
    for guest, earlier in zip((client, server), before, strict=True):
        driver, switch = (
            [now - then for then, now in zip(*pair, strict=True)]
            for pair in zip(earlier, traffic_at_rest(lab, guest), strict=True)
        )
        lost = dropped if guest is server else 0
        assert [*driver[:2], driver[2] + lost] == switch[:3]
        assert lost or driver[3] == switch[3]


@pytest.mark.lab(ROCE)
def test_a_new_interface_receives_several_segments_as_one_frame(lab: Lab) -> None:
    server, client = lab.guests
    server.output("rmmod qprnic")
    server.bring_up()
    # This keeps Linux from merging segments. Turning its GRO off would set the card's features.
    server.output(f"ip link set {server.netdev} gro_max_size 1 gro_ipv4_max_size 1")
    try:
        server.output("nstat --nooutput")
        check_stream(server, client, server.addr)
        counts = json.loads(server.output("nstat --json --zeros"))["kernel"]
    finally:
        server.output(f"ip link set {server.netdev} gro_max_size 65536 gro_ipv4_max_size 65536")
    segments = sum(counts[f"IpExtIn{mark}Pkts"] for mark in ("NoECT", "ECT0", "ECT1", "CE"))
    assert counts["IpInReceives"] < segments


@pytest.mark.lab(ROCE, ROCE_DEBUG, slow(ROCE_LATEST))
def test_each_offload_can_be_turned_off_and_serves_a_vlan(lab: Lab) -> None:
    server, client = lab.guests
    check_offloads_are_on(lab)
    for guest in lab.guests:
        guest.output(
            f"ip link add link {guest.netdev} name tagged mtu 1500 up type vlan id 9 && "
            f"ip address add 10.9.0.{guest.number}/24 dev tagged"
        )
    try:
        check_stream(server, client, "10.9.0.1")
        for guest, feature in ((server, "rx"), (client, "tso"), (client, "tx")):
            guest.output(f"ethtool --offload {guest.netdev} {feature} off")
            check_stream(server, client, server.addr)
    finally:
        for guest in lab.guests:
            guest.output(f"ip link delete tagged; ethtool -K {guest.netdev} rx on tx on tso on")
    assert "InCsumErrors 0" in " ".join(server.output("nstat -asz TcpInCsumErrors").split())


def test_tcp_crosses_two_vlan_tags_at_the_full_mtu(lab: Lab) -> None:
    server, client = lab.guests
    try:
        for guest in lab.guests:
            guest.output(
                f"ip link add link {guest.netdev} name outer up type vlan protocol 802.1ad id 8 && "
                "ip link add link outer name inner up type vlan id 9 && "
                f"ip address add 10.9.0.{guest.number}/24 dev inner"
            )
        assert pings(client, "10.9.0.1", 9000)
        check_stream(server, client, "10.9.0.1")
    finally:
        for guest in lab.guests:
            guest.run("ip link delete outer")


def test_a_frame_over_the_mtu_is_an_error_and_no_lack_of_memory(lab: Lab) -> None:
    first, second = lab.guests
    names = "rx_errors rx_length_errors rx_missed_errors"
    statistics = f"cd /sys/class/net/{first.netdev}/statistics; cat {names}"
    first.output(f"ip link set {first.netdev} mtu 1500")
    try:
        before = first.output(statistics).split()
        second.start(f"ping -c 1 -M do -s 2000 {first.addr}")
        first.wait_until(f"[[ $({statistics} | head -n 1) != {before[0]} ]]")
        after = first.output(statistics).split()
    finally:
        first.output(f"ip link set {first.netdev} mtu 9000")
    assert [int(now) - int(then) for then, now in zip(before, after, strict=True)] == [1, 1, 0]


@pytest.mark.lab(ROCE, IWARP)
def test_the_mtu_bounds_frames_and_sets_the_ports(lab: Lab) -> None:
    first, second = lab.guests
    for mtu, port_mtu in ((1500, 1024), (9000, 4096)):
        first.output(f"ip link set {first.netdev} mtu {mtu}")
        assert pings(first, second.addr, mtu)
        assert pings(second, first.addr, mtu)
        assert not pings(first, second.addr, mtu + 1)
        assert f" {port_mtu} " in first.output("ibv_devinfo | grep active_mtu | tr '\t' ' '")
    assert first.run(f"ip link set {first.netdev} mtu 9001").status != 0


def test_an_interface_that_failed_to_come_up_can_try_again(lab: Lab) -> None:
    guest, other = lab.guests
    guest.output(f"ip link set {guest.netdev} down")
    with lab.fault(guest, "fail-command opcode=start-eth count=1") as refusal:
        assert guest.run(f"ip link set {guest.netdev} up").status != 0
        guest.bring_up()
        guest.wait_until(f"ping -c 1 -W 1 -M do -s {9000 - _IP_AND_ICMP} {other.addr}")
    assert refusal.hits == 1


@pytest.mark.lab(IWARP, ROCE_LATEST)
def test_the_port_follows_the_link_and_says_so(lab: Lab) -> None:
    guest, other = lab.guests
    state = f"cat /sys/class/infiniband/{guest.dev}/ports/1/state"
    watch = Dialogue(guest, f"ibv_asyncwatch -d {guest.dev} | grep --line-buffered -v GID_CHANGE")
    watch.expect(guest.dev)

    guest.output(f"ip link set {guest.netdev} down")
    watch.expect("  event_type IBV_EVENT_PORT_ERR")
    assert guest.output(state) == "1: DOWN\n"
    assert "Link detected: no" in guest.output(f"ethtool {guest.netdev}")

    guest.bring_up()
    watch.expect("  event_type IBV_EVENT_PORT_ACTIVE")
    assert guest.output(state) == "4: ACTIVE\n"
    assert "Link detected: yes" in guest.output(f"ethtool {guest.netdev}")
    check_traffic(guest, other)


def test_port_events_are_the_cards_own_when_rxe_shares_its_interface(lab: Lab) -> None:
    guest = lab.guests[0]
    guest.output(f"modprobe rdma_rxe && rdma link add soft type rxe netdev {guest.netdev}")
    watch = Dialogue(guest, f"ibv_asyncwatch -d {guest.dev} | grep --line-buffered -v GID_CHANGE")
    try:
        watch.expect(guest.dev)
        guest.output(f"ip link set {guest.netdev} down")
        watch.expect("  event_type IBV_EVENT_PORT_ERR")
    finally:
        guest.output("rdma link delete soft && rmmod rdma_rxe")
        guest.bring_up()


def test_ethtool_names_the_driver_and_the_card(lab: Lab) -> None:
    guest = lab.guests[0]
    lines = guest.output(["ethtool", "-i", guest.netdev]).splitlines()
    assert {"driver: qprnic", f"bus-info: {guest.pci}", "firmware-version: 2.0"} <= set(lines)


def test_ethtool_counts_frames_as_the_netdev_does(lab: Lab) -> None:
    first, second = lab.guests
    before = views.ethtool(first)
    first.output(f"ping -c 50 -w 30 -i 0.002 -s {1000 - _IP_AND_ICMP} {second.addr}")
    # With the link down, since the kernel sends frames of its own at any time.
    first.output(f"ip link set {first.netdev} down")
    after = views.ethtool(first)
    names = ("rx_packets", "rx_bytes", "tx_packets", "tx_bytes")
    kernels = first.output(f"cd /sys/class/net/{first.netdev}/statistics; cat {' '.join(names)}")
    first.bring_up()

    assert [after[f"eth_{name}"] for name in names] == list(map(int, kernels.split()))
    moved = views.moved(before, after)
    assert min(moved["eth_rx_packets"], moved["eth_tx_packets"]) >= 50
    assert min(moved["eth_rx_bytes"], moved["eth_tx_bytes"]) >= 50 * (1000 + _ETHERNET)
    assert "eth_tx_dropped" not in moved


def test_iwarp_packets_carry_the_type_of_service_that_each_end_has_set(
    lab: Lab, tmp_path: Path
) -> None:
    guest, pcap = lab.guests[0], tmp_path / "tos.pcap"
    with Control(lab.control).capture(guest.adapter, pcap):
        port = guest.output("connect-with-tos 72 104").strip()
    frames = tshark.decode(pcap, "tcp.srcport", "tcp.dstport", "ip.dsfield.dscp")
    for end, tos in (("tcp.srcport", 72), ("tcp.dstport", 104)):
        assert {4 * int(f["ip.dsfield.dscp"]) for f in frames if f[end] == port} == {tos}
