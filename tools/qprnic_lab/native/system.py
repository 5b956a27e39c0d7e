# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Running the administrator's programs, and waiting for what they cause."""

import os
import shlex
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from ..messages import LabError, error_line
from .checks import SEARCH_PATH

SECONDS = 120
_POLL_SECONDS = 0.02
_Value = TypeVar("_Value")


def run(*command: str | Path, feed: str = "") -> str:
    words = list(map(str, command))
    done = subprocess.run(
        words,
        input=feed,
        capture_output=True,
        text=True,
        errors="replace",
        env=os.environ | {"PATH": SEARCH_PATH},
        timeout=SECONDS,
        check=False,
    )
    if done.returncode:
        raise LabError(f"{shlex.join(words)} failed: {error_line(done.stderr)}")
    return done.stdout


def wait_for(find: Callable[[], _Value | None], what: str, seconds: float = SECONDS) -> _Value:
    """The first true value that `find` returns."""
    deadline = time.monotonic() + seconds
    while not (found := find()):
        if time.monotonic() > deadline:
            raise LabError(f"waited {seconds:g} s in vain for {what}")
        time.sleep(_POLL_SECONDS)
    return found


def has_udev() -> bool:
    return Path("/run/udev/control").exists()
