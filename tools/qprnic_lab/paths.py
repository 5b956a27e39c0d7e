# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Where things live, on the host and inside the build root."""

import os
import re
from pathlib import Path

INSIDE_VARIABLE = "QPRNIC_IN_ROOT"


def _cache() -> str:
    if chosen := os.environ.get("QPRNIC_CACHE"):
        return chosen
    return os.path.join(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "qprnic")


HOST_CHECKOUT = Path(__file__).resolve().parents[2]
HOST_CACHE = Path(os.path.realpath(os.path.expanduser(_cache())))
# make cannot cope with a space or the like in a path, so such a folder gets a second name.
ALIASES = {
    folder: Path("/run") / name
    for folder, name in ((HOST_CHECKOUT, "qprnic-checkout"), (HOST_CACHE, "qprnic-cache"))
    if not re.fullmatch(r"[\w./-]+", str(folder), re.ASCII)
}


def _here(folder: Path) -> Path:
    return ALIASES.get(folder, folder) if INSIDE_VARIABLE in os.environ else folder


CHECKOUT = _here(HOST_CHECKOUT)
CACHE = _here(HOST_CACHE)
PACKAGE = CHECKOUT / "tools/qprnic_lab"
BUILD = CHECKOUT / "build"
ROOT = CACHE / "root"


def on_host(text: str) -> str:
    """The text, with each path as the user knows it."""
    for folder, alias in ALIASES.items():
        text = text.replace(str(alias), str(folder))
    return text
