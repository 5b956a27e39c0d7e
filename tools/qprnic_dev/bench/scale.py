# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Many objects, many guests and many interrupts."""

import re
import time
from dataclasses import dataclass
from pathlib import Path

from qprnic_lab import Card, Config, Host, Lab, LabError, counters, say

from . import labs, programs
from .programs import SteppedProgram
from .results import DAEMON, NAMES, Measure, Results, Target, one, own
from .stock import Route

_GIB = 1 << 30
_OBJECTS = 2_000
_CONNECTIONS = 30_000
_MANY_GUESTS = 8
_IDLE_SECONDS = 3
# No more than the smallest host has cores, or the CPUs would take turns.
_CPUS_FOR_NQS = 2

_UNCONNECTED = ("QPs", "CQs", "MRs")
_KINDS = dict.fromkeys(_UNCONNECTED, _OBJECTS) | {"connections": _CONNECTIONS}
_GROWTH = {k: Measure(f"making {n:,} {k}, against {n // 10:,}", "times") for k, n in _KINDS.items()}
_MADE = {kind: Measure(f"making {kind}", "a second") for kind in _KINDS}
_ONE_QP = Measure("one busy QP, 64 KiB", "MiB/s")
_CROWD = Measure("1,000 busy QPs, 64 KiB", "MiB/s")
_LEAST = Measure("the slowest of them", "equal shares")
_BESIDE = Measure("an 8-byte read beside a 1 GiB write, 99th percentile", "µs")
_AMONG_IDLE = Measure(
    f"read latency among {_CONNECTIONS:,} idle connections, against none", "times"
)
_MEMORY = Measure(f"memory of qprnicd with their {2 * _CONNECTIONS:,} QPs", "MiB")
_TENTH_MEMORY = Measure("the same with a tenth of them", "MiB")
_QP_MEMORY = Measure("of that, for each QP", "KiB")
_IDLE_CPU = Measure(f"idle qprnicd with {_MANY_GUESTS} guests", "% of a core")
_ALL_TO_ALL = Measure(f"{_MANY_GUESTS} guests that all write to all, 64 KiB", "MiB/s")
_LEAST_PAIR = Measure("the slowest pair of them", "equal shares")
_EVENTS = Measure(f"completion events of 8 threads, {_CPUS_FOR_NQS} NQs", "events/s")
_EVENTS_ONE_NQ = Measure("completion events of 8 threads, max_nqs=1", "events/s")
_NQ_SHARE = Measure(f"interrupts of each of the {_CPUS_FOR_NQS} NQs", "% of all")

_BUSY_TARGETS = (
    Target(_CROWD, "share of one QP", own(_ONE_QP), least=0.8),
    Target(_LEAST, "itself", one, least=0.5),
    Target(_BESIDE, "itself", one, most=1000),
    *(Target(_GROWTH[kind], "itself", one, most=12) for kind in _UNCONNECTED),
)
_IDLE_TARGETS = (
    Target(_GROWTH["connections"], "itself", one, most=12),
    Target(_AMONG_IDLE, "itself", one, most=1.1),
    Target(_MEMORY, "itself", one, most=round(32 + 2 * 2 * _CONNECTIONS / 1024)),
)


@dataclass(frozen=True)
class _TwoDaemons(Config):
    """Each guest has one card on each of two qprnicd."""

    def cards_of(self, guest_number: int) -> list[Card]:
        assert self.protocol
        hosts = enumerate((Host(), Host("bare")))
        return [Card(self.protocol, guest_number, index, host=host) for index, host in hosts]


def _process_file(lab: Lab, name: str) -> str:
    assert lab.qprnicd
    return Path(f"/proc/{lab.qprnicd.pid}/{name}").read_text()


def _own_kib(lab: Lab) -> int:
    """qprnicd's resident memory, without the guests' RAM, which counts as shared."""
    return sum(map(int, re.findall(r"Rss(?:Anon|File):\s*(\d+)", _process_file(lab, "status"))))


def _make_the_rest(
    results: Results, name: str, kind: str, maker: SteppedProgram, tenth: float
) -> None:
    maker.go_on()
    seconds = tenth + maker.figures()["seconds"]
    results.add(_GROWTH[kind], name, seconds / tenth)
    results.add(_MADE[kind], name, _KINDS[kind] / seconds)


def _busy_qps(route: Route, results: Results, rounds: int) -> None:
    name = NAMES[route.card.protocol]
    with programs.served(route, _GIB):
        for figures in programs.traffic(route, "beside", rounds):
            results.add(_BESIDE, name, figures["p99"])
        for figures in programs.traffic(route, "crowd", rounds):
            for measure, key in ((_ONE_QP, "one"), (_CROWD, "many"), (_LEAST, "least")):
                results.add(measure, name, figures[key])
    for kind in _UNCONNECTED * rounds:
        maker = programs.create(route, kind, _KINDS[kind])
        _make_the_rest(results, name, kind, maker, maker.figures()["seconds"])
        maker.end()


def _idle_qps(lab: Lab, results: Results, rounds: int) -> None:
    """Leaves the connections open, since ending the guests is far quicker than closing them."""
    crowded, bare = (Route(lab.guests[0], lab.guests[1], index) for index in range(2))
    name = NAMES[crowded.card.protocol]
    programs.serve(crowded, 4096)
    programs.serve(bare, 4096)
    before = _own_kib(lab)
    # Each connection takes a port, and by default there are 28,232.
    crowded.client.output("sysctl net.ipv4.ip_local_port_range='10000 65000'")
    maker = programs.create(crowded, "connections", _CONNECTIONS)
    tenth = maker.figures()["seconds"]
    results.add(_TENTH_MEMORY, name, _own_kib(lab) / 1024)
    _make_the_rest(results, name, "connections", maker, tenth)
    results.add(_MEMORY, name, _own_kib(lab) / 1024)
    results.add(_QP_MEMORY, name, (_own_kib(lab) - before) / (2 * _CONNECTIONS))
    for _ in range(rounds):
        results.add(_AMONG_IDLE, name, programs.rate_ratio("read", bare, crowded))


def busy_qps(results: Results, rounds: int) -> None:
    with labs.running(Config(guests=2, protocol="both", memory=3072), results) as lab:
        for index, name in enumerate(NAMES.values()):
            say(f"{name}: busy QPs, and making objects")
            _busy_qps(Route(lab.guests[0], lab.guests[1], index), results, rounds)
    results.targets += _BUSY_TARGETS


def idle_connections(results: Results, rounds: int) -> None:
    # A new qprnicd for each protocol, since reused memory would hide what the second needs.
    for protocol, name in NAMES.items():
        with labs.running(_TwoDaemons(guests=2, protocol=protocol), results) as lab:
            say(f"{name}: {_CONNECTIONS:,} connections")
            _idle_qps(lab, results, rounds)
    results.targets += _IDLE_TARGETS


def _write_all_to_all(lab: Lab, results: Results, rounds: int, name: str) -> None:
    for guest in lab.guests:
        programs.serve(Route(guest, guest, 0), 64 << 10)
    writers = [
        programs.write_to_all(guest, (other for other in lab.guests if other != guest), rounds)
        for guest in lab.guests
    ]
    for writer in writers:
        writer.figures()
    for _ in range(rounds):
        for writer in writers:
            writer.go_on()
        tallies = [writer.figures() for writer in writers]
        total = sum(tally["rate"] for tally in tallies)
        results.add(_ALL_TO_ALL, name, total)
        slowest = min(tally["rate"] * tally["least"] for tally in tallies)
        results.add(_LEAST_PAIR, name, slowest * len(tallies) / total)


def all_to_all(results: Results, rounds: int) -> None:
    for protocol, name in NAMES.items():
        with labs.running(Config(guests=_MANY_GUESTS, cpus=1, protocol=protocol), results) as lab:
            _write_all_to_all(lab, results, rounds, name)


def idle_guests(results: Results, rounds: int) -> None:
    with labs.running(Config(guests=_MANY_GUESTS, cpus=1), results) as lab:
        for _ in range(rounds):
            before = int(_process_file(lab, "schedstat").split()[0])
            time.sleep(_IDLE_SECONDS)
            nanoseconds = int(_process_file(lab, "schedstat").split()[0]) - before
            results.add(_IDLE_CPU, DAEMON, nanoseconds / 1e9 / _IDLE_SECONDS * 100)
    results.targets.append(Target(_IDLE_CPU, "itself", one, most=1))


def interrupts(results: Results, rounds: int) -> None:
    with labs.running(Config(guests=2, cpus=_CPUS_FOR_NQS), results) as lab:
        route = Route(lab.guests[0], lab.guests[1], 0)
        with programs.served(route, 4096):
            for measure, parameters in [(_EVENTS_ONE_NQ, ["max_nqs=1"]), (_EVENTS, [])] * rounds:
                route.client.output("rmmod qprnic")
                route.client.bring_up(*parameters)
                # The first of the two rounds only warms up.
                results.add(
                    measure, NAMES["roce"], programs.traffic(route, "events", 2)[-1]["rate"]
                )
                if not parameters:
                    _add_nq_shares(results, counters.read(route.client).eth)
    results.targets.append(Target(_EVENTS, "times one NQ", own(_EVENTS_ONE_NQ), least=1.5))


def _add_nq_shares(results: Results, statistics: dict[str, int]) -> None:
    counts = [statistics[f"nq{number}_interrupts"] for number in range(1, _CPUS_FOR_NQS + 1)]
    if not sum(counts):
        raise LabError("no NQ has had an interrupt")
    for number, count in enumerate(counts, 1):
        results.add(_NQ_SHARE, f"NQ {number}", 100 * count / sum(counts))
