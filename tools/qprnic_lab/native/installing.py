# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The files through which the machine's programs and containers find plugged cards."""

import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

from ..in_guest import cdi
from .changes import Changes
from .parts import Parts

# Not in /run, which Debian mounts noexec. So these outlast a reboot, until the next unplug.
_HOME = Path("/usr/local/lib/qprnic-plug")
_LINKS = {
    Path("/usr/local/bin/qprnicctl"): _HOME / "programs/bin/qprnicctl",
    Path("/etc/libibverbs.d/qprnic-plug.driver"): _HOME / "qprnic.driver",
}


def _store(parts: Parts) -> Path:
    """A guest's own store stays where it is, since the guest's lab adds to it on demand."""
    return parts.providers if (parts.providers / "socket").exists() else _HOME / "providers"


def install(parts: Parts, changes: Changes) -> Path:
    """Copy the parts where every user can read them. Returns the folder of qprnicd."""
    changes.make_folder(_HOME.parent)
    shutil.copytree(parts.programs, _HOME / "programs", symlinks=True)
    if (store := _store(parts)) != parts.providers:
        shutil.copytree(parts.providers, store, symlinks=True)
    (_HOME / "qprnic.driver").write_text(f"driver {store}/libqprnic\n")
    for link, target in _LINKS.items():
        if not os.path.lexists(link):
            changes.make_folder(link.parent)
            link.symlink_to(target)
    return _HOME / "programs/bin"


def offer_to_containers(parts: Parts | None, devs: Sequence[str], changes: Changes) -> None:
    """With the packages there are no `parts`, and a container needs a provider of its own."""
    launcher = []
    if parts and parts.can_build:
        kept = [f"{name}={text}" for name, text in os.environ.items() if name.startswith("QPRNIC_")]
        searching = f"PYTHONPATH={Path(__file__).parents[2]}"
        launcher = ["env", *kept, searching, sys.executable, "-Bm", f"{__package__}.hook"]
    # A guest that has a card of its own has a specification already.
    if cdi.SPECIFICATION.exists():
        changes.will_overwrite(cdi.SPECIFICATION)
    else:
        changes.will_create(cdi.SPECIFICATION)
    cdi.install(devs, _store(parts) if parts else None, launcher)


def uninstall() -> bool:
    """Returns whether there was anything."""
    for link, target in _LINKS.items():
        if link.is_symlink() and link.readlink() == target:
            link.unlink()
    if not _HOME.exists():
        return False
    shutil.rmtree(_HOME)
    return True
