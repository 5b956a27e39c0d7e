# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The user's own kernel: a folder in which they have built it, or a source tree to build."""

import re
import shutil
from pathlib import Path

from ..messages import LabError
from ..paths import CACHE, visible
from ..steps import JOBS, Step, digest, keep, locked
from . import kconfig, kernels, packages, versions
from .kernels import Kernel

_OLDEST = "6.12"
_IMAGE = "arch/x86/boot/bzImage"


def _source_of(folder: Path) -> Path:
    return (folder / "source").resolve() if (folder / "source/Kconfig").exists() else folder


def _is_configured(folder: Path) -> bool:
    return (folder / ".config").exists()


def folders(kernel: str) -> list[Path]:
    """The folders of the user's kernel, which the build root must have at their own paths."""
    return [] if kernel in kernels.NAMES else [*{Path(kernel), _source_of(Path(kernel))}]


def check(folder: Path) -> Path:
    """Raise unless the folder holds a kernel that the lab can boot or build."""
    source = _source_of(folder)
    if not (source / "Kconfig").exists() or not (source / "arch/x86").is_dir():
        raise LabError(f"{folder} is neither Linux's source nor a folder in which it was built")
    if re.search(r"[\s:'\"$#]", f"{folder}{source}"):
        raise LabError(f"{folder}: Linux cannot be built where the path has a space or the like")
    version = versions.of_linux(source)
    if versions.numbers(version) < versions.numbers(_OLDEST):
        raise LabError(f"{folder} is Linux {version}, and the driver needs {_OLDEST} or later")
    if _is_configured(folder):
        _check_build(folder)
    return folder


def _check_build(folder: Path) -> None:
    kernels.check_needed(folder / ".config", f"set them in {folder}/.config, and build it again")
    if kconfig.read(folder / ".config").get("CONFIG_CC_IS_CLANG") == "y":
        raise LabError(f"{folder} was built with clang, and the lab builds the driver with gcc")
    if missing := [name for name in (_IMAGE, "Module.symvers") if not (folder / name).exists()]:
        raise LabError(
            f"{folder} is configured but lacks {missing[0]}; run make there, or else "
            "make mrproper, and the lab builds it elsewhere"
        )


def get(kernel: str, fragment: Path | None = None) -> Kernel:
    """The kernel with this name or path, built or brought up to date if need be."""
    more = kconfig.read_fragment(visible(fragment)) if fragment else {}
    if kernel in kernels.NAMES:
        return kernels.get(kernel, more)
    tree = Path(kernel)
    if fragment and _is_configured(tree):
        raise LabError(f"--kconfig cannot change {tree}, which is built already")
    packages.install(packages.COMPILERS, packages.KERNEL_BUILD)
    name = f"own-{digest(kernel, sorted(more.items()))}"
    own = keep(CACHE / f"kernel-{name}")
    with locked(CACHE / "locks" / name, f"building {tree}"):
        own.mkdir(exist_ok=True)
        objects = tree if _is_configured(tree) else _build(tree, own, more)
        return Kernel(name, objects / _IMAGE, objects, _install_modules(objects, own))


def _build(tree: Path, objects: Path, more: dict[str, str]) -> Path:
    configured = objects / ".configured"
    wanted = kernels.options_for_a_tree()
    first = not (objects / _IMAGE).exists()
    step = Step(objects.name, f"building {tree}" + (" (about 10 CPU-minutes)" if first else ""))
    if not configured.exists() or configured.read_text() != digest(wanted):
        # Another version may lack some of the lab's options, so only the user's are required.
        kernels.configure(step, tree, objects, wanted | more, required=more)
        configured.write_text(digest(wanted))
    step.run("make", "-C", objects, "olddefconfig")
    # The tree may have changed since it was configured. Then the next lab starts afresh.
    try:
        kconfig.check(tree, objects / ".config", more)
        kernels.check_needed(objects / ".config", "is one off in --kconfig?")
    except LabError:
        configured.unlink()
        raise
    step.run("make", "-C", objects, JOBS, "bzImage", "modules")
    return objects


def _install_modules(objects: Path, own: Path) -> Path:
    """Copy the modules, since "make modules_install" may write to the user's folder."""
    release = (objects / "include/config/kernel.release").read_text().strip()
    prefix = own / "installed"
    modules = prefix / "lib/modules" / release
    order = (objects / "modules.order").read_text().split()
    files = {f"kernel/{name}": name for name in (re.sub(r"\.o$", ".ko", name) for name in order)}
    files |= {path.name: path.name for path in objects.glob("modules.builtin*")}
    state = digest([(name, (objects / name).stat().st_mtime_ns) for name in files.values()])
    stamp = modules / ".state"
    if stamp.exists() and stamp.read_text() == state:
        return modules
    step = Step(f"{own.name}-modules", f"installing the modules of Linux {release}")
    shutil.rmtree(prefix, ignore_errors=True)
    for target, name in files.items():
        (modules / target).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(objects / name, modules / target)
    (modules / "modules.order").touch()
    step.run("depmod", f"--basedir={prefix}", release)
    stamp.write_text(state)
    return modules
