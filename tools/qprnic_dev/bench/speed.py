# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Stock tools on every kind of card of one pair of guests, in turns with the host's memcpy."""

from dataclasses import dataclass

from qprnic_lab import Card, Config, Host, Lab, LabError, build_root, say

from .. import builds
from . import labs, programs, stock
from .results import (
    MEMCPY,
    NAMES,
    ROCE,
    VIRTIO,
    Measure,
    Results,
    Target,
    better_peer,
    memcpy,
    one,
    own,
    virtio,
)
from .stock import Route

_KIB, _MIB = 1 << 10, 1 << 20

WRITE, READ, SEND = (Measure(f"ib_{verb}_bw, 1 MiB", "MiB/s") for verb in ("write", "read", "send"))
WRITE_64K = Measure("ib_write_bw, 64 KiB", "MiB/s")
WRITE_64M = Measure("ib_write_bw, 64 MiB", "MiB/s")
ON_DEMAND = Measure("ib_write_bw --odp, 1 MiB", "MiB/s")
OVER_TAPS = Measure("ib_write_bw, 1 MiB, two qprnicd over taps", "MiB/s")
TCP = Measure("iperf3 through the netdev", "Mbit/s")
RATE = Measure("ib_write_bw, 8 B", "messages/s")
COUNTED_RATE = Measure("8-byte writes, against a qprnicd that counts nothing", "times")
IWARP_RATE = Measure("8-byte writes to a server that sleeps, against RoCE", "times")
READ_LATENCY = Measure("ib_read_lat, median", "µs")
READ_TAIL = Measure("ib_read_lat, 99th percentile", "µs")
SEND_LATENCY = Measure("ib_send_lat, median", "µs")
EVENT_LATENCY = Measure("ib_send_lat -e, median", "µs")
NVME = Measure("NVMe-oF, 4 KiB random reads", "reads/s")

_TARGETS = (
    *(Target(measure, "share of memcpy", memcpy, least=0.85) for measure in (WRITE, READ, SEND)),
    Target(WRITE_64K, "share of memcpy", memcpy, least=0.6),
    Target(WRITE_64M, "share of memcpy", memcpy, least=1),
    Target(ON_DEMAND, "share of a pinned MR's", own(WRITE), least=0.9),
    Target(OVER_TAPS, "share of memcpy", memcpy, least=0.06),
    Target(TCP, "share of virtio-net", virtio, least=1),
    Target(RATE, "times the better peer", better_peer(), least=150),
    Target(COUNTED_RATE, "itself", one, least=0.97),
    Target(IWARP_RATE, "itself", one, least=0.9),
    Target(READ_LATENCY, "times below the better peer", better_peer(), least=250, inverted=True),
    Target(READ_TAIL, "times the median", own(READ_LATENCY), most=5),
    Target(SEND_LATENCY, "times below the better peer", better_peer(), least=3, inverted=True),
    Target(EVENT_LATENCY, "times below the better peer", better_peer(), least=1, inverted=True),
    Target(NVME, "times the better peer", better_peer(), least=5),
)


@dataclass(frozen=True)
class _EveryCard(Config):
    def cards_of(self, guest_number: int) -> list[Card]:
        apart = Host(str(guest_number), has_uplink=True)
        uncounted = Host("uncounted", program=builds.uncounted_adapter())
        kinds = [
            *((protocol, "qprnic", host) for host in (Host(), apart) for protocol in NAMES),
            ("roce", "qprnic", uncounted),
            ("roce", "rxe", Host()),
            ("iwarp", "siw", Host()),
        ]
        return [
            Card(protocol, guest_number, index, driver, host)
            for index, (protocol, driver, host) in enumerate(kinds)
        ]


class _Round:
    """Each figure once. The counts make a run last about a second on an emulated guest."""

    def __init__(self, lab: Lab, results: Results) -> None:
        server, client = lab.guests
        routes = [Route(server, client, card.index) for card in server.cards]
        self.direct, self.apart, self.peers = routes[:2], routes[2:4], routes[5:]
        self.uncounted = routes[4]
        self.add = results.add

    def _counts(self, ours: int, theirs: int) -> list[tuple[Route, int]]:
        return [(route, ours) for route in self.direct] + [(route, theirs) for route in self.peers]

    def bandwidths(self) -> None:
        for measure, verb, size in (
            (WRITE, "write", _MIB),
            (READ, "read", _MIB),
            (SEND, "send", _MIB),
            (WRITE_64K, "write", 64 * _KIB),
        ):
            self.add(measure, MEMCPY, programs.memcpy_rate(size))
            for route, mebibytes in self._counts(10_000, 8):
                count = mebibytes * _MIB // size
                self.add(measure, route.name, stock.bandwidth(route, verb, size, count))
            if measure is WRITE:
                paged = stock.bandwidth(self.direct[0], verb, size, 10_000, "--odp")
                self.add(ON_DEMAND, ROCE, paged)
        self.add(WRITE_64M, MEMCPY, programs.memcpy_rate(64 * _MIB))
        for route in self.direct:
            self.add(WRITE_64M, route.name, stock.long_bandwidth(route, 64 * _MIB, 100))
        self.add(OVER_TAPS, MEMCPY, programs.memcpy_rate(_MIB))
        for route in self.apart:
            self.add(OVER_TAPS, route.name, stock.bandwidth(route, "write", _MIB, 2_000))

    def tcp(self) -> None:
        for route in self.direct:
            self.add(TCP, route.name, stock.tcp_rate(route))
        self.add(TCP, VIRTIO, stock.tcp_rate(self.peers[0]))

    def rates(self) -> None:
        roce, iwarp = self.direct
        with programs.served(roce, 8):
            for measure, first, second, other in (
                (COUNTED_RATE, roce, self.uncounted, self.uncounted),
                (IWARP_RATE, iwarp, roce, iwarp),
            ):
                with programs.served(other, 8):
                    self.add(measure, first.name, programs.rate_ratio("write", first, second))
        for route, count in self._counts(1_000_000, 3_000):
            self.add(RATE, route.name, stock.message_rate(route, 8, count))

    def latencies(self) -> None:
        for route, count in self._counts(100_000, 500):
            median, tail = stock.latency(route, "ib_read_lat", count)
            self.add(READ_LATENCY, route.name, median)
            self.add(READ_TAIL, route.name, tail)
        for route, count in self._counts(5_000, 500):
            self.add(SEND_LATENCY, route.name, stock.latency(route, "ib_send_lat", count)[0])
        for route, count in self._counts(1_000, 500):
            self.add(EVENT_LATENCY, route.name, stock.latency(route, "ib_send_lat -e", count)[0])

    def storage(self) -> None:
        for route in [*self.direct, *self.peers]:
            self.add(NVME, route.name, stock.nvme_reads(route, 16)[0])


def measure(results: Results, rounds: int) -> None:
    build_root.install(stock.TOOLS)
    with labs.running(_EveryCard(guests=2), results) as lab:
        each = _Round(lab, results)
        for number in range(1, rounds + 1):
            for step in (each.bandwidths, each.tcp, each.rates, each.latencies, each.storage):
                say(f"round {number} of {rounds}: {step.__name__}")
                step()
        for route in [*each.direct, *each.apart]:
            if broken := route.broken_sums():
                raise LabError(f"the counters of {route.card.dev} do not add up: {broken[0]}")
    results.targets += _TARGETS
