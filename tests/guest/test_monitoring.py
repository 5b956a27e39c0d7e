# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Monitoring agents, for which one file that cannot be read loses every device's numbers."""

import re

import pytest

from guest.helpers import views
from guest.helpers.peers import check_traffic
from guest.helpers.recipes import RECIPES
from harness.setups import IWARP, ROCE, ROCE_LATEST, slow
from qprnic_lab import Guest, Lab
from qprnic_lab.counters import WORD_BYTES, Snapshot

_UP = {"state_id": 4, "physical_state_id": 5}
_DOWN = {"state_id": 1, "physical_state_id": 3}
_BYTES_PER_SECOND = 100e9 / 8


def check_every_file_reads(guest: Guest) -> None:
    # The kernel itself refuses a read of these for an unused GID, and without runtime PM.
    command = "grep -r --exclude-dir=gid_attrs --exclude-dir=power ''"
    lines = guest.output(f"cd /sys/class/infiniband/{guest.dev} && {command}").splitlines()
    files = dict(line.split(":", 1) for line in lines)
    counts = {name: text for name, text in files.items() if "counters/" in name}
    assert {"ports/1/counters/port_rcv_data", "ports/1/hw_counters/rx_pkts"} <= counts.keys()
    assert {name: text for name, text in counts.items() if not text.isdigit()} == {}


def scrape(guest: Guest) -> dict[str, float]:
    """The card's series, named without the prefix of their collector."""
    result = guest.run([str(RECIPES / "node-exporter.sh")]).check()
    assert [line for line in result.stderr.splitlines() if "as root user" not in line] == []
    for collector in ("infiniband", "ethtool"):
        assert f'node_scrape_collector_success{{collector="{collector}"}} 1\n' in result.stdout
    series = (
        rf'^node_(?:infiniband|ethtool)_(\w+){{device="(?:{guest.dev}|{guest.netdev})".*}} (.+)'
    )
    return {name: float(value) for name, value in re.findall(series, result.stdout, re.MULTILINE)}


def as_series(snapshot: Snapshot) -> dict[str, int]:
    """The counters under the exporter's names."""
    series = {}
    for ours, infix, verb in (("rx", "rcv", "received"), ("tx", "xmit", "transmitted")):
        series |= {
            f"port_packets_{verb}_total": snapshot.hw[f"{ours}_pkts"],
            f"unicast_packets_{verb}_total": snapshot.hw[f"{ours}_pkts"]
            - snapshot.hw.get(f"{ours}_multicast_pkts", 0),
            f"port_data_{verb}_bytes_total": snapshot.pma[f"port_{infix}_data"] * WORD_BYTES,
            f"eth_{verb}_packets": snapshot.eth[f"eth_{ours}_packets"],
            f"eth_{verb}_bytes": snapshot.eth[f"eth_{ours}_bytes"],
        }
    return series | {name: n for name, n in snapshot.eth.items() if name.startswith("cm_")}


@pytest.mark.lab(ROCE, IWARP, ROCE_LATEST)
def test_every_sysfs_file_reads_with_the_link_up_and_down(lab: Lab) -> None:
    guest = lab.guests[0]
    check_every_file_reads(guest)
    guest.output(f"ip link set {guest.netdev} down")
    check_every_file_reads(guest)
    guest.bring_up()


@pytest.mark.lab(slow(ROCE), slow(IWARP), ROCE_LATEST)
def test_node_exporter_gives_the_counters_with_the_link_up_and_down(lab: Lab) -> None:
    guest, other = lab.guests
    check_traffic(guest, other)
    earliest = as_series(*views.snapshots(guest))
    up = scrape(guest)

    guest.output(f"ip link set {guest.netdev} down")
    down = scrape(guest)
    final = as_series(*views.snapshots(guest))
    guest.bring_up()

    assert earliest["port_data_received_bytes_total"] > 0
    assert (_UP | {"rate_bytes_per_second": _BYTES_PER_SECOND}).items() <= up.items()
    # While the link is up, the kernel may send frames of its own at any time.
    assert [name for name in final if not earliest[name] <= up[name] <= final[name]] == []
    assert {name: down[name] for name in _DOWN | final} == _DOWN | final
