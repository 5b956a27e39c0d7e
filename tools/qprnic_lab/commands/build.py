# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""qprnic-lab build and setup: the builds and downloads of a lab, without booting it."""

from collections.abc import Callable, Sequence
from pathlib import Path

from .. import artifacts, product
from ..config import Config
from ..paths import on_host
from ..prepare import kernel_trees, layers, packages

PARTS: dict[str, Callable[[Config], Path]] = {
    "driver": lambda config: product.driver(kernel_trees.get(config.kernel, config.kconfig)),
    "adapter": lambda _: product.adapter(),
    "provider": lambda _: product.provider(),
}
SETUPS: dict[str, Callable[[], None]] = {
    "build": lambda: packages.install(packages.COMPILERS),
    "run": artifacts.prepare_for_guests,
}


def build(parts: Sequence[str], config: Config) -> int:
    for part in parts or PARTS:
        print(on_host(str(PARTS[part](config))), flush=True)
    return 0


def setup(job: str, config: Config, with_kernel: bool) -> int:
    SETUPS[job]()
    if with_kernel:
        kernel_trees.get(config.kernel, config.kconfig)
    layers.get(config.packages)
    return 0
