# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The build root: a Debian 13 tree in which everything is built and run, and guests boot."""

import os
import shutil
import tempfile
from pathlib import Path

from ..messages import LabError
from ..paths import CACHE, INSIDE_VARIABLE, ROOT
from ..steps import Step, keep, locked
from . import mirror

SUITE = "trixie"
BACKPORTS = f"{SUITE}-backports"

HOST_CERTIFICATES = "/run/host-certificates.crt"
SEARCH_PATH = "/usr/local/bin:/usr/sbin:/usr/bin"
# Debian 13's public keys, for a host whose keyring is missing or older than they are.
KEYS = Path(__file__).with_name("debian-13.asc")

_HOST_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")
_DPKG_OPTIONS = (
    "force-unsafe-io",
    "path-exclude=/usr/share/man/*",
    "path-exclude=/usr/share/locale/*",
)
# Given no mirror, mmdebstrap adds the suites of updates, and may name the host's keyring. With
# only its first source, the root is the same on every host.
_FIRST_SOURCE_ALONE = r"""sed -i '1!d; s/\[signed-by=[^]]*\] *//' "$1/etc/apt/sources.list" """


def inside() -> bool:
    return INSIDE_VARIABLE in os.environ


def require_inside() -> None:
    if not inside():
        raise LabError("this runs inside the build root; use: tools/qprnic-lab exec -- COMMAND")


def create() -> None:
    """Make the build root or, if it exists, switch it to the mirror that the user has named."""
    title = f"making a Debian 13 root in {CACHE}"
    chosen = mirror.chosen()
    if keep(ROOT).exists() and chosen in (None, mirror.of_root(ROOT)):
        return
    with locked(CACHE / "locks" / "root", title):
        if not ROOT.exists():
            partial = CACHE / "root.partial"
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            bootstrap(Step("root", title), partial)
            partial.rename(ROOT)
        elif chosen:
            _use_mirror(ROOT, chosen)


def bootstrap(step: Step, folder: Path, *mmdebstrap_options: str) -> None:
    """Fill an empty folder with the least of Debian that can install the rest."""
    # By way of an archive, so that every file belongs to the user, who can then delete the cache.
    archive = folder.with_suffix(".tar")
    uri = mirror.chosen() or mirror.of_host()
    # Not in the cache, which the other user ids that mmdebstrap takes may be unable to read.
    with tempfile.TemporaryDirectory(dir="/tmp") as keys:
        os.chmod(keys, 0o755)
        for keyring in filter(Path.exists, (KEYS, _HOST_KEYRING)):
            os.chmod(shutil.copy(keyring, keys), 0o644)
        step.run(
            *("mmdebstrap", "--variant=apt", "--include=python3,fakeroot"),
            *(f"--keyring={keys}", f"--setup-hook={_FIRST_SOURCE_ALONE}"),
            *(f"--aptopt={line}" for line in mirror.apt_network_settings()),
            *(f"--dpkgopt={option}" for option in _DPKG_OPTIONS),
            *(*mmdebstrap_options, SUITE, str(archive)),
            *([mirror.source_line("deb", uri, SUITE).strip()] if uri else []),
        )
    step.run("tar", "-xf", archive, "-C", folder, "--no-same-owner", "--exclude=./dev/*")
    archive.unlink()
    _configure_apt(folder)
    (folder / "etc/hosts").write_text("127.0.0.1 localhost\n::1 localhost\n")


def _use_mirror(folder: Path, uri: str) -> None:
    # By a rename, so that neither a full disk nor another lab can leave or find half a list.
    new = folder / "etc/apt/sources.new"
    pairs = [(kind, suite) for suite in (SUITE, BACKPORTS) for kind in ("deb", "deb-src")]
    new.write_text("".join(mirror.source_line(kind, uri, suite) for kind, suite in pairs))
    new.replace(new.with_suffix(".list"))


def _configure_apt(folder: Path) -> None:
    _use_mirror(folder, mirror.of_root(folder))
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
