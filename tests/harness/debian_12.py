# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Older releases of what users combine the product with."""

from pathlib import Path

from qprnic_lab import build_root
from qprnic_lab.build_root import Step, cached


def files(*packages: str) -> Path:
    """A folder into which these packages of Debian 12 are unpacked."""

    def fetch(step: Step, folder: Path) -> None:
        options = build_root.apt_options_for(step, folder / "apt", "deb", "bookworm")
        names = (f"{name}/bookworm" for name in packages)
        step.run("apt-get", *options, "download", *names, cwd=folder)
        for package in folder.glob("*.deb"):
            step.run("dpkg-deb", "--extract", package, folder)

    return cached("debian-12", packages, f"fetching Debian 12's {packages[0]}", fetch)
