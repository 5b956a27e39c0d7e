# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The stacks of the programs that run in a node, and of one that has crashed there."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import dropwhile
from pathlib import Path
from typing import Any

from .guest import Guest
from .messages import LabError
from .paths import PACKAGE
from .running import Row, RunningLab

_SECONDS = 120
_PROBE_SECONDS = 90
_CORES = "/run/qprnic/cores"
# The system's own debug files are left out: under emulation, unpacking libc's takes many seconds.
_UNWINDER_OPTIONS = "-n 48 --module --build-id --source --inlines --debuginfo-path=:.debug"
_FRAME = re.compile(
    r"^#\d+ +0x(?P<address>\w+) ?(?P<function>.*?)(?: ?- (?P<module>\S.*))?"
    r"(?:\n +\[\w*\]@0x\w+\+0x(?P<offset>\w+))?(?:\n +(?P<source>.+?:\d+)(?::\d+)?)?$",
    re.MULTILINE,
)
_C_LIBRARY = re.compile(r"libc\.so|ld-linux|libpthread\.so")


@dataclass(frozen=True)
class Frame:
    function: str  # empty if the module has no symbol for it
    module: str
    offset: int
    source: str = ""  # as FILE:LINE

    def __str__(self) -> str:
        place = self.source or f"{self.module or '?'}+{self.offset:#x}"
        return f"{self.function} ({place})" if self.function else place


@dataclass(frozen=True)
class Thread:
    tid: int
    name: str
    state: str = ""  # the letter that ps shows
    spins: bool = False
    frames: tuple[Frame, ...] = ()  # the innermost first

    def is_in(self, *functions: str) -> str | None:
        """The outermost of these functions that it is in, if any."""
        return next((f.function for f in reversed(self.frames) if f.function in functions), None)

    @property
    def own_frames(self) -> tuple[Frame, ...]:
        """Without the outermost frames, by which the C library has started it."""
        frames = self.frames[:-1] if self.is_in("__libc_start_main") else self.frames
        while frames and _C_LIBRARY.match(frames[-1].module):
            frames = frames[:-1]
        return frames or self.frames

    @property
    def signature(self) -> tuple[str, ...]:
        """A thread that runs is somewhere else in its loop at each look."""
        if self.spins or self.state == "R":
            return tuple(frame.function or frame.module for frame in self.own_frames[-1:])
        # Within the C library, it matters how the thread was stopped.
        frames = dropwhile(lambda f: _C_LIBRARY.match(f.module) and not f.function, self.own_frames)
        return tuple(map(str, frames))


@dataclass(frozen=True)
class Program:
    guest: int
    pid: int
    name: str
    threads: tuple[Thread, ...]
    uses_rdma: bool = False
    signal: int = 0  # by which it has crashed
    # The descriptors that hold an event, each with its kind: "verbs" or "cm".
    unread: dict[int, str] = field(default_factory=dict, compare=False)
    has_channel: bool = False  # for completion events
    lost_device: bool = False  # it holds an RDMA device open that has been unregistered
    cm_ids: list[Row] = field(default_factory=list, compare=False)

    @property
    def who(self) -> str:
        return f"guest{self.guest} ({self.name}, pid {self.pid})".replace("\n", "\\n")

    @property
    def signature(self) -> tuple[str, ...]:
        """Equal for two runs that have ended in the same place."""
        stacks = {each.signature for each in self.threads[: 1 if self.signal else None]}
        return (self.name, *(frame for stack in sorted(stacks) for frame in stack))

    def __str__(self) -> str:
        alike: dict[tuple[str, tuple[Frame, ...]], list[int]] = {}
        for thread in self.threads:
            alike.setdefault((self._doing(thread), thread.own_frames), []).append(thread.tid)
        lines = []
        for (doing, frames), tids in alike.items():
            others = f" and {len(tids) - 1} more" if tids[1:] else ""
            lines += [f"{self.who}, thread {tids[0]}{others}: {doing}"]
            lines += [f"  #{depth} {frame}" for depth, frame in enumerate(frames)]
            lines += [] if frames else ["  (its stack cannot be read)"]
        return "\n".join(lines)

    def _doing(self, thread: Thread) -> str:
        if self.signal:
            return f"crashed with signal {self.signal}" if thread is self.threads[0] else "ran too"
        states = {"R": "running", "D": "stuck in the kernel", "T": "stopped", "t": "stopped"}
        return "spinning" if thread.spins else states.get(thread.state, "waiting")


def _frame(found: re.Match[str]) -> Frame:
    return Frame(
        function=found["function"].partition("@")[0],
        # A dump names a library by its soname, and a process by its file.
        module=re.sub(r"(?<=\.so)\.[\d.]+$", "", (found["module"] or "").rpartition("/")[2]),
        offset=int(found["offset"] or found["address"], 16),
        source=found["source"] or "",
    )


def parse(text: str) -> dict[int, tuple[Frame, ...]]:
    """The frames of each thread in eu-stack's output, in its order."""
    _, *parts = re.split(r"^TID (\d+):$", text, flags=re.MULTILINE)
    return {
        int(tid): tuple(map(_frame, _FRAME.finditer(frames)))
        for tid, frames in zip(parts[::2], parts[1::2], strict=True)
    }


def _thread(seen: dict[str, Any], frames: tuple[Frame, ...]) -> Thread:
    in_kernel = re.findall(r"([\w.]+)\+0x(\w+)/\w+(?: \[(\w+))?", seen["kernel_stack"])
    inner = (Frame(name, module or "kernel", int(at, 16)) for name, at, module in in_kernel)
    return Thread(seen["tid"], seen["name"], seen["state"], seen["spins"], (*inner, *frames))


def _program(guest: Guest, seen: dict[str, Any], ids: list[Row]) -> Program:
    frames = parse(seen.get("stacks", ""))
    threads = tuple(_thread(each, frames.get(each["tid"], ())) for each in seen["threads"])
    program = Program(guest.number, seen["pid"], seen["name"], threads, seen["uses_rdma"])
    own_ids = [row for row in ids if row.get("pid") == program.pid]
    return replace(
        program,
        unread=dict(seen["unread"]),
        has_channel=seen["has_channel"],
        lost_device=seen["lost_device"],
        cm_ids=own_ids,
    )


def running(guest: Guest, pids: Iterable[int] | None = None) -> list[Program]:
    """These processes, or all that commands have started in the node. None of a stopped node."""
    wanted = [*map(str, pids or ())]
    if pids is not None and not wanted:
        return []
    source = (PACKAGE / "in_guest/probe.py").read_text()
    command = ["python3", "-ISc", source, str(_PROBE_SECONDS), _UNWINDER_OPTIONS, *wanted]
    try:
        seen = json.loads(guest.system.output(command, _SECONDS))
    except LabError:
        return []
    ids = []
    with suppress(ValueError):
        ids = json.loads(seen["cm_ids"])
    return [_program(guest, each, ids) for each in seen["programs"] if each["threads"]]


def crashed(lab: RunningLab, dump: Path) -> Program:
    """What one of the lab's core_dumps() shows. The thread that crashed comes first."""
    found = re.fullmatch(r"\D*(\d+)-(.*)-(\d+)", dump.stem)
    number, name, pid = (int(found[1]), found[2], int(found[3])) if found else (1, dump.stem, 0)
    inside, text, notes = f"{_CORES}/{dump.name}", "", ""
    with suppress(LabError):
        guest = lab.guest(number)
        # The lab keeps a dump's program and libraries beside it.
        root = f"--sysroot={_CORES}/{dump.stem}.files"
        command = ["eu-stack", *_UNWINDER_OPTIONS.split(), root, f"--core={inside}"]
        text = guest.system.run(command, _SECONDS).stdout
        notes = guest.system.run(["eu-readelf", "--notes", inside], _SECONDS).stdout
    threads = tuple(Thread(tid, name, frames=frames) for tid, frames in parse(text).items())
    signal = re.search(r"cursig: (\d+)", notes)
    return Program(
        guest=number,
        pid=pid,
        name=name,
        threads=threads or (Thread(pid, name),),
        uses_rdma="libibverbs" in notes,
        signal=int(signal[1]) if signal else -1,
    )
