# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Many objects, many guests and many interrupts."""

import re
import time
from pathlib import Path

from .. import counters
from ..config import Config
from ..lab import Lab
from ..report import LabError, say
from ..vm.channel import Process
from . import programs, stock
from .results import DAEMON, NAMES, Measure, Results, Target, one, own
from .stock import Route

_GIB = 1 << 30
_OBJECTS = 2_000
_CONNECTIONS = 10_000
_IDLE_GUESTS = 8
_IDLE_SECONDS = 3
_CPUS_FOR_NQS = 4

_KINDS = {"QPs": _OBJECTS, "CQs": _OBJECTS, "MRs": _OBJECTS, "connections": _CONNECTIONS}
_GROWTH = {k: Measure(f"making {n:,} {k}, against {n // 10:,}", "times") for k, n in _KINDS.items()}
_ONE_QP = Measure("one busy QP, 64 KiB", "MiB/s")
_CROWD = Measure("1,000 busy QPs, 64 KiB", "MiB/s")
_LEAST = Measure("the slowest of them", "equal shares")
_BESIDE = Measure("an 8-byte read beside a 1 GiB write, 99th percentile", "µs")
_ALONE = Measure("ib_read_lat with no other QP", "µs")
_AMONG_IDLE = Measure(f"ib_read_lat among {_CONNECTIONS:,} idle connections", "µs")
_MEMORY = Measure(f"memory of qprnicd with their {2 * _CONNECTIONS:,} QPs", "MiB")
_QP_MEMORY = Measure("of that, for each QP", "KiB")
_IDLE_CPU = Measure(f"idle qprnicd with {_IDLE_GUESTS} guests", "% of a core")
_EVENTS = Measure(f"completion events of 8 threads, {_CPUS_FOR_NQS} NQs", "events/s")
_EVENTS_ONE_NQ = Measure("completion events of 8 threads, max_nqs=1", "events/s")
_NQ_SHARE = Measure(f"interrupts of each of the {_CPUS_FOR_NQS} NQs", "% of all")

_QP_TARGETS = (
    Target(_CROWD, "share of one QP", own(_ONE_QP), least=0.8),
    Target(_LEAST, "itself", one, least=0.5),
    Target(_BESIDE, "itself", one, most=1000),
    Target(_AMONG_IDLE, "times that with none", own(_ALONE), most=1.1),
    *(Target(measure, "itself", one, most=12) for measure in _GROWTH.values()),
    Target(_MEMORY, "itself", one, most=round(32 + 2 * 2 * _CONNECTIONS / 1024)),
)


def _process_file(lab: Lab, name: str) -> str:
    assert lab.qprnicd
    return Path(f"/proc/{lab.qprnicd.pid}/{name}").read_text()


def _own_kib(lab: Lab) -> int:
    """Guest RAM counts as shared memory, which this leaves out."""
    return sum(map(int, re.findall(r"Rss(?:Anon|File):\s*(\d+)", _process_file(lab, "status"))))


def _create(route: Route, kind: str, results: Results) -> Process:
    maker, growth = programs.create(route, kind, _KINDS[kind])
    results.add(_GROWTH[kind], NAMES[route.card.personality], growth)
    return maker


def _busy_qps(route: Route, results: Results, rounds: int) -> None:
    name = NAMES[route.card.personality]
    with programs.served(route, _GIB):
        for figures in programs.traffic(route, "beside", rounds):
            results.add(_BESIDE, name, figures["p99"])
        for figures in programs.traffic(route, "crowd", rounds):
            for measure, key in ((_ONE_QP, "one"), (_CROWD, "many"), (_LEAST, "least")):
                results.add(measure, name, figures[key])
    for kind in ("QPs", "CQs", "MRs") * rounds:
        maker = _create(route, kind, results)
        maker.write(b"")
        maker.wait(programs.SECONDS).check()


def _idle_qps(lab: Lab, route: Route, results: Results, rounds: int) -> None:
    """Leaves the connections open, since ending the guests is far quicker than closing them."""
    name = NAMES[route.card.personality]

    def time_reads(measure: Measure) -> None:
        for _ in range(rounds):
            results.add(measure, name, stock.latency(route, "ib_read_lat", 100_000)[0])

    programs.serve(route, 4096)
    time_reads(_ALONE)
    before = _own_kib(lab)
    _create(route, "connections", results)
    results.add(_MEMORY, name, _own_kib(lab) / 1024)
    results.add(_QP_MEMORY, name, (_own_kib(lab) - before) / (2 * _CONNECTIONS))
    time_reads(_AMONG_IDLE)


def many_qps(results: Results, rounds: int) -> None:
    config = Config(guests=2, protocol="both", memory=3072)
    with Lab(config) as lab:
        for index, name in enumerate(NAMES.values()):
            say(f"{name}: busy QPs, and making objects")
            _busy_qps(Route(lab.guests[0], lab.guests[1], index), results, rounds)
        lab.check()
    # A new qprnicd has no freed memory to use again.
    for personality, name in NAMES.items():
        with Lab(Config(guests=2, protocol=personality)) as lab:
            say(f"{name}: {_CONNECTIONS:,} connections")
            _idle_qps(lab, Route(lab.guests[0], lab.guests[1], 0), results, rounds)
            lab.check()
    results.targets += _QP_TARGETS


def idle_guests(results: Results, rounds: int) -> None:
    with Lab(Config(guests=_IDLE_GUESTS, cpus=1)) as lab:
        for _ in range(rounds):
            before = int(_process_file(lab, "schedstat").split()[0])
            time.sleep(_IDLE_SECONDS)
            nanoseconds = int(_process_file(lab, "schedstat").split()[0]) - before
            results.add(_IDLE_CPU, DAEMON, nanoseconds / 1e9 / _IDLE_SECONDS * 100)
        lab.check()
    results.targets.append(Target(_IDLE_CPU, "itself", one, most=1))


def interrupts(results: Results, rounds: int) -> None:
    with Lab(Config(guests=2, cpus=_CPUS_FOR_NQS)) as lab:
        route = Route(lab.guests[0], lab.guests[1], 0)
        with programs.served(route, 4096):
            for measure, parameters in [(_EVENTS_ONE_NQ, ["max_nqs=1"]), (_EVENTS, [])] * rounds:
                route.client.output("rmmod qprnic")
                route.client.bring_up(*parameters)
                # The first of the two warms up.
                results.add(
                    measure, NAMES["roce"], programs.traffic(route, "events", 2)[-1]["rate"]
                )
                if not parameters:
                    _add_nq_shares(results, counters.read(route.client).eth)
        lab.check()


def _add_nq_shares(results: Results, statistics: dict[str, int]) -> None:
    counts = [statistics[f"nq{number}_interrupts"] for number in range(1, _CPUS_FOR_NQS + 1)]
    if not sum(counts):
        raise LabError("no NQ has had an interrupt")
    for number, count in enumerate(counts, 1):
        results.add(_NQ_SHARE, f"NQ {number}", 100 * count / sum(counts))
