# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""One run under watch, from its start until it is clear what has become of its processes."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from ..running import Row, RunningLab
from . import evidence, judge
from .judge import Residents, Verdict
from .patience import SETTLE_SECONDS, Patience, Tick
from .restore import Cards
from .results import Failure
from .settings import Settings
from .survey import Survey, survey
from .watcher import Process, Watcher
from .workload import Run

_TICK_SECONDS = 0.1
# If a node takes longer than this to answer, the host has probably not let it run.
_LONGEST_TICK_SECONDS = 0.5
_POLL_SECONDS = 0.005


@dataclass(frozen=True)
class Clean:
    """What the clean run was like."""

    seconds: float = 0
    residents: Residents = field(default_factory=dict)
    handles_faults: bool = True  # as the runtimes of Java and of valgrind do all the time


@dataclass(frozen=True)
class Ending:
    failure: Failure | None = None
    note: str = ""
    is_decided: bool = True


def _packets(stats: dict[str, Row]) -> int:
    """iWARP between two cards makes no frames, and TCP has no opcodes."""
    opcodes = (each for row in stats.values() for each in row.get("tx_opcodes", {}).values())
    frames = [row["tx_frames"] for row in stats.values()]
    return int(sum(each["packets"] for each in opcodes) + sum(frames))


def _names(suspects: Sequence[judge.Suspect]) -> str:
    return " and ".join(dict.fromkeys(each.process.name for each in suspects))


class Trial:
    def __init__(self, lab: RunningLab, cards: Cards, settings: Settings, clean: Clean) -> None:
        self._lab = lab
        self._cards = cards
        self._settings = settings
        self._clean = clean
        self._watchers: list[Watcher] = []
        self._patience = Patience(settings.patience, clean.seconds)
        self._processes: list[Process] = []
        self._fault: Row = {}
        self._endings_before_hit = 0
        self._has_ended = False
        self._next_survey = self._sampled_at = 0.0

    @property
    def hits(self) -> int:
        return int(self._fault.get("hits", 0))

    @contextmanager
    def running(self, start: Callable[[], Run]) -> Iterator[Run]:
        """When the block ends, so does every process that the run has started."""
        with ExitStack() as stack:
            for guest in self._lab.guests:
                self._watchers.append(watcher := Watcher(guest, self._clean.handles_faults))
                stack.callback(watcher.close)
                stack.callback(watcher.kill_all)
            for watcher in self._watchers:
                watcher.attach()
            self._started = time.monotonic()
            self._run = start()
            yield self._run
            self._cards.clear_faults()
            for watcher in self._watchers:
                watcher.kill_all()
            for watcher in self._watchers:
                watcher.await_killing()
            self._run.finish()

    @property
    def _seconds(self) -> float:
        return time.monotonic() - self._started

    def _pause(self) -> None:
        """For a tick, unless the run ends or a process crashes first."""
        deadline, was_running = time.monotonic() + _TICK_SECONDS, self._run.running
        while time.monotonic() < deadline and self._run.running == was_running:
            if any(watcher.crashes for watcher in self._watchers):
                return
            time.sleep(_POLL_SECONDS)

    def _sample(self) -> None:
        # Before the sample, so that the sample has all that an ended command has left.
        commands = self._run.running
        for watcher in self._watchers:
            watcher.request_sample()
        samples = [watcher.take_sample() for watcher in self._watchers]
        self._processes = [process for processes, _ in samples for process in processes]
        self._has_ended = not commands
        if self._is_over:
            return
        stats = self._cards.stats()
        is_disturbed = not self._cards.are_back(stats)
        share = min(share for _, share in samples)
        earlier, self._sampled_at = self._sampled_at, self._seconds
        seconds = min(self._sampled_at - earlier, _LONGEST_TICK_SECONDS)
        tick = Tick(seconds, self._processes, share, _packets(stats), commands, is_disturbed)
        self._patience.add(tick)

    @property
    def _is_over(self) -> bool:
        return self._has_ended and not any(process.uses_rdma for process in self._processes)

    def _crash(self) -> Failure | None:
        for watcher in self._watchers:
            if watcher.crashes:
                watcher.release()
                return evidence.of_crash(self._lab, watcher.crashes[0])
        return None

    def _survey(self) -> Survey:
        struck = None
        if pid := self._fault.get("pid"):
            guest, _ = self._cards.by_port[self._fault["name"]]
            struck = guest.number, guest.local_pid(pid)
        return survey(self._lab, self._processes, self._patience, struck)

    def follow_clean_run(self) -> tuple[Ending, Clean]:
        while self._run.running and not self._run.failure():
            if crash := self._crash():
                return Ending(crash), Clean()
            if self._seconds > self._settings.timeout:
                return Ending(note=self._timed_out, is_decided=False), Clean()
            self._pause()
        seconds = self._seconds
        if self._run.failure():
            return Ending(), Clean()
        residents = self._await_rest()
        handles_faults = any(watcher.has_seen_handler for watcher in self._watchers)
        return Ending(self._crash()), Clean(seconds, residents, handles_faults)

    def _await_rest(self) -> Residents:
        """The servers that stay, once they have had as long to clean up as they get in a case."""
        self._sample()
        while not self._is_over:
            has_rested = self._patience.given > max(self._settings.patience, SETTLE_SECONDS)
            if has_rested or self._seconds > self._settings.timeout:
                return judge.residents(self._survey().suspects)
            self._pause()
            self._sample()
        return {}

    @property
    def _timed_out(self) -> str:
        return f"it still ran at the timeout of {self._settings.timeout:g} s"

    def _read_fault(self, number: int) -> None:
        endings, rows = self._endings, self._cards.faults()
        self._fault = next((row for row in rows if row["id"] == number), self._fault)
        if not self.hits:
            self._endings_before_hit = endings

    @property
    def _endings(self) -> int:
        return sum(watcher.endings for watcher in self._watchers)

    @property
    def _is_deserted(self) -> bool:
        return self._endings > self._endings_before_hit or bool(self._run.failure())

    def follow_case(self, fault_id: int) -> Ending:
        while True:
            self._pause()
            is_due = not self._run.running or self._seconds > self._clean.seconds
            self._read_fault(fault_id)
            if is_due:
                self._sample()
            if crash := self._crash():
                self._read_fault(fault_id)
                return Ending(crash)
            if is_due and self._is_over:
                self._read_fault(fault_id)
                return Ending()
            if is_due and (ending := self._decide()):
                return ending
            if self._seconds > self._settings.timeout:
                return Ending(note=self._timed_out, is_decided=False)

    def _may_decide(self) -> bool:
        """A survey starts programs in the nodes, so it is made only when it could end the case."""
        patience = self._patience
        if patience.given < self._next_survey:
            return False
        if patience.has_run_out() or patience.has_outlasted_timers:
            return True
        is_asleep = self._is_deserted and all(map(patience.is_asleep, self._processes))
        return patience.has_settled and (self._has_ended or is_asleep)

    def _decide(self) -> Ending | None:
        if not self._may_decide():
            return None
        patience, residents, found = self._patience, self._clean.residents, self._survey()
        self._next_survey = patience.given + SETTLE_SECONDS
        verdict = judge.judge(found.suspects, residents, self._has_ended, self._is_deserted)
        is_late = patience.has_outlasted_timers
        if found.awaits_timer and not is_late:
            return None
        has_run_out = patience.has_run_out(found.is_connected)
        if not verdict.kind:
            is_final = judge.is_final(found.suspects, residents, self._has_ended)
            return self._pass(verdict) if is_final or has_run_out or is_late else None
        if has_run_out or (is_late and (self._has_ended or not self._is_deserted)):
            return self._fail(verdict)
        if is_late:
            note = f"{_names(verdict.culprits)} still sends, perhaps to reach a peer that has gone"
            return Ending(note=note, is_decided=False)
        return None

    def _pass(self, verdict: Verdict) -> Ending:
        waiting = _names(verdict.waiting)
        return Ending(note=waiting and f"{waiting} waits for a peer that has gone")

    def _fail(self, verdict: Verdict) -> Ending | None:
        if verdict.kind == "leak":
            return Ending(evidence.of_leak(self._lab, verdict))
        # The survey has taken time, in which a process may have got on after all.
        self._sample()
        if not self._is_over and (
            self._patience.has_run_out() or self._patience.has_outlasted_timers
        ):
            for watcher in self._watchers:
                watcher.release()
            return Ending(evidence.of_hang(self._lab, verdict))
        return None
