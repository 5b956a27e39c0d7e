# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What a guest sees of its link: its rate, its pauses and flaps, and congestion's counters."""

import json
import re

import pytest

from harness.model.waiting import wait_for
from harness.setups import IWARP, IWARP_DEBUG, ROCE, ROCE_LATEST, slow
from qprnic_lab import Counters, Guest, Lab, counters
from qprnic_lab.workloads import run_perftest

# The setting, ethtool's Mbit/s, and the nearest that InfiniBand can say.
_RATES = [
    ("400mbit", 400, "2.5 Gb/sec (1X SDR)"),
    ("10gbit", 10_000, "10 Gb/sec (1X QDR)"),
    ("25gbit", 25_000, "25 Gb/sec (1X EDR)"),
    ("42gbit", 42_000, "40 Gb/sec (4X QDR)"),
    ("400gbit", 400_000, "400 Gb/sec (8X HDR)"),
    ("off", 100_000, "100 Gb/sec (4X EDR)"),
]


def folder(guest: Guest) -> str:
    return f"/sys/class/infiniband/{guest.dev}"


def await_speed(guest: Guest, mbit: int) -> None:
    guest.wait_until(f"ethtool {guest.netdev} | grep -q 'Speed: {mbit}Mb/s'")


def link_counters(guest: Guest) -> Counters:
    standard = (
        f"cd {folder(guest)}/ports/1/counters; grep . link_downed port_xmit_* port_rcv_errors"
    )
    text = guest.output(f"ethtool -S {guest.netdev}; {standard}")
    return Counters(counters.named_numbers(text) | guest.counters())


@pytest.mark.lab(ROCE, IWARP_DEBUG, ROCE_LATEST)
def test_the_port_reports_its_rate(lab: Lab) -> None:
    guest = lab.guests[0]
    for setting, mbit, nearest in _RATES:
        with lab.link(guest, f"rate={setting}"):
            await_speed(guest, mbit)
            assert guest.output(f"cat {folder(guest)}/ports/1/rate") == f"{nearest}\n"
    with lab.link(guest, "rate=10gbit"):
        await_speed(guest, 10_000)
        described = guest.output(f"ibv_devinfo -v -d {guest.dev}")
    assert re.search(r"active_width:\s+1X.*\n.*active_speed:\s+10.0 Gbps", described)
    assert re.search(rf"board_id:\s+QPRNIC_{guest.cards[0].protocol.upper()}", described)
    assert guest.output(f"cd {folder(guest)}; cat hca_type hw_rev") == "QPRNIC4340\n0\n"


@pytest.mark.lab(ROCE, slow(IWARP_DEBUG), ROCE_LATEST)
def test_each_change_of_the_link_has_one_line_in_the_log(lab: Lab) -> None:
    guest, lines, expected = lab.guests[0], [], []
    down, up = "down", "up, 100000 Mb/s, pause rx off tx off"

    def read() -> int:
        log = guest.new_kernel_log()
        lines.extend(re.findall(rf"qprnic {guest.pci} {guest.netdev}: Link (.*)", log))
        return len(lines)

    def expect(*more: str) -> None:
        expected.extend(more)
        wait_for(lambda: read() >= len(expected), "a line about the link")
        assert lines == expected

    guest.wait_until(f"ethtool -a {guest.netdev} | xargs | grep -q 'RX: off TX: off'")
    await_speed(guest, 100_000)
    guest.new_kernel_log()
    with lab.fault(guest, "link-down"):
        expect(down)
    expect(up)
    # The link is back before the driver can look.
    with lab.fault(guest, "link-down 1us"):
        expect(down, up)
    with lab.link(guest, "delay=1ms"), lab.link(guest, "rate=10gbit pfc=on"):
        expect("up, 10000 Mb/s, pause rx off tx on")
    expect(up)
    guest.output(f"ip link set {guest.netdev} down")
    expect(down)
    guest.bring_up()
    expect(up)


@pytest.mark.lab(ROCE, ROCE_LATEST)
def test_ethtool_tells_of_pauses_rings_and_channels(lab: Lab) -> None:
    guest, other = lab.guests
    with lab.link(guest, "pfc=on"):
        guest.wait_until(f"ethtool -a {guest.netdev} | xargs | grep -q 'RX: off TX: on'")
        other.wait_until(f"ethtool -a {other.netdev} | xargs | grep -q 'RX: on TX: off'")
    (rings,) = json.loads(guest.output(f"ethtool --json -g {guest.netdev}"))
    assert [rings[key] for key in ("rx", "rx-max", "tx", "tx-max")] == [1024] * 4
    channels = guest.output(f"ethtool -l {guest.netdev}")
    assert (
        re.findall(r"(Other|Combined):\s+(\d+)", channels)
        == [("Other", "2"), ("Combined", "1")] * 2
    )


@pytest.mark.lab(ROCE, slow(IWARP))
def test_the_standard_counters_count_flaps_damage_and_pauses(lab: Lab) -> None:
    server, client = lab.guests
    before = [link_counters(guest) for guest in lab.guests]
    with lab.fault(client, "link-down 1ms"):
        client.wait_until(f"ping -c 1 -W 1 {server.addr}")
    write = "ib_write_bw -R --CPU-freq --qp-timeout=16 -n 50"
    with (
        lab.link(client, "rate=1gbit"),
        lab.link(server, "rate=100mbit buffer=64kib ecn=on pfc=on"),
    ):
        queue = lab.congestion(server)
        run_perftest(server, client, write, server.addr)
        queue = lab.congestion(server) - queue
    far, near = (
        link_counters(guest) - then for guest, then in zip(lab.guests, before, strict=True)
    )
    assert near["link_downed"] == near["link_down_events_phy"] == 1
    assert near["rx_pause_ctrl_phy"] == far["tx_pause_ctrl_phy"] == queue["pauses_sent"] > 0
    for guest in lab.guests:
        (groups,) = json.loads(guest.output(f"ethtool --json -S {guest.netdev} --groups eth-ctrl"))
        now = link_counters(guest)
        assert groups["eth-ctrl"] == {
            "MACControlFramesTransmitted": now["tx_pause_ctrl_phy"],
            "MACControlFramesReceived": now["rx_pause_ctrl_phy"],
        }
    assert near["port_xmit_wait"] == near["rx_global_pause_duration"] > 0
    assert near["port_xmit_discards"] == near["tx_discards_phy"]
    if server.cards[0].protocol == "iwarp":
        assert far["rx_ecn_marked_tcp_packets"] == queue["ecn_marks"] > 0
        return
    assert far["np_ecn_marked_roce_packets"] == queue["ecn_marks"] > 0
    assert far["np_cnp_sent"] == near["rp_cnp_handled"] + near["rx_cnp_no_qp"] > 0
    with lab.fault(server, "corrupt opcode=write direction=rx count=3"):
        run_perftest(server, client, write, server.addr)
    assert (link_counters(server) - before[0])["port_rcv_errors"] == 3


@pytest.mark.long
@pytest.mark.lab(links=["rate=1gbit", "guest2:rate=400mbit,delay=20ms"])
def test_a_lab_starts_with_its_links_and_a_reset_keeps_them(lab: Lab) -> None:
    first, second = lab.guests
    assert first.output(f"cat /sys/class/net/{first.netdev}/speed") == "1000\n"
    least = re.search(r"mdev = ([\d.]+)", first.output(f"ping -c 2 -i 0.2 {second.addr}"))
    assert float(least[1]) >= 40
    second.output(f"echo 1 >/sys/bus/pci/devices/{second.pci}/reset")
    await_speed(second, 400)
    with lab.link(second, "rate=10gbit delay=off"):
        await_speed(second, 10_000)
    shown = lab.qprnicctl("link", "show", second.adapter)[0]
    assert (shown["rate"], shown["delay"], shown["buffer"]) == ("400mbit", "20ms", "auto")
