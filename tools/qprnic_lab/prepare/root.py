# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The build root: a Debian 13 tree in which everything is built and run, and guests boot."""

import os
import shutil
from pathlib import Path

from ..paths import CACHE, ROOT
from ..report import LabError
from ..steps import Step, locked
from . import host

SUITE = "trixie"
BACKPORTS = f"{SUITE}-backports"

INSIDE_VARIABLE = "QPRNIC_IN_ROOT"
HOST_CERTIFICATES = "/run/host-certificates.crt"
SEARCH_PATH = "/usr/local/bin:/usr/sbin:/usr/bin"

_DPKG_OPTIONS = (
    "force-unsafe-io",
    "path-exclude=/usr/share/man/*",
    "path-exclude=/usr/share/locale/*",
)


def inside() -> bool:
    return INSIDE_VARIABLE in os.environ


def require_inside() -> None:
    if not inside():
        raise LabError("this runs inside the build root; use: tools/qprnic-lab exec -- COMMAND")


def create() -> None:
    if ROOT.exists():
        return
    title = f"making a Debian {SUITE} root in {CACHE} (about a minute)"
    with locked(CACHE / "locks" / "root", title):
        if ROOT.exists():
            return
        host.require({"mmdebstrap": "mmdebstrap"})
        if os.geteuid() != 0:
            host.require({"newuidmap": "uidmap"})
        partial = CACHE / "root.partial"
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir()
        bootstrap(Step("root", title), partial)
        partial.rename(ROOT)


def bootstrap(step: Step, folder: Path, *mmdebstrap_options: str) -> None:
    """Fill an empty folder with the least of Debian that can install the rest."""
    # By way of an archive, so that every file belongs to the user, who can then delete the cache.
    archive = folder.with_suffix(".tar")
    mirror = host.debian_mirror()
    step.run(
        "mmdebstrap",
        "--variant=apt",
        "--include=python3,fakeroot",
        *(f"--aptopt={line}" for line in host.apt_network_settings()),
        *(f"--dpkgopt={option}" for option in _DPKG_OPTIONS),
        *mmdebstrap_options,
        SUITE,
        archive,
        *([mirror] if mirror else []),
    )
    step.run("tar", "-xf", archive, "-C", folder, "--no-same-owner", "--exclude=./dev/*")
    archive.unlink()
    _configure_apt(folder)
    (folder / "etc/hosts").write_text("127.0.0.1 localhost\n::1 localhost\n")


def mirror_of(folder: Path) -> str:
    """The mirror that a root was made from: the host's, or else mmdebstrap's default."""
    *_, uri, _, _ = (folder / "etc/apt/sources.list").read_text().splitlines()[0].split()
    return uri


def _configure_apt(folder: Path) -> None:
    mirror = mirror_of(folder)
    (folder / "etc/apt/sources.list").write_text(
        "".join(
            f"{kind} {mirror} {suite} main\n"
            for suite in (SUITE, BACKPORTS)
            for kind in ("deb", "deb-src")
        )
    )
    (folder / "etc/apt/apt.conf.d/90qprnic").write_text(
        'APT::Install-Recommends "false";\n'
        'APT::Sandbox::User "root";\n'
        'Acquire::Languages "none";\n'
        'Acquire::Retries "3";\n'
        f'Acquire::https::CAInfo "{HOST_CERTIFICATES}";\n'
    )
    # Installing a package must not start its service.
    policy = folder / "usr/sbin/policy-rc.d"
    policy.write_text("#!/bin/sh\nexit 101\n")
    policy.chmod(0o755)
