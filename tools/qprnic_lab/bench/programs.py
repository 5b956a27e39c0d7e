# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The programs in tools/bench, for what no stock tool measures."""

import functools
import json
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager

from .. import product
from ..vm.channel import Process
from ..workloads import start_server
from .stock import Route

SECONDS = 900


@functools.cache
def _program(name: str) -> str:
    return str(product.bench_programs() / f"bench-{name}")


def memcpy_rate(size: int) -> float:
    """On the host, in MiB/s."""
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


def rate_ratio(verb: str, first: Route, second: Route) -> float:
    """The first's rate of small reads or writes, over the second's. Both must be served."""
    command = f"{_program('compare')} {verb} {first.card.addr} {second.card.addr}"
    rates = json.loads(first.client.output(command, SECONDS))
    return float(rates["first"] / rates["second"])


def create(route: Route, kind: str, count: int) -> tuple[Process, float]:
    """The maker, which keeps them until its input ends, and its time over that of a tenth."""
    command = f"{_program('create')} {route.card.addr} {kind} {count}"
    maker = route.client.start(command, keep_input=True)
    deadline = time.monotonic() + SECONDS
    while maker.running and not maker.stdout.endswith("\n") and time.monotonic() < deadline:
        time.sleep(0.2)
    seconds = json.loads(maker.stdout or maker.wait(0).check().stdout)
    return maker, seconds["all"] / seconds["tenth"]
