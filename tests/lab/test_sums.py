# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The check that counters add up must notice when any one view is off."""

import dataclasses

import pytest

from qprnic_lab import counters

AGREEING = counters.Snapshot(
    interrupts="",
    ethtool=(
        "NIC statistics:\n     cm_listens_created: 3\n     cm_listens_destroyed: 2\n"
        "eth_rx_packets: 7\nrx0_packets: 7\nrdma_rx_packets: 12\ntotal_rx_packets: 19\n"
        "eth_rx_bytes: 700\nrx0_bytes: 700\nrdma_rx_bytes: 1002\ntotal_rx_bytes: 1702\n"
        "eth_tx_packets: 6\ntx0_packets: 6\nrdma_tx_packets: 5\ntotal_tx_packets: 11\n"
        "eth_tx_bytes: 600\ntx0_bytes: 600\nrdma_tx_bytes: 400\ntotal_tx_bytes: 1000\n"
    ),
    ethtool_groups=(
        "eth-mac-FramesTransmittedOK: 11\neth-mac-FramesReceivedOK: 19\n"
        "eth-mac-OctetsTransmittedOK: 1000\neth-mac-OctetsReceivedOK: 1702\n"
        "rx_packets: 7\ntx_packets: 6\n"
    ),
    rdma_statistic="link dev0/1 rx_pkts 12 rx_bytes 1002 tx_pkts 5 tx_bytes 400 \n",
    opcode_stats="00 10/900\n03 2/102\n",
    tx_opcode_stats="01 5/400\n",
    ctx_stats="Ctx:npkts\n  1:4\n  2:8\n",
    port_counters=(
        "port_rcv_packets:12\nport_rcv_data:250\nport_xmit_packets:5\nport_xmit_data:100\n"
    ),
    cm_ids="link dev0/1 cm-idn 0 state LISTEN ps TCP\nlink dev0/1 cm-idn 1 state CONNECT ps TCP\n",
)


def wrong(totals: list[counters.Sum]) -> list[str]:
    return [total.quantity for total in totals if not total.holds]


def test_views_that_agree_pass() -> None:
    assert wrong(counters.sums(AGREEING)) == []


@pytest.mark.parametrize(
    ("view", "right", "off", "quantity"),
    [
        ("opcode_stats", "03 2/", "03 3/", "packets received"),
        ("opcode_stats", "/900", "/901", "bytes received"),
        ("tx_opcode_stats", "/400", "/404", "bytes sent"),
        ("ctx_stats", "2:8", "2:9", "packets received"),
        ("ethtool", "rx0_packets: 7", "rx0_packets: 8", "all packets received"),
        ("ethtool", "rdma_tx_bytes: 400", "rdma_tx_bytes: 401", "all bytes sent"),
        ("ethtool", "total_tx_packets: 11", "total_tx_packets: 6", "all packets sent"),
        ("ethtool_groups", "OK: 1702", "OK: 700", "all bytes received"),
        ("port_counters", "packets:12", "packets:13", "packets received"),
        ("port_counters", "data:100", "data:400", "words sent"),
        ("ethtool", "destroyed: 2", "destroyed: 3", "live listeners"),
    ],
)
def test_one_view_that_is_off_is_named(view: str, right: str, off: str, quantity: str) -> None:
    snapshot = dataclasses.replace(AGREEING, **{view: getattr(AGREEING, view).replace(right, off)})
    assert wrong(counters.sums(snapshot)) == [quantity]


def test_a_port_counter_is_part_of_two_sums() -> None:
    off = AGREEING.rdma_statistic.replace("tx_pkts 5", "tx_pkts 6")
    snapshot = dataclasses.replace(AGREEING, rdma_statistic=off)
    assert wrong(counters.sums(snapshot)) == ["packets sent", "all packets sent"]


def test_the_groups_are_left_out_if_a_frame_has_passed_between_the_readings() -> None:
    later = AGREEING.ethtool_groups.replace("OK: 19", "OK: 20").replace("packets: 7", "packets: 8")
    snapshot = dataclasses.replace(AGREEING, ethtool_groups=later)
    assert (snapshot.groups, wrong(counters.sums(snapshot))) == ({}, [])


def test_two_ends_are_compared() -> None:
    receiver = dataclasses.replace(AGREEING, rdma_statistic="link dev0/1 rx_pkts 5 rx_bytes 399\n")
    assert wrong(counters.sums_between(AGREEING, receiver)) == ["bytes on the wire"]
