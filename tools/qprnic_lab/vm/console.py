# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A guest's kernel console, and the warnings in it."""

import re
from pathlib import Path

_REPORT_LINES = 70
# What starts a report. The notices that an out-of-tree module taints the kernel do not.
_WARNING = re.compile(
    r"""
    \bWARNING:\ | \bBUG:\ | \bBUG\ \S+\ \( | kernel\ BUG\ at | \bOops\b | Kernel\ panic | \bUBSAN:
    | general\ protection\ fault, | \[\ cut\ here\ \] | Call\ Trace:
    | blocked\ (in\ I/O\ wait\ )?for\ more\ than\ \d+\ seconds | detected\ (expedited\ )?stall
    | INFO:\ trying\ to\ register\ non-static\ key | irq\ \d+:\ nobody\ cared
    | new\ suspected\ memory\ leaks | unregister_netdevice:\ waiting\ for | Out\ of\ memory:
    """,
    re.VERBOSE,
)


# After one of these the kernel is damaged, or a checker has switched itself off.
_LASTING_HARM = re.compile(
    r"""
    \bBUG:\ (?!soft\ lockup) | \bBUG\ \S+\ \( | \bOops\b | \bUBSAN: | Out\ of\ memory:
    | \bWARNING:\ (possible|inconsistent|suspicious|bad|held|\S+-safe) | turning\ off\ the\ locking
    """,
    re.VERBOSE,
)


def does_lasting_harm(text: str) -> bool:
    return bool(_LASTING_HARM.search(text))


def find_warning(text: str) -> str | None:
    """The first warning in a piece of kernel log, with the lines that follow it."""
    lines = text.splitlines()
    for index, line in enumerate(lines):
        if _WARNING.search(line):
            return "\n".join(lines[index : index + _REPORT_LINES])
    return None


def last_word(text: str) -> str:
    """Why a kernel stopped: its panic or, if init has failed, what init said before it."""
    lines = text.strip().splitlines() or ["its console is empty"]
    panic = next((index for index, line in enumerate(lines) if "Kernel panic" in line), -1)
    return lines[panic - 1 if "Attempted to kill init" in lines[panic] and panic else panic].strip()


class Console:
    """The file into which QEMU writes the serial port. It outlives a kernel that has crashed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._taken = 0
        path.touch()

    def text(self) -> str:
        return _decode(self.path.read_bytes())

    def take_new(self) -> str:
        """The whole lines that have arrived since the last call."""
        with self.path.open("rb") as file:
            file.seek(self._taken)
            data = file.read()
        data = data[: data.rfind(b"\n") + 1]
        self._taken += len(data)
        return _decode(data)


def _decode(data: bytes) -> str:
    return data.decode(errors="replace").replace("\r", "")
