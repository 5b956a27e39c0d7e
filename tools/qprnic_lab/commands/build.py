# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""qprnic-lab build and setup: what a lab does before it boots, on its own."""

from collections.abc import Callable, Sequence
from pathlib import Path

from .. import debs, product
from ..prepare import kernels, libraries, packages, peers, ruff, sparse

PARTS: dict[str, Callable[[str], Path]] = {
    "driver": lambda kernel: product.driver(kernels.get(kernel)),
    "adapter": lambda _: product.adapter(),
    "provider": lambda _: product.provider(),
    "guest-tests": lambda _: product.guest_programs(),
    "packages": lambda _: debs.build(),
}
DEFAULT_PARTS = ("driver", "adapter", "provider")


def build(parts: Sequence[str], kernel: str) -> int:
    for part in parts or DEFAULT_PARTS:
        print(PARTS[part](kernel))
    return 0


def _for_running() -> None:
    packages.install(packages.COMPILERS, packages.EMULATOR, packages.GUEST)
    kernels.get("lts")
    libraries.vfio_user()
    libraries.rdma_core_headers()


def _for_linting() -> None:
    packages.install(packages.COMPILERS, packages.TESTING)
    ruff.program()
    sparse.kbuild_arguments()
    kernels.get("lts")
    kernels.get("latest")
    kernels.headers_without_debugfs()
    libraries.vfio_user()
    libraries.rdma_core_headers()


def _for_testing() -> None:
    _for_running()
    _for_linting()
    packages.install(packages.APPLICATIONS, packages.WIRE)
    peers.siw(kernels.get("lts"))
    kernels.get("debug")


TIERS = {"run": _for_running, "lint": _for_linting, "test": _for_testing}


def setup(tier: str) -> int:
    TIERS[tier]()
    return 0
