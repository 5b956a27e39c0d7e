# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""How far a sweep has come: a bar on a terminal, and a line for each case in a log."""

import os
import sys
import time

from ..messages import printable, progress
from .results import FAILED, PASSED, Result

_BAR_WIDTH = 20
_USUAL_COLUMNS = 80


def bar(done: int, total: int, failed: int, seconds_left: float | None) -> str:
    filled = _BAR_WIDTH * done // total
    text = f"[{'#' * filled}{'.' * (_BAR_WIDTH - filled)}] {done}/{total}, {failed} failed"
    if seconds_left is None:
        return text
    minutes, seconds = divmod(round(seconds_left), 60)
    return f"{text}, {minutes}:{seconds:02} left"


class Progress:
    def __init__(self, total: int, deadline: float) -> None:
        self._total = total
        self._deadline = deadline
        self._done = self._failed = 0
        self._seconds = 0.0
        self._has_bar = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"

    def begin(self, case: object) -> None:
        left = None
        if self._done:
            left = self._seconds / self._done * (self._total - self._done)
            left = max(0, min(left, self._deadline - time.monotonic()))
        self._draw(f"{bar(self._done, self._total, self._failed, left)}: {case}")

    def end(self, result: Result) -> None:
        self._done += 1
        self._failed += result.outcome == FAILED
        self._seconds += result.seconds
        self.erase()
        if not self._has_bar or result.outcome != PASSED:
            said = f"{result.outcome.replace('-', ' ')} ({result.note})"
            progress.note(f"{self._done}/{self._total} {result.case}: {said}")

    def erase(self) -> None:
        self._draw("")

    def _draw(self, line: str) -> None:
        if self._has_bar:
            columns = os.get_terminal_size(sys.stderr.fileno()).columns or _USUAL_COLUMNS
            print(f"\r{printable(line)[: columns - 1]}\x1b[K", end="", file=sys.stderr, flush=True)
