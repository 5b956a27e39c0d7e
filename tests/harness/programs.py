# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Running a program on the host's side, for its verdict or for what it prints."""

import os
import subprocess
from pathlib import Path

from qprnic_lab import last_lines
from qprnic_lab.paths import CHECKOUT

_SECONDS = 800
_LINES_QUOTED = 60


def _run(command: tuple[str | Path, ...], stderr: int) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command,
        cwd=CHECKOUT,
        env=os.environ | {"PWD": str(CHECKOUT)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=stderr,
        text=True,
        errors="replace",
        timeout=_SECONDS,
        check=False,
    )


def output(*command: str | Path, stderr: int = subprocess.PIPE) -> str:
    """The stdout of a command that must succeed."""
    done = _run(command, stderr)
    assert done.returncode == 0, last_lines(done.stdout + (done.stderr or ""), _LINES_QUOTED)
    return done.stdout


def complaints(*command: str | Path) -> str:
    """All that a checker printed, if it was not both silent and successful."""
    done = _run(command, subprocess.STDOUT)
    return done.stdout + (f"exit status {done.returncode}" if done.returncode else "")


def assert_clean(*command: str | Path) -> None:
    __tracebackhide__ = True
    if found := complaints(*command):
        raise AssertionError(found)
