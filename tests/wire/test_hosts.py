# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Two qprnicd, each in a network namespace that stands for a host."""

import functools
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

import pytest

from harness.control import FLAGS, Control
from harness.model.checks import errors
from harness.model.driver import Driver, join
from harness.model.fixtures import Launcher
from harness.model.waiting import wait_for
from harness.traffic import exercise, resending
from qprnic_lab import build_root

VXLAN_PORT = 4789
# 268 ms, so that a host that stalls one qprnicd does not use up the other's retries.
LONG_TIMEOUT = 16
LOSE_ONE_IN_100 = f"""
table ip lossy {{
    chain arriving {{
        type filter hook input priority 0
        udp dport {VXLAN_PORT} numgen random mod 100 0 counter drop
    }}
}}
"""


@dataclass
class Host:
    network: build_root.Namespace
    driver: Driver
    control: Control


Hosts = tuple[Host, Host]


@dataclass
class Setup:
    protocol: str
    tap: str = "uplink"
    prefix: str = "10.71.0."

    @property
    def leaves_cutting_to_the_host(self) -> bool:
        """RoCE's ICRC covers IPv4's identification, which not every card raises as it cuts."""
        return self.protocol == "iwarp" or ":" in self.prefix or "trains=on" in self.tap


SETUPS = {
    "roce": Setup("roce"),
    "roce-trains": Setup("roce", tap="uplink,trains=on"),
    "roce-ipv6": Setup("roce", prefix="fd71::"),
    "iwarp": Setup("iwarp"),
}


@pytest.fixture(params=SETUPS)
def kind(request: pytest.FixtureRequest) -> Setup:
    return SETUPS[request.param]


@pytest.fixture
def hosts(qprnicd: Launcher, kind: Setup) -> Iterator[Hosts]:
    """Each has its tap on br0, and the interface `cable`, which leads to the other."""

    def host(inside: build_root.Namespace, index: int) -> Host:
        inside.bridge_taps("uplink")
        flags = [*FLAGS, "--tap", kind.tap]
        # Addresses follow an adapter's place, so each host uses another.
        daemon = qprnicd(kind.protocol, kind.protocol, flags=flags, prefix=inside.prefix)
        driver = daemon.driver(index, f"{kind.prefix}{index + 1}", mtu=1500)
        return Host(inside, driver, Control(daemon))

    with build_root.network_namespace() as left, build_root.network_namespace() as right:
        left.ip(f"link add name cable type veth peer name cable netns {right.path}")
        yield host(left, 0), host(right, 1)


def move_data(hosts: Hosts) -> None:
    for near, far in (hosts, reversed(hosts)):
        client, server = near.driver.qp(), far.driver.qp()
        exercise(*join(client, server, **resending(client, LONG_TIMEOUT)), 600_000)


def packets(host: Host, interface: str, way: str) -> int:
    link = json.loads(host.network.run("ip", "-json", "-stats", "link", "show", interface))[0]
    return link["stats64"][way]["packets"]


def bridge_forwards(host: Host) -> bool:
    return host.network.run("bridge", "link", "show").count("state forwarding") == 2


def all_has_crossed(near: Host, far: Host) -> bool:
    sent, came = near.control.stats("uplink"), far.control.stats("uplink")
    return all(sent[f"tx_{unit}"] == came[f"rx_{unit}"] for unit in ("frames", "frame_bytes"))


@pytest.mark.parametrize("offloads", ["on", "off"])
def test_a_bridge_joins_two_hosts(hosts: Hosts, kind: Setup, offloads: str) -> None:
    """With no offloads on the cable, Linux cuts up what came through the tap in one piece."""
    for host in hosts:
        host.network.ip("link set cable master br0 up")
        host.network.run("ethtool", "--offload", "cable", "tx", offloads)
    wait_for(lambda: all(map(bridge_forwards, hosts)), "the bridges")
    move_data(hosts)
    for near, far in (hosts, reversed(hosts)):
        wait_for(functools.partial(all_has_crossed, near, far), "the same counts at both taps")
        frames, writes = near.control.stats("uplink")["tx_frames"], packets(near, "uplink", "rx")
        assert writes < frames / 2 if kind.leaves_cutting_to_the_host else writes == frames
        assert packets(near, "cable", "tx") >= frames or offloads == "on"
    for host in hosts:
        uplink = host.control.stats("uplink")
        assert min(uplink["rx_frame_bytes"], uplink["tx_frame_bytes"]) > 3 * 600_000
        assert uplink["rx_bad_length"] == uplink["tx_refused"] == 0
        assert not {"rx_icrc_encapsulated", "mpa_crc_errors", "rx_drops"} & {*errors(host.driver)}


@pytest.mark.parametrize("kind", ["roce", "roce-trains", "iwarp"], indirect=True)
def test_data_arrives_intact_over_vxlan_that_loses_one_frame_in_100(hosts: Hosts) -> None:
    for host, own, other in zip(hosts, (1, 2), (2, 1), strict=True):
        host.network.ip(
            "link set cable mtu 1550 up",
            f"address add 192.0.2.{own}/24 dev cable",
            f"link add vxlan0 type vxlan id 71 remote 192.0.2.{other} dstport {VXLAN_PORT}",
            "link set vxlan0 mtu 1500 master br0 up",
        )
        # Otherwise the cable carries some forty frames as one packet.
        host.network.run("ethtool", "--offload", "cable", "tx", "off")
        host.network.run("nft", "--file", "-", feed=LOSE_ONE_IN_100)
    move_data(hosts)
    rules = "".join(host.network.run("nft", "list", "ruleset") for host in hosts)
    assert sum(map(int, re.findall(r"counter packets (\d+)", rules))) > 0
    assert sum(errors(host.driver).get("recoverable_errors", 0) for host in hosts) > 0
