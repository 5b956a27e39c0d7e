# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Where things live, on the host and inside the build root."""

import binascii
import os
import re
from pathlib import Path

INSIDE_VARIABLE = "QPRNIC_IN_ROOT"


def _cache() -> str:
    if chosen := os.environ.get("QPRNIC_CACHE"):
        return chosen
    return os.path.join(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "qprnic")


def _checkout() -> Path:
    """An installed lab works from a copy in the cache, where it can also build."""
    if not INSTALLED.exists():
        return Path(__file__).resolve().parents[2]
    installation = f"{INSTALLED} {INSTALLED.stat().st_ctime_ns}"
    return HOST_CACHE / f"installed-{binascii.crc32(os.fsencode(installation)):08x}"


# Where pip and dpkg put the rest of the product.
INSTALLED = Path(__file__).resolve().with_name("source")
HOST_CACHE = Path(os.path.realpath(os.path.expanduser(_cache())))
HOST_CHECKOUT = _checkout()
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
LAUNCHER = CHECKOUT / "tools/qprnic-lab"
BUILD = CHECKOUT / "build"
ROOT = CACHE / "root"
# In the build root, the user's files that the lab only reads are under this.
HOST_FILES = Path("/run/host-files")


def release() -> str:
    """The number of this release, which only the first line of debian/changelog holds."""
    changelog = (INSTALLED if INSTALLED.exists() else CHECKOUT) / "debian/changelog"
    return changelog.read_text().split()[1].strip("()")


def visible(path: Path) -> Path:
    """Where this process finds a file of the user's."""
    moved = HOST_FILES / path.relative_to(path.anchor)
    return moved if path.is_absolute() and moved.exists() else path


def on_host(text: str) -> str:
    """The text, with each path as the user knows it."""
    for folder, alias in ALIASES.items():
        text = text.replace(str(alias), str(folder))
    return text.replace(f"{HOST_FILES}/", "/").replace(str(HOST_FILES), "/")
