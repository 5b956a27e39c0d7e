# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Environments of conda-forge's packages."""

from pathlib import Path

from qprnic_lab import build_root
from qprnic_lab.paths import BUILD, CACHE

from .programs import output

# Debian has no micromamba, so "make test-long" copies the host's to here.
_MICROMAMBA = BUILD / "micromamba"


def create(prefix: Path, *packages: str, used_at: str | None = None) -> Path:
    """`used_at` is the environment's path in the root that it is put into."""
    assert _MICROMAMBA.exists(), "put micromamba on the host's PATH, and run make test-long"
    output(
        *(_MICROMAMBA, "create", "--yes", "--quiet", "--no-rc", "--always-copy"),
        *(f"--root-prefix={CACHE / 'conda-packages'}", f"--prefix={prefix}"),
        *("--override-channels", "--channel=conda-forge"),
        f"--ssl-verify={build_root.HOST_CERTIFICATES}",
        *([f"--relocate-prefix={used_at}"] if used_at else []),
        *packages,
    )
    return prefix
