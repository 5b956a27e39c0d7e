# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Turning any exception into one line and an exit status, in place of a traceback."""

import os
import shlex
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from . import storage
from .messages import LabError, error_line, say
from .prepare import root, versions

LAB_FAILED = 125


def describe(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    if isinstance(error, subprocess.CalledProcessError):
        said = os.fsdecode(error.stderr or "")
        return f"{shlex.join(map(str, error.cmd))} failed: {error_line(said)}"
    if isinstance(error, LabError | OSError | subprocess.SubprocessError):
        return str(error)
    frames = traceback.extract_tb(error.__traceback__)
    place = next((f for f in reversed(frames) if "/qprnic_" in f.filename), frames[-1])
    kind = type(error).__name__
    return f"a bug in the lab, at {Path(place.filename).name}:{place.lineno}: {kind}: {error}"


def _fail(error: Exception) -> int:
    """End with one line that names the failure, and a full disk or an untested version."""
    summary, _, details = describe(error).partition("\n")
    if details:
        say(f"{summary}\n{details}")
    summary = summary.rstrip(":")
    # The checks below read the cache, and a damaged cache may be what has failed.
    with suppress(OSError):
        if "is full" not in summary and (folder := storage.full_disk()):
            summary = f"the disk of {folder} is full; {summary}"
        if root.inside() and (untested := versions.untested()):
            summary += f"; Debian has moved on to {untested}"
    say(f"FAILED: {summary}")
    return LAB_FAILED


def _exit_on_signal(number: int, _frame: object) -> None:
    sys.exit(128 + number)


def _say_thread_failure(failure: threading.ExceptHookArgs) -> None:
    if isinstance(failure.exc_value, Exception):
        say(describe(failure.exc_value))


def run_program(main: Callable[[], int]) -> int:
    """Call a program's main function, and return the program's exit status."""
    threading.excepthook = _say_thread_failure
    signal.signal(signal.SIGTERM, _exit_on_signal)
    try:
        return main()
    except Exception as error:
        return _fail(error)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
