# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The programs in tools/bench, for what no stock tool measures."""

import functools
import json
import subprocess
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from qprnic_lab import Guest, LabError, Process
from qprnic_lab.workloads import start_server

from .. import builds
from .stock import Route

SECONDS = 1800


@functools.cache
def _program(name: str) -> str:
    return str(builds.bench_programs() / f"bench-{name}")


def memcpy_rate(size: int) -> float:
    """The rate of the host's memcpy, in MiB/s."""
    printed = subprocess.check_output([_program("memcpy"), str(size)], timeout=SECONDS)
    return float(json.loads(printed)["rate"])


def serve(route: Route, size: int) -> Process:
    return start_server(route.server, f"{_program('server')} {route.card.addr} {size}", SECONDS)


@contextmanager
def served(route: Route, size: int) -> Iterator[None]:
    server = serve(route, size)
    yield
    server.kill()
    server.wait(SECONDS)


def traffic(route: Route, mixture: str, rounds: int) -> list[dict[str, float]]:
    command = f"{_program('traffic')} {route.card.addr} {mixture} {rounds}"
    return [json.loads(line) for line in route.client.output(command, SECONDS).splitlines()]


def rate_ratio(verb: str, first: Route, second: Route, size: int = 8) -> float:
    """The first route's rate of reads or writes, over the second's. Each needs serve()."""
    command = f"{_program('compare')} {verb} {size} {first.card.addr} {second.card.addr}"
    rates = json.loads(first.client.output(command, SECONDS))
    return float(rates["first"] / rates["second"])


class SteppedProgram:
    """A program that prints a line of figures after each step, and then waits for a line."""

    def __init__(self, process: Process) -> None:
        self._process = process
        self._lines = 0

    def figures(self) -> dict[str, float]:
        deadline = time.monotonic() + SECONDS
        self._lines += 1
        while self._process.stdout.count("\n") < self._lines:
            if not self._process.running or time.monotonic() > deadline:
                raise LabError(f"{self._process.wait(0).check().command} ended too early")
            time.sleep(0.1)
        return dict(json.loads(self._process.stdout.splitlines()[self._lines - 1]))

    def go_on(self) -> None:
        self._process.write(b"\n")

    def end(self) -> None:
        self._process.write(b"")
        self._process.wait(SECONDS).check()


def create(route: Route, kind: str, count: int) -> SteppedProgram:
    """Create objects in two steps: the first tenth of them, and then the rest."""
    command = f"{_program('create')} {route.card.addr} {kind} {count}"
    return SteppedProgram(route.client.start(command, keep_input=True))


def write_to_all(guest: Guest, others: Iterable[Guest], rounds: int) -> SteppedProgram:
    """Connect to the others, which need serve(), and then write to them in one step a round."""
    addresses = ",".join(other.addr for other in others)
    return SteppedProgram(
        guest.start(f"{_program('traffic')} {addresses} all {rounds}", keep_input=True)
    )
