# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The lab's errors, progress and notes. They go to stderr, as stdout is for the user's command."""

import re
import sys
import time
from collections.abc import Sequence

from .paths import on_host

_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
# How tools mark the line that says what went wrong, the most telling first.
_ERROR_PATTERNS = (
    r"No space left on device|Disk quota exceeded|Kernel panic",
    r"^(E|FATAL|bwrap|sudo|qemu-system-\w+): |\b(error|ERROR): |^dpkg: error",
    r"Can't locate|[Nn]ot found|No such file|Permission denied|undefined reference",
)


class LabError(Exception):
    """A failure. Its first line names the cause and, where there is one, the fix."""


class Progress:
    """Numbers the steps of one command, and times them from its start."""

    def __init__(self) -> None:
        self.started = time.monotonic()
        self.steps = 0

    def step(self, title: str) -> None:
        self.steps += 1
        self.note(f"step {self.steps}: {title}")

    def note(self, text: str) -> None:
        minutes, seconds = divmod(int(time.monotonic() - self.started), 60)
        say(f"[{minutes}:{seconds:02}] {text}")


progress = Progress()


def printable(text: str) -> str:
    """Escape control characters, with which a path or a log could command the terminal."""
    return _CONTROL_CHARACTER.sub(lambda found: repr(found[0])[1:-1], on_host(text))


def say(message: str) -> None:
    print(f"qprnic-lab: {printable(message)}", file=sys.stderr, flush=True)


def print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print(printable("  ".join(map(str.ljust, row, widths)).rstrip()))


def last_lines(text: str, count: int = 20) -> str:
    """The end of a log, indented for quoting in a message."""
    return "\n".join(f"    {line}" for line in text.splitlines()[-count:])


def error_line(log: str) -> str:
    """The one line of a failed program's output that best says why."""
    lines = [line.strip() for line in log.splitlines() if line.strip()]
    for pattern in _ERROR_PATTERNS:
        if found := next((line for line in lines if re.search(pattern, line)), None):
            return found
    own = [line for line in lines if not line.startswith(("make", "bsdtar: Error exit"))]
    return (own or lines or ["it said nothing"])[-1]
