# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The kernel, root, modules and programs of one lab, and the variables that tell guests of them."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path

from . import accounts, helpers, product, provider_store
from .cards import PEERS, Card
from .config import Config
from .guest import Guest, UserSpace
from .in_guest import frames
from .native import building
from .paths import CACHE, LAUNCHER, on_host, visible
from .prepare import (
    engines,
    kernel_trees,
    kernels,
    layers,
    libraries,
    packages,
    peers,
    providers,
    root,
    user_root,
    versions,
)
from .prepare.kernels import Kernel
from .vm import virtiofs
from .vm.initramfs import SIW_MODULE, Layout

_HELPERS = "/run/qprnic/bin"
_GUESTS_LIBIBVERBS = Path("/usr/lib/x86_64-linux-gnu/libibverbs.so.1")


@dataclass(frozen=True)
class Artifacts:
    config: Config
    cards: list[Card]
    kernel: Kernel
    peer_kernel: Kernel
    base: Path  # the guests' own root
    siw: Path | None
    module: Path | None = None
    qprnicd: Path | None = None
    provider: Path | None = None
    users_root: user_root.UserRoot | None = None
    providers: provider_store.Stock | None = None
    account: accounts.Account | None = None  # of --user
    plug_parts: Path | None = None  # for a guest that has no card

    def kernel_for(self, cards: list[Card]) -> Kernel:
        return self.peer_kernel if any(card.is_peer for card in cards) else self.kernel

    def layout(self, logs: Path) -> Layout:
        cores = virtiofs.Export("cores", logs / "cores", writable=True)
        users_root = None
        if self.users_root:
            folder = self.users_root.folder
            caching = "always" if folder.is_relative_to(CACHE) else "auto"
            hidden = virtiofs.private_folders(Path(on_host(str(folder))))
            # In a root that is another's, as a whole machine is, one's own files are one's home.
            own = virtiofs.given_to(self.account, 1) if folder.stat().st_uid else ()
            users_root = virtiofs.Export(
                "user-root", folder, caching=caching, hidden=hidden, translations=own
            )
        shared = virtiofs.mounts(self.config.folders(), self.account)
        return Layout(
            agent=product.agent(),
            base=self.base,
            mounts=[*shared, (Path("/run/qprnic/cores"), cores)],
            hosts={f"guest{card.guest_number}": card.addr for card in self.cards if not card.index},
            disks=bool(self.config.disks),
            udev=self.config.udev,
            users_root=users_root,
            providers=self.providers,
            siw=self.siw,
            perftest_hooks=product.perftest_hooks() if self.cards or self.qprnicd else None,
            ssh=product.ssh(),
            watcher=product.watcher() if self.qprnicd else None,
            qprnicctl=self.qprnicd.with_name("qprnicctl") if self.qprnicd else None,
            account=self.account,
        )

    def set_environment(self, guest: Guest) -> None:
        search_path = f"{_HELPERS}:{root.SEARCH_PATH}:{product.GUEST_PROGRAMS}"
        guest.variables |= helpers.variables(self.config.guests, guest.cards) | {
            "PATH": f"{search_path}:{self.qprnicd.parent}" if self.qprnicd else search_path,
        }
        if self.module:
            guest.variables |= {
                "QPRNIC_MODULE": str(product.without_symbols(self.module)),
                "QPRNIC_PROVIDER": str(self.provider),
                provider_store.VARIABLE: provider_store.LOADER,
            }
        if self.module and self.cards:
            guest.variables["QPRNIC_CONTROL"] = frames.CONTROL_SOCKET
        if self.plug_parts:
            guest.variables["PATH"] += f":{LAUNCHER.parent}"
            guest.variables[building.VARIABLE] = str(self.plug_parts)
        if self.module and self.config.explain != "never":
            guest.variables["QPRNIC_EXPLAIN"] = "/dev/kmsg"
        if self.siw:
            guest.variables["QPRNIC_SIW_MODULE"] = SIW_MODULE
        if self.users_root:
            variables = {"PATH": user_root.USUAL_PATH} | self.users_root.variables
            guest.user_space = UserSpace(frames.USERS_ROOT, "/run/qprnic/shell", variables)
        if self.account:
            guest.set_account(self.account)
        guest.set_variables(self.config.env)


def prepare_for_guests() -> None:
    """Fetch all that a lab with the default options needs."""
    packages.install(packages.COMPILERS, packages.EMULATOR, packages.GUEST)
    kernels.get("lts")
    libraries.vfio_user()
    libraries.rdma_core_headers()


def gather(config: Config, cards: list[Card]) -> Artifacts:
    packages.install(packages.COMPILERS, packages.EMULATOR, packages.GUEST)
    versions.check_qemu()
    virtiofs.check_limit()
    virtiofs.file_handles()
    users_root = None
    if config.root:
        users_root = user_root.unpack(visible(config.root), str(config.root))
    kernel = kernel_trees.get(config.kernel, config.kconfig)
    engines.check_kernel(config.packages, kernel)
    if config.disks:
        kernel.require("CONFIG_VIRTIO_BLK", "--disk")
    if config.gdb and not kernel.vmlinux:
        kernels.fetch_symbols(kernel)
    drivers = {card.driver for card in cards}
    peer_kernel = kernel
    if config.driver in PEERS:
        peers.check(kernel, users_root, config.driver)
    elif drivers & set(PEERS):
        peer_kernel = peers.kernel(config.kernel)
    siw = peers.siw(peer_kernel) if "siw" in drivers else None
    artifacts = Artifacts(config, cards, kernel, peer_kernel, Path(), siw, users_root=users_root)
    if config.has_card:
        artifacts = dataclasses.replace(
            artifacts,
            module=product.driver(kernel),
            qprnicd=product.adapter(),
            provider=product.provider(),
            providers=provider_store.stock(users_root, config.folders(), config.rdma_core),
        )
    if artifacts.providers and not config.cards:
        # A native lab in that guest has only what the store holds when the lab starts.
        artifacts.providers.supply.get(_GUESTS_LIBIBVERBS.resolve(), providers.GLIBC, None)
        artifacts = dataclasses.replace(artifacts, plug_parts=building.for_guest(kernel))
    # The guests' root comes last, since it copies the build root, into which those steps install.
    names = [*config.packages, *(["udev"] if config.udev else [])]
    base = layers.get(names)
    tree = users_root or user_root.UserRoot(base, {})
    account = accounts.of_root(config.user, tree) if config.user else None
    return dataclasses.replace(artifacts, base=base, account=account)
