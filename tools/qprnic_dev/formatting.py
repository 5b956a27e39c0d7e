# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""make format. The driver is left alone: checkpatch judges it, not a formatter."""

import subprocess
from pathlib import Path

from qprnic_lab import build_root
from qprnic_lab.paths import CHECKOUT

from . import dependencies, linters, sources

_SECONDS = 300


def main() -> int:
    build_root.install(dependencies.TESTING)
    ruff = linters.RUFF.program()
    jobs: list[tuple[list[str | Path], list[Path]]] = [
        ([ruff, "check", "--quiet", "--select=I", "--fix"], sources.python()),
        ([ruff, "format", "--quiet"], sources.python()),
        (["clang-format", "-i"], sources.user_c()),
    ]
    return max(
        subprocess.run([*command, *files], cwd=CHECKOUT, timeout=_SECONDS, check=False).returncode
        for command, files in jobs
        if files
    )
