# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The initramfs that every guest of one lab boots, and the settings that its init then gets."""

import hashlib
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
# A saved guest has these in its initramfs, from where they load far more quickly.
_RDMA_MODULES = ("ib_uverbs", "iw_cm", "rdma_ucm")


@dataclass(frozen=True)
class Layout:
    """What init makes a guest's files from."""

    agent: Path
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


class Initramfs:
    """It is packed only on demand, since a guest that is restored needs none."""

    def __init__(self, folder: Path, kernel: Kernel, layout: Layout, with_rdma: bool) -> None:
        self._kernel = kernel
        self._modules = [*_BOOT_MODULES, *(["virtio_blk"] if layout.disks else [])]
        self._modules += _RDMA_MODULES if with_rdma else ()
        self._tree = tree = folder / f"files-{kernel.name}"
        (tree / "bin").mkdir(parents=True)
        shutil.copy("/usr/bin/busybox", tree / "bin")
        shutil.copy(layout.agent.with_name("qprnic-wake"), tree / "bin")
        helpers.install(tree / "lab", layout.qprnicctl)
        (tree / "lab/in_guest/init").rename(tree / "init")
        if layout.providers:
            provider_store.fill(tree / "lab/providers", layout.providers.supply.built)
        programs = (layout.agent, layout.perftest_hooks, layout.ssh, layout.watcher)
        for program in filter(None, programs):
            os.chmod(shutil.copy(program, tree / "lab"), 0o755)
        if layout.siw:
            shutil.copy(layout.siw, tree / "lab/siw.ko")

    def for_saving(self) -> Path:
        """Without settings, for which init then waits."""
        return self._pack("saved", self._modules)

    def for_booting(self, name: str, settings_text: str) -> Path:
        """qprnic-up loads the RDMA modules then, with any options of the user's."""
        modules = [each for each in self._modules if each not in _RDMA_MODULES]
        return self._pack(name, modules, settings_text)

    def _pack(self, name: str, modules: Sequence[str], settings_text: str = "") -> Path:
        tree = shutil.copytree(self._tree, self._tree.with_name(f"initramfs-{name}"), symlinks=True)
        copy_modules(self._kernel, modules, tree / "modules")
        if settings_text:
            (tree / "settings").write_bytes(os.fsencode(settings_text))
        return pack(tree, tree.with_suffix(".cpio"))

    def digest(self) -> str:
        """Of all that is in it. A kernel's modules change only with the kernel."""
        whole = hashlib.sha256(repr(self._modules).encode())
        for path in sorted(self._tree.rglob("*")):
            status = path.lstat()
            whole.update(repr((str(path).removeprefix(str(self._tree)), status.st_mode)).encode())
            if path.is_symlink():
                whole.update(bytes(path.readlink()))
            elif path.is_file():
                whole.update(path.read_bytes())
        return whole.hexdigest()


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


def settings(name: str, kernel: Kernel, layout: Layout) -> str:
    values = {
        "NAME": name,
        "RELEASE": kernel.release,
        "MODULES": bool(_modules(kernel)),
        "HOSTS": "".join(f"{address} {host}\n" for host, address in layout.hosts.items()),
        "UDEV": layout.udev,
        "ACCOUNT": layout.account and layout.account.entry(),
        "USERS_ROOT": layout.users_root and frames.USERS_ROOT,
        "PROVIDER_LISTS": layout.providers and "\n".join(layout.providers.config_folders),
    }
    lines = [f"{key}={shlex.quote(str(value or ''))}" for key, value in values.items()]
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
