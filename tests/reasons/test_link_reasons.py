# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Packets that a link drops or holds for too long."""

from harness.model.interface import hw
from harness.model.waiting import wait_for
from harness.reasons import Scene


def test_a_full_buffer_is_named_with_its_size_and_rate(scene: Scene) -> None:
    scene.control.link(1, "rate=10gbit")
    scene.control.link(2, "rate=10mbit buffer=32kib")
    (client, _), length = scene.joined(), 200_000
    client.post(hw.WQE_WRITE, [scene.first.mr(length).sge()], rdma=scene.second.mr(length).at())
    assert (
        scene.said("buffer-full", "lost a packet", "whose buffer is 32kib at 10mbit")["port"] == 2
    )


def test_a_timeout_that_is_shorter_than_the_round_trip(roce_scene: Scene) -> None:
    roce_scene.control.link(2, "delay=5s")
    client, _ = roce_scene.joined(timeout=12, retries=1)
    client.post(hw.WQE_WRITE)
    roce_scene.fails(client, "slow-link", "takes 10s", "its timeout is 16.777ms")


def test_what_was_on_a_link_that_went_down_is_blamed_on_that(roce_scene: Scene) -> None:
    roce_scene.control.link(2, "delay=10s")
    client, _ = roce_scene.joined(retries=0)
    client.post(hw.WQE_WRITE)
    wait_for(lambda: roce_scene.control.stats(2)["congestion"]["queue_peak_bytes"], "the packet")
    roce_scene.control.fault(2, "link-down 1ms")
    # The timeout starts only now, so that it cannot come before the fault.
    client.modify(timeout=12)
    client.post(hw.WQE_WRITE)
    roce_scene.fails(client, "injected", "link-down")
