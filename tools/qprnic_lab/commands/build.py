# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""qprnic-lab build and setup: what a lab does before it boots, on its own."""

from collections.abc import Callable, Sequence
from pathlib import Path

from .. import debs, product
from ..config import Config
from ..paths import on_host
from ..prepare import kernel_trees, kernels, layers, libraries, linters, packages, peers

PARTS: dict[str, Callable[[Config], Path]] = {
    "driver": lambda config: product.driver(kernel_trees.get(config.kernel, config.kconfig)),
    "adapter": lambda _: product.adapter(),
    "provider": lambda _: product.provider(),
    "guest-tests": lambda _: product.guest_programs(),
    "packages": lambda _: debs.build(),
}
DEFAULT_PARTS = ("driver", "adapter", "provider")


def build(parts: Sequence[str], config: Config) -> int:
    for part in parts or DEFAULT_PARTS:
        print(on_host(str(PARTS[part](config))), flush=True)
    return 0


def _for_building() -> None:
    packages.install(packages.COMPILERS)


def _for_running() -> None:
    packages.install(packages.COMPILERS, packages.EMULATOR, packages.GUEST)
    kernels.get("lts")
    libraries.vfio_user()
    libraries.rdma_core_headers()


def _for_pytest() -> None:
    """The tests then set up what they need themselves."""
    packages.install(packages.COMPILERS, packages.TESTING)


def _for_linting() -> None:
    _for_pytest()
    packages.install(packages.SPARSE)
    linters.RUFF.program()
    linters.SPARSE.program()
    kernels.get("lts")
    kernels.get("latest")
    kernels.headers_without_debugfs()
    libraries.vfio_user()
    libraries.rdma_core_headers()


def _for_testing() -> None:
    _for_running()
    _for_linting()
    packages.install(packages.APPLICATIONS, packages.WIRE, packages.BOOTSTRAP, packages.OPENPGP)
    packages.install(packages.ARCHIVES, packages.PROMTOOL)
    peers.siw(kernels.get("lts"))
    kernels.get("debug")


TIERS = {
    "build": _for_building,
    "run": _for_running,
    "pytest": _for_pytest,
    "lint": _for_linting,
    "test": _for_testing,
}


def setup(tier: str, config: Config, with_kernel: bool) -> int:
    TIERS[tier]()
    if with_kernel:
        kernel_trees.get(config.kernel, config.kconfig)
    layers.get(config.packages)
    return 0
