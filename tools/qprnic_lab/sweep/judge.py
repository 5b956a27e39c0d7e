# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Whether the processes that are left after a fault are right to be there.

A process is to blame if it has been told of a failure and still waits, or if all wait and none has
given up. It is not to blame for a peer that has gone without a word, nor for waiting for a client.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from .watcher import Process

# Loads, from 0 to 1. Between the two, a process is neither known to spin nor known to rest.
SPINNING, RESTING = 0.9, 0.3

Held = Counter[tuple[str, str]]  # objects, by their kind and the place that made them


@dataclass(frozen=True)
class Suspect:
    """A process that is still there, and what is known of it."""

    process: Process
    load: float = 0
    is_asleep: bool = False
    was_struck: bool = False  # by the fault itself
    listens: bool = False
    failed_ends: int = 0  # its QPs that are in error, and its connections that were ended
    live_qps: int = 0
    held: Held = field(default_factory=Counter)

    @property
    def program(self) -> tuple[int, str]:
        return self.process.guest, self.process.name

    @property
    def has_wreckage(self) -> bool:
        return bool(self.failed_ends) or self.process.rdma == "lost"

    @property
    def was_told(self) -> bool:
        return self.was_struck or self.has_wreckage

    @property
    def awaits_client(self) -> bool:
        """A server may put off its clean-up, provided that it has gone back to its main loop."""
        process = self.process
        if not self.listens:
            return False
        if self.has_wreckage:
            return process.accepts == "main" and self.load < SPINNING
        return process.accepts != "none" or process.state in ("timed", "running")


@dataclass(frozen=True)
class Resident:
    """All the processes of one program that went on running after the command."""

    load: float
    live_qps: int
    held: Held


Residents = Mapping[tuple[int, str], Resident]


@dataclass(frozen=True)
class Verdict:
    kind: str = ""  # of the failure, or empty for a pass
    culprits: Sequence[Suspect] = ()
    surplus: Held = field(default_factory=Counter)  # what has leaked
    waiting: Sequence[Suspect] = ()  # with good reason


def residents(suspects: Iterable[Suspect]) -> Residents:
    found: dict[tuple[int, str], Resident] = {}
    for each in (suspect for suspect in suspects if suspect.process.uses_rdma):
        sums = found.get(each.program, Resident(0, 0, Counter()))
        found[each.program] = Resident(
            max(sums.load, each.load), sums.live_qps + each.live_qps, sums.held + each.held
        )
    return found


def by_kind(held: Held) -> Counter[str]:
    return Counter(kind for kind, _ in held.elements())


def _surplus(now: Held, clean: Held) -> Held:
    """An object that has only taken the place of another is no leak."""
    kinds = by_kind(now) - by_kind(clean)
    return Counter({key: count for key, count in (now - clean).items() if key[0] in kinds})


def _judge_resident(own: Sequence[Suspect], clean: Resident) -> Verdict:
    (now,) = residents(own).values()
    if now.load >= SPINNING and clean.load <= RESTING:
        return Verdict("spin", [each for each in own if each.load >= SPINNING])
    if not (surplus := _surplus(now.held, clean.held)):
        return Verdict()
    # For all that it can know, one more peer is still there.
    if now.live_qps > clean.live_qps and not any(each.was_told for each in own):
        return Verdict(waiting=own)
    return Verdict("leak", own, surplus)


def _stuck(culprits: Sequence[Suspect]) -> Verdict:
    return Verdict("spin" if any(each.load >= SPINNING for each in culprits) else "hang", culprits)


def judge(
    suspects: Sequence[Suspect], clean: Residents, has_ended: bool, is_deserted: bool
) -> Verdict:
    """`has_ended` is about all commands. `is_deserted` says that some party has given up."""
    users = [each for each in suspects if each.process.uses_rdma]
    stayers = [each for each in users if each.program in clean]
    others = [each for each in users if each.program not in clean] if has_ended else users
    told = [each for each in others if each.was_told and not each.awaits_client]
    blocked = [each for each in suspects if each.process.state == "blocked"]
    if told or blocked:
        return _stuck(told or blocked)
    if not has_ended and not is_deserted:
        callers = [each for each in users if not each.awaits_client]
        return _stuck(callers or users or suspects)
    waiting = list(others) if has_ended else list(users or suspects)
    for program in dict.fromkeys(each.program for each in stayers) if has_ended else ():
        verdict = _judge_resident([s for s in stayers if s.program == program], clean[program])
        if verdict.kind:
            return verdict
        waiting += verdict.waiting
    return Verdict(waiting=waiting)


def is_final(suspects: Sequence[Suspect], clean: Residents, has_ended: bool) -> bool:
    """Whether waiting longer could not turn a pass into a failure."""

    def is_at_rest(each: Suspect) -> bool:
        if not has_ended or not each.process.uses_rdma:
            return has_ended or each.is_asleep
        if resident := clean.get(each.program):
            return each.load <= RESTING or resident.load > RESTING
        return each.is_asleep

    return all(map(is_at_rest, suspects))
