# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The little that the lab asks of the host: a few programs, and its apt configuration."""

import os
import platform
import re
import shutil
import subprocess
import sys

from ..report import LabError, say

APT_SECONDS = 900


def require(packages_by_program: dict[str, str]) -> None:
    """Install the package of each missing program. This is the lab's only use of sudo."""
    if platform.machine() != "x86_64":
        raise LabError(f"the lab needs an x86-64 host, and this one is {platform.machine()}")
    missing = [name for program, name in packages_by_program.items() if not shutil.which(program)]
    if not missing:
        return
    names = " ".join(missing)
    sudo = [] if os.geteuid() == 0 else ["sudo"]
    if not all(shutil.which(program) for program in [*sudo, "apt-get"]):
        raise LabError(f"this host lacks {names}; as root, run: apt-get install {names}")
    say(f"installing on the host, with {' '.join([*sudo, 'apt-get'])}: {names}")
    # One broken third-party source fails the update, and need not stop the installation.
    _apt_get(sudo, "update")
    if not _apt_get(sudo, "install", "--yes", "--no-install-recommends", *missing):
        raise LabError(f"could not install {names}; as root, run: apt-get install {names}")


def _apt_get(sudo: list[str], *arguments: str) -> bool:
    command = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq", *arguments]
    try:
        done = subprocess.run(command, stdout=sys.stderr, timeout=APT_SECONDS, check=False)
    except subprocess.TimeoutExpired:
        return False
    return done.returncode == 0


def _query(*command: str) -> list[str]:
    if not shutil.which(command[0]):
        return []
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    return done.stdout.splitlines()


def debian_mirror() -> str | None:
    """The mirror from which the host takes Debian itself, if it does."""
    mirrors = _query(
        "apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian"
    )
    return next((uri for uri in mirrors if uri.startswith(("http://", "https://"))), None)


def apt_network_settings() -> list[str]:
    """The lines of the host's apt configuration that it needs to reach its mirror."""
    wanted = re.compile(r"Acquire::(https?::Proxy(::\S+)?|Check-Date|Check-Valid-Until) ", re.I)
    return [line for line in _query("apt-config", "dump") if wanted.match(line)]
