# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""qprnic-lab bench, behind "make bench": RDMA writes between guests, against the host's memcpy."""

import ctypes
import re
import statistics
import time

from ..cards import Card
from ..config import Config
from ..guest import Guest
from ..lab import Lab
from ..report import LabError, say
from ..workloads import run_perftest
from .run import verdict

_MIB = 1 << 20
_ROUNDS = 5
_MESSAGES = 5000
_SECONDS = 300
_TARGET = 0.25


def main(kernel: str) -> int:
    say("building, then booting two guests")
    rounds = []
    with Lab(Config(guests=2, kernel=kernel, protocol="both")) as lab:
        server, client = lab.guests
        names = [card.personality for card in server.cards]
        print(f"{'MiB/s at 1 MiB':14}", *(f"{name:>8}" for name in ("memcpy", *names)))
        # In turns, so that other load on the host weighs on all.
        for number in range(1, _ROUNDS + 1):
            rounds.append([_memcpy_rate(), *(_write_rate(server, client, c) for c in server.cards)])
            _show(f"round {number}", rounds[-1])
        problems = lab.problems()
    copy, *writes = (statistics.median(column) for column in zip(*rounds, strict=True))
    _show("median", [copy, *writes])
    shares = {name: write / copy for name, write in zip(names, writes, strict=True)}
    for name, share in shares.items():
        print(f"On {name}, ib_write_bw reaches {share:.1%} of memcpy; the target is {_TARGET:.0%}")
    missed = [(1, f"{name} is below the target") for name in names if shares[name] < _TARGET]
    return verdict(missed, problems)


def _show(label: str, rates: list[float]) -> None:
    print(f"{label:14}", *(f"{rate:8.0f}" for rate in rates), flush=True)


def _memcpy_rate() -> float:
    """Between the same two buffers each time, as ib_write_bw does it."""
    memcpy = ctypes.CDLL(None).memcpy
    # Written to, or every page of the source would be the kernel's one page of zeroes.
    source, target = (ctypes.create_string_buffer(byte * _MIB, _MIB) for byte in (b"s", b"t"))
    size = ctypes.c_size_t(_MIB)
    start = time.perf_counter()
    for _ in range(_MESSAGES):
        memcpy(target, source, size)
    return _MESSAGES / (time.perf_counter() - start)


def _write_rate(server: Guest, client: Guest, card: Card) -> float:
    command = f"ib_write_bw -R -F --noPeak -d {card.dev} -s {_MIB} -n {_MESSAGES}"
    result = run_perftest(server, client, command, card.addr, _SECONDS)
    # The columns are bytes, iterations, peak and average.
    row = re.search(rf"MiB/sec.*\n\s*{_MIB}\s+{_MESSAGES}\s+\S+\s+(\S+)", result.stdout)
    if not row:
        raise LabError(f"ib_write_bw printed no rate in MiB/sec:\n{result.stdout}")
    return float(row[1])
