# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Where root gets the modules, the programs and the providers for this machine."""

import os
import platform
import pwd
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..messages import LabError
from ..paths import release
from ..prepare.host import Checks
from ..processes import query
from . import building, checks, modules

_PACKAGE = Path(__file__).parents[1]
_PACKAGED_PROVIDER = Path("/etc/libibverbs.d/qprnic.driver")
_NAMES = (modules.DRIVER, modules.SLOT)


@dataclass(frozen=True)
class Parts:
    folder: Path  # as building.py lays it out
    can_build: bool  # whether this machine has built them, and so can build more providers

    @property
    def modules(self) -> list[Path]:
        return signed_modules() or [self.folder / f"{name}.ko" for name in _NAMES]

    @property
    def programs(self) -> Path:
        return (self.folder / "programs").resolve()

    @property
    def providers(self) -> Path:
        return (self.folder / "providers").resolve()


def signed_modules() -> list[Path]:
    """This release's modules as DKMS has built and signed them, or none."""
    folder = Path("/lib/modules", platform.release(), "updates/dkms")
    files = [file for name in _NAMES for file in folder.glob(f"{name}.ko*")]
    modinfo = shutil.which("modinfo", path=checks.SEARCH_PATH)
    if len(files) != len(_NAMES) or not modinfo:
        return []
    return files if set(query(modinfo, "--field=version", *files).split()) == {release()} else []


def packaged_programs() -> Path | None:
    """The folder of qprnicd, if the packages or "make install" have installed this release."""
    qprnicd = shutil.which("qprnicd", path="/usr/local/bin:/usr/bin")
    if not (qprnicd and _PACKAGED_PROVIDER.exists() and signed_modules()):
        return None
    is_ours = query(qprnicd, "--version").startswith(f"qprnicd {release()},")
    return Path(qprnicd).parent if is_ours else None


def checks_for_building() -> Checks:
    return {**({} if signed_modules() else checks.FOR_MODULES), **checks.FOR_PROVIDERS}


def are_given() -> bool:
    """Whether they were built beforehand, as for a guest, so that nothing has to be built here."""
    return bool(os.environ.get(building.VARIABLE))


def needed_checks() -> Checks:
    return {**checks.FOR_LOADING, **({} if are_given() else checks_for_building())}


def get() -> Parts:
    if not (given := os.environ.get(building.VARIABLE)):
        return Parts(build("--native"), can_build=True)
    if not Path(given, "programs").is_dir():
        raise LabError(
            f"{building.VARIABLE} is {given}, which qprnic-lab build --native did not make"
        )
    return Parts(Path(given), can_build=False)


def build(*options: str) -> Path:
    """Run "qprnic-lab build", and return the path that it prints.

    It runs as the owner of the lab's files. So under sudo it uses that user's cache, and leaves
    no files of root's in the checkout.
    """
    script = "import sys; from qprnic_lab import cli; sys.exit(cli.main())"
    variables, identity = _as_owner()
    # It inherits stderr for its progress. Each of its steps has a deadline.
    done = subprocess.run(
        [sys.executable, "-Bc", script, "build", *options],
        stdout=subprocess.PIPE,
        cwd="/",
        env=variables | {"PYTHONPATH": str(_PACKAGE.parent)},
        check=False,
        **identity,
    )
    if done.returncode:
        raise LabError("the build failed; its own message is above")
    return Path(os.fsdecode(done.stdout).splitlines()[-1])


def _as_owner() -> tuple[dict[str, str], dict[str, Any]]:
    """The environment, and the arguments with which subprocess changes the user."""
    uid = _PACKAGE.stat().st_uid
    try:
        owner = pwd.getpwuid(uid) if uid != os.geteuid() else None
    except KeyError:
        owner = None
    if not owner:
        return dict(os.environ), {}
    variables = {"HOME": owner.pw_dir, "USER": owner.pw_name, "LOGNAME": owner.pw_name}
    groups = os.getgrouplist(owner.pw_name, owner.pw_gid)
    return os.environ | variables, {"user": uid, "group": owner.pw_gid, "extra_groups": groups}
