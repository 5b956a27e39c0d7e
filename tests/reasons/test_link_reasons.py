# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Packets that a link drops or holds for too long."""

from harness.model.interface import hw
from harness.model.waiting import wait_for
from harness.reasons import Peers


def test_a_full_buffer_is_named_with_its_size_and_rate(peers: Peers) -> None:
    peers.control.link(1, "rate=10gbit")
    peers.control.link(2, "rate=10mbit buffer=32kib")
    (client, _), length = peers.joined(), 200_000
    client.post(hw.WQE_WRITE, [peers.first.mr(length).sge()], rdma=peers.second.mr(length).at())
    assert (
        peers.said("buffer-full", "lost a packet", "whose buffer is 32kib at 10mbit")["port"] == 2
    )


def test_a_timeout_that_is_shorter_than_the_round_trip(roce_peers: Peers) -> None:
    roce_peers.control.link(2, "delay=5s")
    client, _ = roce_peers.joined(timeout=12, retries=1)
    client.post(hw.WQE_WRITE)
    roce_peers.fails(client, "slow-link", "takes 10s", "its timeout is 16.777ms")


def test_what_was_on_a_link_that_went_down_has_that_reason(roce_peers: Peers) -> None:
    roce_peers.control.link(2, "delay=10s")
    client, _ = roce_peers.joined(retries=0)
    client.post(hw.WQE_WRITE)
    wait_for(lambda: roce_peers.control.stats(2)["congestion"]["queue_peak_bytes"], "the packet")
    roce_peers.control.fault(2, "link-down 1ms")
    # The timeout starts only now, so that it cannot come before the fault.
    client.modify(timeout=12)
    client.post(hw.WQE_WRITE)
    roce_peers.fails(client, "injected", "link-down")
