# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""qprnic-lab build and setup: the builds and downloads of a lab, without booting it."""

import io
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from pathlib import Path

from .. import artifacts, product, sandbox
from ..config import Config
from ..messages import LabError
from ..native import building, checks
from ..native.parts import checks_for_building, signed_modules
from ..paths import on_host
from ..prepare import host, kernel_trees, layers, packages, providers, root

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


def provider_for(libibverbs: str) -> int:
    print(on_host(str(providers.build(libibverbs))), flush=True)
    return 0


def for_this_machine(is_child: bool, run_action: Callable[[Sequence[str]], int]) -> int:
    """build --native. `run_action` takes a command line of the lab's."""
    if is_child:
        building.portable_programs()
        return 0
    if root.inside():
        raise LabError("build --native builds for the machine itself, so run it outside exec")
    checks.require(checks_for_building())
    host.prepare()
    root.create()
    if status := sandbox.run(["build", "--native"], Config()):
        return status
    folder = building.for_running_kernel(with_modules=not signed_modules())
    with redirect_stdout(io.StringIO()):
        status = run_action(["provider", "--for", "/", "--store", str(folder / "providers")])
    if not status:
        print(folder, flush=True)
    return status


def setup(job: str, config: Config, with_kernel: bool) -> int:
    SETUPS[job]()
    if with_kernel:
        kernel_trees.get(config.kernel, config.kconfig)
    layers.get(config.packages)
    return 0
