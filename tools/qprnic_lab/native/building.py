# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Building the folder of parts that plug and --native use. This needs no root, and loads nothing.

qprnic.ko, qprnic_slot.ko   for one kernel
programs/                   qprnicd and more, for any distribution
programs/files/             what a node has in /run/qprnic beside its helpers
providers/                  a store of providers
bytecode/                   for a guest, the lab itself and what it imports, compiled
"""

import os
import platform
import shutil
import sys
from pathlib import Path

from .. import product
from ..in_guest import frames
from ..messages import LabError
from ..paths import ALIASES, BUILD, HOST_CHECKOUT, LAUNCHER
from ..prepare import packages
from ..prepare.kernels import Kernel
from ..processes import query
from ..steps import digest, locked
from ..tracing import CHART_LIBRARY
from . import checks, programs

VARIABLE = "QPRNIC_PARTS"

_TOP = BUILD / "plug"


def _link(link: Path, target: Path) -> None:
    """Relative within the checkout, which may have another name outside the build root."""
    text = os.path.relpath(target, link.parent) if target.is_relative_to(BUILD) else str(target)
    with locked(BUILD / "lock", "building"):
        if not link.is_symlink() or os.readlink(link) != text:
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(text)


def portable_programs() -> Path:
    """Call it in the build root."""
    packages.install(packages.COMPILERS, packages.GUEST)
    qprnicd = product.adapter()
    linked = [qprnicd, qprnicd.with_name("qprnicctl"), Path("/usr/bin/socat")]
    standalone = [
        Path("/usr/bin/busybox"),
        product.agent(),
        product.perftest_hooks(),
        product.ssh(),
        product.watcher(),
        CHART_LIBRARY,
    ]
    sources = (*linked, *standalone, Path(programs.__file__))
    state = digest([(each.name, each.stat().st_mtime_ns) for each in sources])
    folder = _TOP / "programs"
    with locked(BUILD / "lock", "building"):
        if not (folder / state).exists():
            shutil.rmtree(folder, ignore_errors=True)
            programs.bundle(linked, folder)
            (folder / "files").mkdir()
            for file in standalone:
                shutil.copy(file, folder / "files")
            # Whatever the umask, every user must be able to run them.
            for path in (folder, *folder.rglob("*")):
                path.chmod(0o755)
            (folder / state).touch()
    return folder


def _assemble(kernel: Kernel, with_modules: bool) -> Path:
    folder = _TOP / kernel.name
    for module in (product.driver(kernel), product.slot(kernel)) if with_modules else ():
        _link(folder / module.name, module)
    _link(folder / "programs", _TOP / "programs")
    return folder


def for_guest(kernel: Kernel) -> Path:
    """The parts for a guest of the lab, which could not build them in a bearable time."""
    kernel.require("CONFIG_ARCH_HAS_DMA_OPS", "the software slot")
    portable_programs()
    folder = _assemble(kernel, with_modules=True)
    _link(folder / "providers", Path(frames.PROVIDERS))
    importing = f"import sys; sys.path.insert(0, {str(LAUNCHER.parent)!r}); import qprnic_lab.cli"
    query(sys.executable, "-I", "-X", f"pycache_prefix={_TOP / 'bytecode'}", "-c", importing)
    _link(folder / "bytecode", _TOP / "bytecode")
    return folder


def for_running_kernel(with_modules: bool) -> Path:
    """The folder with the modules, which only the machine's own compiler can build."""
    if with_modules and HOST_CHECKOUT in ALIASES:
        raise LabError(
            f"Linux cannot build modules in {HOST_CHECKOUT}, since that path has a space or the "
            "like; move the folder"
        )
    headers = checks.headers()
    kernel = Kernel(f"running-{platform.release()}", Path(), headers, headers.parent)
    return _assemble(kernel, with_modules)
