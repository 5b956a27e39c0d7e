# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Running a program on the host's side, for what it prints."""

import subprocess
from pathlib import Path

from qprnic_lab.paths import CHECKOUT

_SECONDS = 800


def output(*command: str | Path) -> str:
    """The stdout of a command that must succeed."""
    done = subprocess.run(
        command,
        cwd=CHECKOUT,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=_SECONDS,
        check=False,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
