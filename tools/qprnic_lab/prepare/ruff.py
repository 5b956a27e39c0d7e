# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""ruff, which Debian 13 lacks."""

from pathlib import Path

from . import development


def program() -> Path:
    return development.program("ruff")
