# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The initramfs that every guest of one lab boots."""

import lzma
import os
import shlex
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from ..in_guest import frames
from ..paths import CACHE, PACKAGE
from ..prepare.kernels import Kernel
from .virtiofs import Export

_BOOT_MODULES = ("virtio_pci", "virtio_console", "virtiofs", "overlay")
_IN_GUEST = PACKAGE / "in_guest"


def build(folder: Path, kernel: Kernel, mounts: Sequence[tuple[Path, Export]]) -> Path:
    tree = folder / "initramfs"
    (tree / "bin").mkdir(parents=True)
    shutil.copy("/usr/bin/busybox", tree / "bin")
    shutil.copy(_IN_GUEST / "init", tree)
    shutil.copytree(_IN_GUEST, tree / "lab/in_guest")
    (tree / "lab/in_guest/bin").rename(tree / "lab/bin")
    (tree / "settings").write_bytes(os.fsencode(_settings(kernel, mounts)))
    copy_modules(kernel, _BOOT_MODULES, tree / "modules")
    return pack(tree, folder / f"initramfs-{kernel.name}.cpio")


def pack(tree: Path, archive: Path) -> Path:
    """Turn the tree into an archive, and remove it."""
    names = "".join(f"{path.relative_to(tree)}\n" for path in sorted(tree.rglob("*")))
    subprocess.run(
        ["busybox", "cpio", "-o", "-H", "newc", "-R", "0:0", "-F", archive],
        input=names.encode(),
        cwd=tree,
        capture_output=True,
        timeout=60,
        check=True,
    )
    shutil.rmtree(tree)
    return archive


def _settings(kernel: Kernel, mounts: Sequence[tuple[Path, Export]]) -> str:
    # A packaged kernel's modules are in the root already.
    modules = kernel.modules.relative_to(CACHE) if kernel.modules.is_relative_to(CACHE) else ""
    commands = [
        shlex.join(["mount_folder", export.tag, str(place), "rw" if export.writable else "ro"])
        for place, export in mounts
    ]
    return (
        f"RELEASE={kernel.release}\nMODULES={modules}\nPORT_NAME={frames.PORT_NAME}\n"
        f"mount_folders() {{ {'; '.join(commands)}; }}\n"
    )


def copy_modules(kernel: Kernel, names: Sequence[str], folder: Path) -> None:
    """Copy them with their dependencies, under names that sort in the order of loading."""
    prefix = kernel.modules.parents[2]
    options = ("--show-depends", "--all", f"--dirname={prefix}", f"--set-version={kernel.release}")
    plan = subprocess.run(
        ["modprobe", *options, *names],
        capture_output=True,
        text=True,
        timeout=60,
        check=True,
    ).stdout
    steps = (line.removeprefix("insmod ").strip() for line in plan.splitlines())
    modules = dict.fromkeys(Path(step) for step in steps if not step.startswith("builtin "))
    folder.mkdir()
    for position, module in enumerate(modules):
        data = module.read_bytes()
        code = lzma.decompress(data) if module.suffix == ".xz" else data
        (folder / f"{position:02}-{module.name.removesuffix('.xz')}").write_bytes(code)
