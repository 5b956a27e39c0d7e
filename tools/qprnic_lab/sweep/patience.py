# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Telling a run that is stuck from one that is slow.

The time of day says nothing on a busy host. So these clocks count only the time in which the
processes could have got on, and each is set back by whatever shows that they still do.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from .watcher import Process

# How long processes get to answer a change, before they are taken to be at rest.
SETTLE_SECONDS = 1.0
# The RDMA CM repeats a message every 4.8 s, and is silent in between.
_CM_SILENCE_SECONDS = 6.0
# More than the 77 s in which the RDMA CM gives up, and the 2 minutes of an iWARP connection.
_LONGEST_TIMER_SECONDS = 150.0
_WINDOW_SAMPLES = 10


@dataclass(frozen=True)
class Tick:
    """What the nodes and the cards were doing after one pause."""

    seconds: float  # by the clock, since the last tick
    processes: Sequence[Process]
    share: float = 1  # of a CPU, in the node that gets least
    packets: int = 0  # a number that changes with any traffic
    commands: int = 0  # that still run
    is_disturbed: bool = False  # a link or a card is away, or is not back yet


class Patience:
    def __init__(self, seconds: float, clean_seconds: float) -> None:
        self._seconds = seconds
        self._clean_seconds = clean_seconds
        self._ticks: deque[Tick] = deque(maxlen=_WINDOW_SAMPLES)
        self.given = 0.0
        self.settled = 0.0  # since the fault, and since a command or a process came or went
        self.quiet = 0.0  # since that, and since the last traffic

    def add(self, tick: Tick) -> None:
        last = self._ticks[-1] if self._ticks else None
        self._ticks.append(tick)
        if not last:
            return
        seconds = min([tick.seconds * tick.share, *_cpu_of_runners(last, tick)])
        self.given += seconds
        self.settled += seconds
        self.quiet += seconds
        if tick.is_disturbed or _members(last) != _members(tick):
            self.settled = self.quiet = 0
        elif tick.packets != last.packets:
            self.quiet = 0

    def load(self, process: Process) -> float:
        """How much of the latest time it has wanted a CPU, from 0 to 1."""
        states = [p.state for tick in self._ticks for p in tick.processes if p.key == process.key]
        return states.count("running") / len(self._ticks)

    def is_asleep(self, process: Process) -> bool:
        """It has not run at all of late, and no timeout of its own will wake it."""
        return process.state == "asleep" and all(process in tick.processes for tick in self._ticks)

    @property
    def has_settled(self) -> bool:
        return self.settled >= SETTLE_SECONDS and len(self._ticks) == _WINDOW_SAMPLES

    def has_run_out(self, is_connected: bool = False) -> bool:
        """`is_connected` says whether the RDMA CM has a connection, which it may be ending."""
        silence = max(self._seconds, _CM_SILENCE_SECONDS if is_connected else 0)
        is_overdue = self.given >= self._clean_seconds + self._seconds
        return is_overdue and self.quiet >= silence and len(self._ticks) == _WINDOW_SAMPLES

    @property
    def has_outlasted_timers(self) -> bool:
        """No timeout of a card or a kernel is still to come."""
        return self.given >= 10 * self._clean_seconds + self._seconds + _LONGEST_TIMER_SECONDS


def _members(tick: Tick) -> tuple[int, set[tuple[int, int]]]:
    return tick.commands, {process.key for process in tick.processes if process.uses_rdma}


def _cpu_of_runners(last: Tick, tick: Tick) -> list[float]:
    """The CPU time of each process that has wanted a CPU all through the pause."""
    before = {each.key: each.cpu_seconds for each in last.processes if each.state == "running"}
    return [
        max(0, each.cpu_seconds - before[each.key])
        for each in tick.processes
        if each.state == "running" and each.key in before
    ]
