# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The initramfs that every guest of one lab boots."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .. import helpers, provider_store
from ..accounts import Account
from ..in_guest import frames
from ..paths import CACHE, ROOT
from ..prepare.kernels import Kernel
from .virtiofs import Export

SIW_MODULE = "/run/qprnic/siw.ko"

_BOOT_MODULES = ("virtio_pci", "virtio_console", "virtiofs", "overlay")


@dataclass(frozen=True)
class Layout:
    """What init makes a guest's files from."""

    base: Path = ROOT
    mounts: Sequence[tuple[Path, Export]] = ()
    hosts: Mapping[str, str] = field(default_factory=dict)  # addresses, by name
    disks: bool = False
    udev: bool = False
    users_root: Export | None = None
    providers: provider_store.Stock | None = None
    siw: Path | None = None
    perftest_hooks: Path | None = None
    ssh: Path | None = None
    watcher: Path | None = None
    qprnicctl: Path | None = None
    account: Account | None = None

    def exports(self, kernel: Kernel) -> list[Export]:
        """All of the host's files that a guest can reach."""
        base = Export("base", self.base, caching="always")
        every = [base, _modules(kernel), *(export for _, export in self.mounts), self.users_root]
        return [export for export in dict.fromkeys(every) if export]


def _modules(kernel: Kernel) -> Export | None:
    """A packaged kernel's modules are in the root already."""
    is_apart = kernel.modules.is_relative_to(CACHE)
    return Export("modules", kernel.modules, caching="always") if is_apart else None


def build(folder: Path, kernel: Kernel, layout: Layout) -> Path:
    tree = folder / "initramfs"
    (tree / "bin").mkdir(parents=True)
    shutil.copy("/usr/bin/busybox", tree / "bin")
    helpers.install(tree / "lab", layout.qprnicctl)
    (tree / "lab/in_guest/init").rename(tree / "init")
    if layout.providers:
        provider_store.fill(tree / "lab/providers", layout.providers.supply.built)
    for program in filter(None, [layout.perftest_hooks, layout.ssh, layout.watcher]):
        os.chmod(shutil.copy(program, tree / "lab"), 0o755)
    if layout.siw:
        shutil.copy(layout.siw, tree / "lab/siw.ko")
    (tree / "settings").write_bytes(os.fsencode(_settings(kernel, layout)))
    names = [*_BOOT_MODULES, *(["virtio_blk"] if layout.disks else [])]
    copy_modules(kernel, names, tree / "modules")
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


def _settings(kernel: Kernel, layout: Layout) -> str:
    values = {
        "RELEASE": kernel.release,
        "MODULES": bool(_modules(kernel)),
        "PORT_NAME": frames.PORT_NAME,
        "HOSTS": "".join(f"{address} {name}\n" for name, address in layout.hosts.items()),
        "UDEV": layout.udev,
        "ACCOUNT": layout.account and layout.account.entry(),
        "USERS_ROOT": layout.users_root and frames.USERS_ROOT,
        "PROVIDER_LISTS": layout.providers and "\n".join(layout.providers.config_folders),
    }
    lines = [f"{name}={shlex.quote(str(value or ''))}" for name, value in values.items()]
    lines += ["mount_folders() {", ":"]
    for place, export in layout.mounts:
        arguments = shlex.join([export.tag, str(place), "rw" if export.writable else "ro"])
        lines.append(f'mount_folder "$1" {arguments}')
    return "\n".join([*lines, "}", ""])


def copy_modules(kernel: Kernel, names: Sequence[str], folder: Path) -> None:
    """Copy them with their dependencies, under names that sort in the order of loading."""
    # Imported only here, in the build root, since the host's Python may have no lzma.
    import lzma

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
