# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Failures, with the stacks that show them and by which they are folded."""

import re
import signal
from collections.abc import Iterable, Sequence
from dataclasses import replace

from .. import hangs, stacks
from ..explain import describe
from ..running import Row, RunningLab
from ..stacks import Frame, Program, Thread
from .judge import Verdict, by_kind
from .results import Failure
from .watcher import Crash

_PAUSES = ("clock_nanosleep", "nanosleep", "usleep", "sched_yield")
# A question mark is before a stale address that the kernel has found on its stack.
_KERNEL_FRAME = re.compile(r"(?<![\w.])(?<!\? )([\w.]+)\+0x\w+/0x")
_KERNEL_FRAMES = 6
_MOST_REASONS = 6
_MORE_LOOKS = 3
# What these have to say is the case's own fault, which the report shows anyway.
_ECHOES = ("injected", "kernel-refused")
_NUMBERS = re.compile(r"0x[0-9a-f]+|\d+")


def _place(frame: Frame) -> str:
    return frame.function or f"{frame.module}+{frame.offset:#x}"


def _of_program(thread: Thread) -> list[Frame]:
    """Without the libraries that it has called, and what their headers have put inline."""
    frames = thread.own_frames
    own = (frame for frame in frames if frame.module == frames[-1].module)
    return [frame for frame in own if not re.search(r"\binfiniband/verbs\.h:", frame.source)]


def _polls(thread: Thread) -> bool:
    """Its state may be older than its stack, but it can sleep only in the C library."""
    is_awake = not thread.frames[0].module.startswith(("libc.so", "libpthread.so"))
    return is_awake or thread.spins or thread.state == "R" or bool(thread.is_in(*_PAUSES))


def waiting_place(thread: Thread) -> list[Frame]:
    """The frames that are the same at each look. A thread that polls moves about in its loop."""
    frames = _of_program(thread)
    if not frames or not _polls(thread):
        return frames
    inner, *callers = frames
    whole = Frame(inner.function, inner.module, 0)
    return [whole, *callers] if inner.function or not callers else callers


def shared_place(looks: Sequence[Sequence[Frame]]) -> list[Frame]:
    """The outer frames that several looks at one thread have in common, the innermost first."""
    shared: list[Frame] = []
    for first, *others in zip(*map(reversed, looks), strict=False):
        if all(each == first for each in others):
            shared.insert(0, first)
            continue
        if first.function and all(each.function == first.function for each in others):
            shared.insert(0, Frame(first.function, first.module, 0))
        break
    return shared


def _loops(
    lab: RunningLab, programs: Sequence[Program], spinners: list[Thread]
) -> list[list[Frame]]:
    """Where each thread spins. A long loop calls many functions, so one look does not tell."""
    again = [
        (program.guest, thread)
        for _ in range(_MORE_LOOKS)
        for program in programs
        for look in stacks.running(lab.guest(program.guest), [program.pid])
        for thread in look.threads
        if thread.frames
    ]
    return [
        shared_place(
            [waiting_place(thread)]
            + [waiting_place(t) for guest, t in again if (guest, t.tid) == (each.guest, thread.tid)]
        )
        for each in programs
        for thread in each.threads
        if thread in spinners
    ]


def _places(best: Iterable[Frame], threads: Iterable[Thread]) -> tuple[str, ...]:
    frames = [*best, *(frame for thread in threads for frame in thread.frames)]
    return tuple(dict.fromkeys(_place(each) for each in frames if each.function or each.offset))


def _summary(name: str, what: str, frames: Sequence[Frame]) -> str:
    if not frames or not (frames[0].function or frames[0].offset):
        return f"{name} {what}"
    return f"{name} {what} in {frames[0] if frames[0].offset else frames[0].function}"


def of_crash(lab: RunningLab, crash: Crash) -> Failure:
    programs = stacks.running(lab.guest(crash.guest), [crash.pid])
    threads = [thread for each in programs for thread in each.threads if thread.tid == crash.tid]
    crashed = threads[0] if threads else Thread(crash.tid, crash.name)
    program = Program(crash.guest, crash.pid, crash.name, (crashed,), signal=crash.signal)
    own = _of_program(crashed)
    return Failure(
        "crash",
        crash.name,
        _summary(crash.name, f"got {signal.Signals(crash.signal).name}", own),
        "\n".join(filter(None, [str(program), str(hangs.Hang(qps=hangs.waiting_qps(lab)))])),
        signature=tuple(map(str, crashed.own_frames)),
        places=_places(own, [crashed]),
    )


def of_hang(lab: RunningLab, verdict: Verdict) -> Failure:
    hang, keys = hangs.examine(lab), [each.process.key for each in verdict.culprits]
    culprits = [each for each in hang.programs if (each.guest, each.pid) in keys]
    others = [each for each in hang.programs if each.uses_rdma and each not in culprits]
    threads = [thread for program in culprits for thread in program.threads]
    # A spin is about the threads that spin, wherever the others happen to be.
    spinners = [each for each in threads if verdict.kind == "spin" and each.spins]
    waits = _loops(lab, culprits, spinners) if spinners else [*map(waiting_place, threads)]
    name = culprits[0].name if culprits else verdict.culprits[0].process.name
    first = next(iter(waits), [])
    return Failure(
        verdict.kind,
        name,
        _summary(name, "spins" if verdict.kind == "spin" else "waits for ever", first),
        str(replace(hang, programs=culprits + others)),
        signature=tuple(sorted({" < ".join(map(str, frames)) for frames in waits if frames})),
        places=_places(first, threads),
    )


def of_leak(lab: RunningLab, verdict: Verdict) -> Failure:
    name, kinds = verdict.culprits[0].process.name, by_kind(verdict.surplus)
    counts = ", ".join(f"{count} {kind}" for kind, count in sorted(kinds.items()))
    made = sorted(verdict.surplus.items())
    lines = [f"{count} {kind}, made in {place or '?'}" for (kind, place), count in made]
    return Failure(
        "leak",
        name,
        f"{name} keeps objects that it gave back in the clean run: {counts}",
        "\n".join([*lines, str(hangs.Hang(qps=hangs.waiting_qps(lab)))]),
        signature=tuple(f"{kind} {place}" for (kind, place), _ in made),
        places=tuple(place.partition(" (")[0] for (_, place), _ in made if place),
    )


def of_problem(text: str) -> Failure:
    """One of the lab's problems(). Its times, CPUs and pids differ from one case to the next."""
    first, _, details = text.partition("\n")
    first, headline = first.rstrip(":"), details.partition("\n")[0]
    if first.endswith("logged a warning"):
        places = tuple(dict.fromkeys(_KERNEL_FRAME.findall(details)))
        signature = (" ".join(_NUMBERS.sub("", headline).split()), *places[:_KERNEL_FRAMES])
        return Failure("warning", "kernel", first, details, signature, places)
    if (names := first.removeprefix("the strict card found ")) != first:
        return Failure("finding", "card", first, details, (names,), tuple(names.split(", ")))
    return Failure("problem", "lab", first, details, (_NUMBERS.sub("", first),))


def of_reasons(rows: Sequence[Row]) -> str:
    return "\n".join(
        describe(row).partition("\n")[0] if row["reason"] in _ECHOES else describe(row)
        for row in rows[:_MOST_REASONS]
    )
