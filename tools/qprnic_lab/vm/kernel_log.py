# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A guest's kernel log, as its agent reads it from /dev/kmsg, whatever the console shows."""

import re
from datetime import datetime, timezone
from pathlib import Path

from ..messages import LabError
from .console import LAB_PREFIX, LogFile, find_warning

# Linux gives no process's record the facility 0, which is the priority's upper bits.
_FIRST_USER_PRIORITY = 8
_RECORD = re.compile(rb"^(\d+),\d+,(\d+),[^;\n]*;(.*)$", re.MULTILINE)
_ESCAPE = re.compile(rb"\\x([0-9a-f]{2})")
# The bits of /proc/sys/kernel/tainted that stand for a fault.
_TAINTS = {4: "a machine check", 5: "a bad page", 7: "an oops", 9: "a warning", 14: "a soft lockup"}
_LOST = "lost messages may hide a warning; log less, or give --append log_buf_len=64M"


class KernelLog:
    """A file in the format of dmesg, with the host's time in front of each line."""

    def __init__(self, path: Path) -> None:
        self.file = LogFile(path)
        self._problem: str | None = None
        self._taint = 0
        self._has_just_warned = False

    def add(self, records: bytes) -> None:
        """Empty `records` mean that some were lost. A channel's reader calls this: never raise."""
        lines = [] if records else [LAB_PREFIX + _LOST]
        for priority, microseconds, escaped in _RECORD.findall(records):
            text = _ESCAPE.sub(lambda found: bytes([int(found[1], 16)]), escaped)
            first, *more = text.decode(errors="replace").splitlines() or [""]
            origin = "(user) " if int(priority) >= _FIRST_USER_PRIORITY else ""
            lines += [f"[{int(microseconds) / 1e6:12.6f}] {origin}{first}"]
            # Indented, so that no text within a record can pass for the start of a warning.
            lines += [f"    {line}" for line in more]
        now = datetime.now(timezone.utc).isoformat(timespec="microseconds")
        try:
            with self.file.path.open("a", encoding="utf-8") as file:
                file.writelines(f"{now} {line}\n" for line in lines)
        except OSError as error:
            self._problem = f"cannot write {self.file.path}: {error.strerror}"

    def lines(self, offset: int) -> list[tuple[datetime, str]]:
        """The lines from this offset in the file on, each with the time of its arrival."""
        return _parse(self.file.text(offset))

    def take_new(self, taint: int | None) -> str:
        """What has come since the last call, and a line for a fault that only `taint` shows."""
        if problem := self._problem:
            self._problem = None
            raise LabError(problem)
        text = "".join(f"{line}\n" for _, line in _parse(self.file.take_new()))
        taint = self._taint if taint is None else taint
        faults = [name for bit, name in _TAINTS.items() if (taint & ~self._taint) >> bit & 1]
        has_warned = bool(find_warning(text))
        # The kernel sets a flag after it prints the warning, and the last call may lie between.
        if faults and not has_warned and not self._has_just_warned:
            text += f"{LAB_PREFIX}the kernel's taint flags show {' and '.join(faults)}\n"
        self._taint, self._has_just_warned = taint, has_warned
        return text


def _parse(text: str) -> list[tuple[datetime, str]]:
    fields = (line.partition(" ") for line in text.splitlines())
    return [(datetime.fromisoformat(time), line) for time, _, line in fields]
