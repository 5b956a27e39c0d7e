# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Rates, delays and congestion on the simulated clock, where every run gives the same numbers."""

import functools
import json
from dataclasses import dataclass

import pytest

from harness.programs import output
from qprnic_dev import builds

# Around a middle packet: Ethernet with its framing, IPv4, UDP, the BTH and the ICRC.
ROCE_OVERHEAD = 82
MBIT = {"10mbit": 10, "400mbit": 400, "10gbit": 10_000, "25gbit": 25_000}
# Each of the simulated turns takes 25 us, and a request and its ACK each wait for a few.
TURNS_NS = 150_000

programs = functools.cache(builds.fuzzers)


@dataclass
class Run:
    samples: list[list[int]]
    shortest_ns: int
    longest_ns: int
    receiver: dict[str, int]
    senders: list[dict[str, int]]

    def shares(self, rate: str, mtu: int = 4096) -> list[float]:
        """Of the link, for each sender, leaving out the first fifth of the time."""
        (start, _, *before), (end, _, *after) = self.samples[19], self.samples[-1]
        most = MBIT[rate] * (end - start) / 8 * mtu / (mtu + ROCE_OVERHEAD)
        return [(last - first) / most for first, last in zip(before, after, strict=True)]

    def sent(self, counter: str) -> int:
        return sum(sender[counter] for sender in self.senders)


def run(sender: str, receiver: str, **parameters: int) -> Run:
    words = [f"{name}={value}" for name, value in parameters.items()]
    return Run(**json.loads(output(programs() / "link_model", sender, receiver, *words)))


def milliseconds_for(rate: str, mbits: int = 400) -> int:
    return 1000 * mbits // MBIT[rate]


def assert_lossless(done: Run) -> None:
    assert done.sent("tx_pkts") == done.receiver["rx_pkts"]
    assert done.sent("rx_bytes") == done.receiver["tx_bytes"]
    assert done.sent("recoverable_errors") == done.receiver["queue_drops"] == 0


@pytest.mark.parametrize("rate", MBIT)
@pytest.mark.parametrize("ends", ["sender", "receiver", "both"])
@pytest.mark.parametrize("reads", [0, 1])
def test_one_sender_fills_a_link_whichever_end_has_the_rate(
    rate: str, ends: str, reads: int
) -> None:
    near, far = ("" if ends == other else f"rate={rate}" for other in ("receiver", "sender"))
    done = run(near, far, ms=milliseconds_for(rate), reads=reads, size=256 << 10 - 2 * reads)
    assert done.shares(rate) == [pytest.approx(1, abs=0.01)]
    assert_lossless(done)


@pytest.mark.parametrize("rate", ["10gbit", "25gbit"])
def test_an_iwarp_hand_over_keeps_to_the_rate(rate: str) -> None:
    done = run("", f"rate={rate}", ms=milliseconds_for(rate), iwarp=1)
    assert done.shares(rate, mtu=8928) == [pytest.approx(1, abs=0.01)]
    assert_lossless(done)


@pytest.mark.parametrize(("mtu", "reads"), [(4096, 0), (1024, 0), (4096, 1)])
def test_one_qp_fills_a_long_fast_link(mtu: int, reads: int) -> None:
    done = run("", "rate=10gbit delay=1ms", ms=50, mtu=mtu, reads=reads, size=128 << 10)
    assert done.shares("10gbit", mtu) == [pytest.approx(1, abs=0.01)]
    assert_lossless(done)


def test_a_late_data_thread_costs_no_rate_and_makes_no_congestion() -> None:
    done = run("", "rate=400mbit ecn=on", ms=2000, stall=20)
    assert done.shares("400mbit") == [pytest.approx(1, abs=0.02)]
    assert done.receiver["ecn_marks"] == 0
    assert_lossless(done)


@pytest.mark.parametrize("us", [100, 2000, 100_000])
@pytest.mark.parametrize("links", [1, 2])
def test_a_round_trip_takes_each_links_delay_twice(us: int, links: int) -> None:
    setting = f"delay={us}us"
    done = run(setting * (links - 1), setting, ms=us // 10, depth=1, size=8, timeout=17)
    least = 2 * links * us * 1000
    assert least <= done.shortest_ns <= done.longest_ns <= least + TURNS_NS
    assert_lossless(done)


def test_jitter_varies_the_delay_and_keeps_the_order() -> None:
    done = run("", "delay=10ms jitter=1ms", ms=4000, depth=1, size=8)
    assert 18e6 <= done.shortest_ns < 18.5e6
    assert 21.5e6 < done.longest_ns <= 22e6 + TURNS_NS
    assert_lossless(run("", "rate=400mbit delay=1ms jitter=1ms", ms=200))


INCAST = pytest.mark.parametrize("rate", ["400mbit", "10gbit"])


def incast(rate: str, mechanisms: str, **parameters: int) -> Run:
    settings = f"rate={rate} buffer=1mib {mechanisms}"
    return run("", settings, senders=3, ms=milliseconds_for(rate, 800), **parameters)


@INCAST
def test_three_senders_lose_packets_and_recover(rate: str) -> None:
    done = incast(rate, "")
    assert done.sent("tx_pkts") - done.receiver["rx_pkts"] == done.receiver["queue_drops"] > 0
    assert done.receiver["queue_peak"] <= done.receiver["buffer"]
    assert done.sent("recoverable_errors") > 0
    assert done.sent("tx_write_requests") == done.receiver["rx_write_requests"]


@INCAST
def test_pauses_lose_nothing(rate: str) -> None:
    done = incast(rate, "pfc=on")
    assert_lossless(done)
    assert done.sent("rx_pause_ctrl_phy") == done.receiver["tx_pause_ctrl_phy"] > 0
    assert all(sender["rx_global_pause_duration"] for sender in done.senders)
    assert done.receiver["queue_peak"] <= done.receiver["buffer"]
    assert done.shares(rate) == [pytest.approx(1 / 3, rel=0.05)] * 3


@INCAST
@pytest.mark.parametrize(
    ("mechanisms", "stall"), [("ecn=on", 0), ("ecn=on pfc=on", 0), ("ecn=on delay=100us", 2)]
)
def test_marks_share_the_link_and_keep_the_queue_short(
    rate: str, mechanisms: str, stall: int
) -> None:
    done = incast(rate, mechanisms, stall=stall)
    assert_lossless(done)
    assert done.receiver["ecn_marks"] == done.receiver["np_ecn_marked_roce_packets"] > 0
    assert done.receiver["np_cnp_sent"] == done.sent("rp_cnp_handled") > 0
    assert done.sent("rp_cnp_ignored") == done.sent("rx_pause_ctrl_phy") == 0
    assert done.shares(rate) == [pytest.approx(1 / 3, rel=0.2)] * 3
    assert sum(done.shares(rate)) > 0.85
    # Until the first CNP has come, three senders fill a queue for a whole round trip.
    settled = max(queue for _, queue, *_ in done.samples[19:])
    assert (settled if stall else done.receiver["queue_peak"]) < done.receiver["buffer"] / 2
