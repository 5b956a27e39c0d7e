# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The Python and the shell scripts."""

from harness.linters import assert_accepted
from harness.programs import assert_clean
from harness.quick import Unlinted
from qprnic_dev import sources
from qprnic_dev.linters import RUFF


def test_ruff_check() -> None:
    assert_accepted(RUFF, ["check", "--quiet"], sources.python())


def test_ruff_format() -> None:
    assert_accepted(RUFF, ["format", "--quiet", "--diff"], sources.python())


def test_mypy() -> None:
    assert_clean(
        "mypy", "--no-error-summary", "tools/qprnic_lab", "tools/qprnic_dev", "tools/qprnic-lab"
    )


def test_shellcheck(unlinted: Unlinted) -> None:
    with unlinted(sources.shell()) as files:
        if files:
            assert_clean("shellcheck", *files)
