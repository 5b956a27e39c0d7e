# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What must work once the lab is installed, whichever way."""

import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from guest.helpers.recipes import RECIPES
from harness.launcher import SECONDS, altered
from qprnic_lab.paths import CHECKOUT

from . import first_run


def check(python: Sequence[str | Path], launcher: Path, project: Path) -> None:
    """The demonstration and the plugin, on a host that has no checkout."""
    project.mkdir()
    shutil.copy(RECIPES / "test_loss.py", project)
    host = altered(f"unset PYTEST_ADDOPTS PYTEST_XDIST_WORKER; mount -t tmpfs none {CHECKOUT}")

    def run(*command: str | Path) -> str:
        return subprocess.check_output([*host, *command], cwd=project, text=True, timeout=SECONDS)

    first_run.check_results(run(*python, launcher, "demo"))
    assert " 1 passed in " in run(*python, "-m", "pytest")
