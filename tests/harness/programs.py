# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Running a program on the host's side, for its verdict."""

import subprocess
from pathlib import Path

from qprnic_lab.paths import CHECKOUT

_SECONDS = 600


def complaints(*command: str | Path) -> str:
    """All that a checker printed, if it was not both silent and successful."""
    done = subprocess.run(
        command,
        cwd=CHECKOUT,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=_SECONDS,
        check=False,
    )
    return done.stdout + (f"exit status {done.returncode}" if done.returncode else "")


def assert_clean(*command: str | Path) -> None:
    __tracebackhide__ = True
    if found := complaints(*command):
        raise AssertionError(found)
