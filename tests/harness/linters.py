# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A linter whose version was not tested cannot fail a checkout that nobody has changed."""

import warnings
from collections.abc import Sequence
from pathlib import Path

from harness import programs
from qprnic_dev.linters import SPARSE, Linter
from qprnic_lab.paths import CHECKOUT


def _changed_files() -> set[Path]:
    """The files that differ from the commit that was cloned."""
    git = ("git", "-c", "safe.directory=*")
    upstream = programs.output(*git, "branch", "--points-at=HEAD", "--format=%(upstream)").split()
    names = programs.output(*git, "diff", "--name-only", "--merge-base", [*upstream, "HEAD"][0])
    names += programs.output(*git, "ls-files", "--others", "--exclude-standard")
    return {CHECKOUT / name for name in names.splitlines()}


def _warn(linter: Linter, findings: str) -> None:
    if findings:
        version = f"{linter.name} {linter.version()}, which is not the tested {linter.tested}"
        warnings.warn(f"{version}, found:\n{findings}", stacklevel=2)


def assert_accepted(linter: Linter, arguments: Sequence[str], files: Sequence[Path]) -> None:
    if not linter.is_tested():
        _warn(linter, programs.complaints(linter.program(), *arguments, *files))
        files = sorted(_changed_files() & set(files))
    if files:
        programs.assert_clean(linter.program(), *arguments, *files)


def build_under_latest_sparse(*make: str | Path) -> None:
    """Debian 13's own sparse does not move, and checks the same files on the lts kernel."""
    checked = (*make, f"CHECK={SPARSE.program()}")
    if SPARSE.is_tested():
        programs.assert_clean(*checked, "C=1")
    else:
        programs.assert_clean(*make)
        _warn(SPARSE, programs.complaints(*checked, "C=2"))
