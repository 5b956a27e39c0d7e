# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Slot cards against rxe and siw. All run on the CPUs of one guest, so the comparison is fair."""

import shutil

from qprnic_lab import Card, Config, Lab, build_root, say
from qprnic_lab.paths import BUILD

from . import labs, stock
from .results import Measure, Results, Target, better_peer
from .stock import Route

_VERBS = ("write", "read", "send")
# Each size has a name, and the counts that make a rate or a latency take about a second.
_SIZES = {8: ("8 B", 20_000, 1_000), 1 << 16: ("64 KiB", 1_000, 200), 1 << 20: ("1 MiB", 100, 30)}
_DEPTHS = (16, 1)

RATES = {
    (verb, size): Measure(f"slot: ib_{verb}_bw, {name}", "messages/s" if size == 8 else "MiB/s")
    for size, (name, _, _) in _SIZES.items()
    for verb in _VERBS
}
LATENCIES = {
    (verb, size): Measure(f"slot: ib_{verb}_lat, {name}", "µs")
    for size, (name, _, _) in _SIZES.items()
    for verb in _VERBS
}
SLEEPING = Measure("slot: ib_send_lat -e, 8 B", "µs")
NVME = {depth: Measure(f"slot: NVMe-oF, {depth} in flight", "reads/s") for depth in _DEPTHS}

_TARGETS = (
    *(Target(each, "times the better peer", better_peer(), least=2) for each in RATES.values()),
    *(
        Target(each, "times below the better peer", better_peer(), least=2, inverted=True)
        for each in LATENCIES.values()
    ),
    Target(SLEEPING, "times below the better peer", better_peer(), least=1, inverted=True),
    Target(NVME[16], "times the better peer", better_peer(), least=2),
    Target(NVME[1], "times the better peer", better_peer(), least=1),
)


def _add_cards(lab: Lab) -> list[Route]:
    """Both ends of each route use one device, which spares rxe and siw any network."""
    (guest,) = lab.guests
    _, *rows = guest.output("qprnic-lab plug --protocol both", 300).splitlines()
    cards = [
        Card(protocol, 1, index, dev=dev, netdev=netdev)
        for index, (_, protocol, dev, netdev, *_) in enumerate(map(str.split, rows))
    ]
    cards += [Card("roce", 1, 2, "rxe", dev="rxe0"), Card("iwarp", 1, 3, "siw", dev="siw0")]
    # Guests cannot see the cache.
    siw = build_root.siw(lab.kernel)
    assert siw
    copy = shutil.copy(siw, BUILD / "bench")
    guest.output(f"set -e; modprobe -a dummy rdma_rxe libcrc32c; insmod {copy}")
    for card in cards:
        if card.is_peer:
            card.netdev = f"under-{card.driver}"
            guest.output(f"ip link add {card.netdev} mtu 9000 up type dummy")
        guest.output(f"ip address flush {card.netdev} scope global")
        guest.output(f"ip address add {card.addr}/24 dev {card.netdev}")
        if card.is_peer:
            guest.output(f"rdma link add {card.dev} type {card.driver} netdev {card.netdev}")
    guest.cards = cards
    return [Route(guest, guest, card.index) for card in cards]


def _measure_round(results: Results, routes: list[Route]) -> None:
    for (verb, size), measure in RATES.items():
        _, rate_count, latency_count = _SIZES[size]
        for route in routes:
            if size == 8:
                rate = stock.message_rate(route, size, rate_count, verb)
            else:
                rate = stock.bandwidth(route, verb, size, rate_count)
            results.add(measure, route.name, rate)
            median, _ = stock.latency(route, f"ib_{verb}_lat", latency_count, size)
            results.add(LATENCIES[verb, size], route.name, median)
    for route in routes:
        results.add(SLEEPING, route.name, stock.latency(route, "ib_send_lat -e", 1_000)[0])
        for depth, rate in zip(_DEPTHS, stock.nvme_reads(route, *_DEPTHS), strict=True):
            results.add(NVME[depth], route.name, rate)


def measure(results: Results, rounds: int) -> None:
    build_root.install(stock.TOOLS)
    with labs.running(Config(cards=0), results) as lab:
        routes = _add_cards(lab)
        for number in range(1, rounds + 1):
            say(f"round {number} of {rounds}")
            _measure_round(results, routes)
    results.targets += _TARGETS
