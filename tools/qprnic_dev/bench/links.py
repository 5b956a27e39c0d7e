# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Whether links keep to their rates and delays, and three senders into one port."""

import re
import socket
import time
from typing import NamedTuple

from qprnic_lab import Card, Config, Guest, Lab, LabError, say
from qprnic_lab.workloads import start_server

from . import labs, stock
from .results import NAMES, ROCE, Measure, Results, Target, one
from .stock import Route

INCAST_MBIT = 1000

_KIB, _MIB = 1 << 10, 1 << 20
_MBIT = {"10mbit": 10, "400mbit": 400, "2.5gbit": 2500, "10gbit": 10_000, "25gbit": 25_000}
_DELAY_US = {"100us": 100, "1ms": 1000, "10ms": 10_000, "100ms": 100_000}
_LONG_LINK = "rate=10gbit delay=1ms"
_SECONDS = 2
# 1 s, since the usual 67 ms is less than the longest round trip.
_PATIENT = "--qp-timeout=18"

_SENDERS = 3
_INCAST_BUFFER = _MIB
_MESSAGE = 64 * _KIB
_MECHANISMS = {"neither": "", "pfc": "pfc=on", "ecn": "ecn=on"}
_SAMPLE_SECONDS = 0.02
_RATE_SAMPLES = 5
_ALONE_SECONDS = 1
_TOGETHER_SECONDS = 4
_START_SECONDS = 60

_RATES = {name: Measure(f"ib_write_bw, rate={name}", "% of the rate") for name in _MBIT}
_LONG = Measure(f"ib_write_bw, {_LONG_LINK}", "% of the rate")
_DELAYS = {name: Measure(f"half of what delay={name} adds to a read", "µs") for name in _DELAY_US}
_DROPS = {name: Measure(f"three senders, {name}: dropped", "packets") for name in _MECHANISMS}
_FULL = {name: Measure(f"three senders, {name}: together", "% of the rate") for name in _MECHANISMS}
_UNFAIR = {name: Measure(f"three senders, {name}: furthest from a third", "%") for name in _FULL}
_PEAK = {name: Measure(f"three senders, {name}: longest queue", "% of buffer") for name in _FULL}


def _targets() -> list[Target]:
    targets = [
        Target(_DROPS["neither"], "itself", one, least=1),
        Target(_DROPS["pfc"], "itself", one, most=0),
        Target(_FULL["ecn"], "itself", one, least=85),
        Target(_UNFAIR["ecn"], "itself", one, most=20),
        Target(_PEAK["ecn"], "itself", one, most=50),
    ]
    bounds = dict.fromkeys((*_RATES.values(), _LONG), (100, 5.0))
    bounds |= {_DELAYS[name]: (us, max(us / 10, 50)) for name, us in _DELAY_US.items()}
    for measure, (wanted, error) in bounds.items():
        targets.append(Target(measure, "itself", one, least=wanted - error))
        targets.append(Target(measure, "itself", one, most=wanted + error))
    return targets


def _share_of_rate(lab: Lab, route: Route, settings: str, mbit: int) -> float:
    size = _MESSAGE if mbit < 1000 else _MIB
    with lab.link(route.card, settings):
        mib = stock.bandwidth(route, "write", size, _SECONDS * mbit * 10**6 // 8 // size)
    return 100 * mib * _MIB * 8 / (mbit * 10**6)


def _read_latency(route: Route, round_trip_us: int) -> float:
    count = min(max(_SECONDS * 10**6 // round_trip_us, 5), 2000)
    return stock.latency(route, f"ib_read_lat {_PATIENT}", count)[0]


def _measure_delays(results: Results, lab: Lab, route: Route) -> None:
    plain = _read_latency(route, 1)
    for name, us in _DELAY_US.items():
        with lab.link(route.card, f"delay={name}"):
            added = _read_latency(route, 2 * us) - plain
        results.add(_DELAYS[name], NAMES[route.card.protocol], added / 2)


class _Sample(NamedTuple):
    seconds: float
    queue: int
    # The writes of each sender, without retransmissions.
    writes: list[int]

    def mbit_since(self, earlier: "_Sample") -> list[float]:
        scale = _MESSAGE * 8 / 1e6 / (self.seconds - earlier.seconds)
        return [(now - then) * scale for then, now in zip(earlier.writes, self.writes, strict=True)]


def _fix_neighbour(guest: Guest, card: Card, peer: Guest, far: Card) -> None:
    """A full queue drops neighbour discovery too, and a later sender could then not connect."""
    link_local = peer.output(f"cat /sys/class/infiniband/{far.dev}/ports/1/gids/0").strip()
    for address in (link_local, far.addr):
        guest.output(f"ip neighbour replace {address} lladdr {far.mac} dev {card.netdev}")


class _Incast:
    """The client's RoCE cards all write to the server's first, over link-local addresses."""

    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._server, self._client = lab.guests
        self._cards = [card for card in self._client.cards if card.protocol == "roce"]
        self.samples: list[_Sample] = []
        receiver = self._server.cards[0]
        for card in self._cards:
            _fix_neighbour(self._server, receiver, self._client, card)
            _fix_neighbour(self._client, card, self._server, receiver)

    def _sample(self) -> None:
        time.sleep(_SAMPLE_SECONDS)
        with socket.socket(socket.AF_UNIX) as control:
            control.settimeout(_START_SECONDS)
            control.connect(str(self._lab.control))
            control.sendall(b"metrics\n")
            text = control.makefile().readline()

        def value(name: str, adapter: str) -> int:
            return int(re.findall(rf'qprnic_{name}{{[^}}]*"{adapter}\\"[^}}]*}} (\d+)', text)[0])

        writes = [value("tx_write_requests_total", card.adapter) for card in self._cards]
        queue = value("queue_bytes", self._server.adapter)
        self.samples.append(_Sample(time.monotonic(), queue, writes))

    def _watch(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            self._sample()

    def _start_sender(self, index: int, command: str) -> None:
        sender = self._client.start(f"{command} -d {self._cards[index].dev} {self._server.addr}")
        deadline = time.monotonic() + _START_SECONDS
        self._sample()
        while self.samples[-1].writes[index] == self.samples[0].writes[index]:
            if not sender.running or time.monotonic() > deadline:
                raise LabError(f"`{command}` sent nothing:\n{sender.stdout}{sender.stderr}")
            self._sample()

    def run(self) -> list[_Sample]:
        """The senders join one by one. Returns the samples of the time when all three send."""
        common = f"ib_write_bw --CPU-freq --noPeak -x 0 -s {_MESSAGE} -n 1000000"
        commands = [f"{common} --port={18515 + index}" for index in range(_SENDERS)]
        for command in commands:
            start_server(self._server, f"{command} -d {self._server.dev}")
        for index, command in enumerate(commands):
            self._start_sender(index, command)
            self._watch(_ALONE_SECONDS)
        joined = len(self.samples)
        self._watch(_TOGETHER_SECONDS)
        for guest in (self._client, self._server):
            guest.kill_commands()
        return self.samples[joined:]

    def series(self) -> list[list[float]]:
        first = self.samples[0]
        start = next(i for i, each in enumerate(self.samples) if each.writes != first.writes)
        moving = self.samples[start:]
        return [
            [
                now.seconds - moving[0].seconds,
                100 * now.queue / _INCAST_BUFFER,
                *now.mbit_since(then),
            ]
            for then, now in zip(moving, moving[_RATE_SAMPLES:], strict=False)
        ]


def _measure_incast(results: Results, lab: Lab, name: str) -> None:
    incast, receiver = _Incast(lab), lab.guests[0]
    with lab.link(receiver, f"rate={INCAST_MBIT}mbit buffer={_INCAST_BUFFER} {_MECHANISMS[name]}"):
        before = lab.congestion(receiver)
        first, *_, last = incast.run()
        after = lab.congestion(receiver)
    shares = [100 * mbit / INCAST_MBIT for mbit in last.mbit_since(first)]
    results.add(_DROPS[name], ROCE, (after - before)["queue_drops"])
    results.add(_FULL[name], ROCE, sum(shares))
    results.add(_UNFAIR[name], ROCE, max(abs(_SENDERS * share - 100) for share in shares))
    results.add(_PEAK[name], ROCE, 100 * after["queue_peak_bytes"] / _INCAST_BUFFER)
    results.series[name] = incast.series()


def measure(results: Results, rounds: int) -> None:
    with labs.running(Config(guests=2, protocol="both", cards=_SENDERS), results) as lab:
        routes = [Route(lab.guests[0], lab.guests[1], index) for index in range(len(NAMES))]
        for number in range(1, rounds + 1):
            say(f"round {number} of {rounds}")
            for route in routes:
                subject = NAMES[route.card.protocol]
                for rate, mbit in _MBIT.items():
                    share = _share_of_rate(lab, route, f"rate={rate}", mbit)
                    results.add(_RATES[rate], subject, share)
                results.add(_LONG, subject, _share_of_rate(lab, route, _LONG_LINK, _MBIT["10gbit"]))
                _measure_delays(results, lab, route)
            for name in _MECHANISMS:
                _measure_incast(results, lab, name)
    results.targets += _targets()
