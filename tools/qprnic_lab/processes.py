# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Querying a program, and ending a process that is not our child."""

import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_POLL_SECONDS = 0.005


def query(*command: str | Path) -> str:
    """The stdout of a quick command, whatever its exit status."""
    done = subprocess.run(command, capture_output=True, timeout=120, check=False)
    return os.fsdecode(done.stdout)


@contextmanager
def ending(pid: int, signal_number: int, seconds: float) -> Iterator[None]:
    """After the block, send the signal unless the process has ended, and wait until it has."""
    try:
        # This refers to the same process even if its PID is reused. conda's Python has no pidfds.
        status = os.open(f"/proc/{pid}/stat", os.O_RDONLY)
    except (FileNotFoundError, ProcessLookupError):
        status = None
    try:
        yield
    finally:
        if status is not None:
            _end(pid, status, signal_number, time.monotonic() + seconds)


def _end(pid: int, status: int, signal_number: int, deadline: float) -> None:
    with open(status, "rb", buffering=0), suppress(ProcessLookupError):
        if _runs(status):
            os.kill(pid, signal_number)
        while _runs(status) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)


def _runs(status: int) -> bool:
    state = os.pread(status, 4096, 0).rpartition(b")")[2].split()[0]
    return state not in (b"Z", b"X")
