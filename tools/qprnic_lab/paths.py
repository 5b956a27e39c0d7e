# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Where things live. Each path is the same on the host and inside the build root."""

import os
from pathlib import Path


def _cache() -> Path:
    if chosen := os.environ.get("QPRNIC_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "qprnic"


PACKAGE = Path(__file__).resolve().parent
CHECKOUT = PACKAGE.parent.parent
BUILD = CHECKOUT / "build"
CACHE = _cache().resolve()
ROOT = CACHE / "root"
