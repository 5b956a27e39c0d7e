# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The warnings among a guest's kernel messages, and the files that hold those messages."""

import re
from pathlib import Path

# Marks a line that the lab itself adds to a kernel's log. Such a line counts as a warning.
LAB_PREFIX = "qprnic-lab: "

_WARNING_LINES = 70
# Only the start of a message counts, since the rest may quote a process's name or a path.
# The notices that an out-of-tree module taints the kernel are no warnings.
_WARNING = re.compile(
    rf"""^(?:(?:\[[^]]*\])+\ )?(?:
    WARNING:\ | (?:watchdog:\ )?BUG:\ | BUG\ \S+\ \( | kernel\ BUG\ at | Oops\b | Kernel\ panic
    | UBSAN: | general\ protection\ fault, | -*\[\ cut\ here\ \] | Call\ Trace: | Out\ of\ memory:
    | INFO:\ task\ .*blocked | (?:rcu:\ )?INFO:\ .*detected\ (?:expedited\ )?stall
    | INFO:\ trying\ to\ register\ non-static\ key | irq\ \d+:\ nobody\ cared
    | kmemleak:\ \d+\ new\ suspected | unregister_netdevice:\ waiting\ for | {re.escape(LAB_PREFIX)}
    )""",
    re.VERBOSE,
)


# After one of these the kernel is damaged, or a checker has switched itself off.
_DAMAGE = re.compile(
    r"""
    \bBUG:\ (?!soft\ lockup) | \bBUG\ \S+\ \( | \bOops\b | \bUBSAN: | Out\ of\ memory:
    | \bWARNING:\ (possible|inconsistent|suspicious|bad|held|\S+-safe) | turning\ off\ the\ locking
    """,
    re.VERBOSE,
)


def shows_damaged_kernel(text: str) -> bool:
    return bool(_DAMAGE.search(text))


def find_warning(text: str) -> str | None:
    """The first warning in a piece of kernel log, with the lines that follow it."""
    lines = text.splitlines()
    for index, line in enumerate(lines):
        if _WARNING.search(line):
            return "\n".join(lines[index : index + _WARNING_LINES])
    return None


def stop_message(text: str) -> str:
    """Why a kernel stopped: its panic or, if init has failed, what init said before it."""
    lines = text.strip().splitlines() or ["its console is empty"]
    panic = next((index for index, line in enumerate(lines) if "Kernel panic" in line), -1)
    return lines[panic - 1 if "Attempted to kill init" in lines[panic] and panic else panic].strip()


class LogFile:
    """A file that grows, such as the console, which outlives a kernel that has crashed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        path.touch()
        self._taken = self.size()

    def size(self) -> int:
        return self.path.stat().st_size

    def text(self, offset: int = 0) -> str:
        return _decode(self._read(offset))

    def take_new(self) -> str:
        """The lines that have arrived since the last call."""
        data = self._read(self._taken)
        self._taken += len(data)
        return _decode(data)

    def _read(self, offset: int) -> bytes:
        """Whole lines only."""
        with self.path.open("rb") as file:
            file.seek(offset)
            data = file.read()
        return data[: data.rfind(b"\n") + 1]


def _decode(data: bytes) -> str:
    return data.decode(errors="replace").replace("\r", "")
