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


def find_warning(text: str) -> str | None:
    """The first warning in a piece of kernel log, with the lines that follow it."""
    lines = text.splitlines()
    for index, line in enumerate(lines):
        if _WARNING.search(line):
            return "\n".join(lines[index : index + _REPORT_LINES])
    return None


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
