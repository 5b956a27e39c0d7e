# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Running tools/qprnic-lab as a user does."""

import os
import subprocess
from pathlib import Path

from qprnic_lab.paths import CHECKOUT
from qprnic_lab.prepare import root

LAUNCHER = CHECKOUT / "tools/qprnic-lab"
SECONDS = 600


def as_on_the_host() -> dict[str, str]:
    """An environment in which the launcher enters the build root anew, in its own namespaces."""
    return {name: value for name, value in os.environ.items() if name != root.INSIDE_VARIABLE}


def qprnic_lab(*arguments: str | Path, typed: str = "") -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [LAUNCHER, *arguments],
        input=typed,
        capture_output=True,
        text=True,
        timeout=SECONDS,
        check=False,
    )


def verdict(done: subprocess.CompletedProcess[str]) -> str:
    return done.stderr.splitlines()[-1].removeprefix("qprnic-lab: ")
