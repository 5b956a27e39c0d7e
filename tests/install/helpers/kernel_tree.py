# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The latest kernel's source with the checkout in it, and builds of it that stay in the cache."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from harness.programs import assert_clean
from qprnic_dev import sources
from qprnic_lab import build_root
from qprnic_lab.build_root import JOBS, Step, cached
from qprnic_lab.paths import CHECKOUT

DRIVER = "drivers/infiniband/hw/qprnic"
_OPTIONS = ("CONFIG_INFINIBAND_QPRNIC", "CONFIG_INFINIBAND_QPRNIC_KUNIT_TEST")
# The lines that Documentation/driver.rst tells the user to add, and the text that each follows.
_HOOKS = {
    "drivers/infiniband/Kconfig": ('hw/qedr/Kconfig"\n', f'source "{DRIVER}/Kconfig"\n'),
    "drivers/infiniband/hw/Makefile": ("+= qedr/\n", f"obj-$({_OPTIONS[0]}) += qprnic/\n"),
}


def with_driver() -> Path:
    original = build_root.kernel_source()

    def link(step: Step, folder: Path) -> None:
        step.run("cp", "--archive", "--link", original, folder / "linux")
        for name, (neighbour, line) in _HOOKS.items():
            path = folder / "linux" / name
            text = path.read_text()
            assert text.count(neighbour) == 1, f"{name} has changed"
            # Writing through the link would change the original too.
            path.unlink()
            path.write_text(text.replace(neighbour, neighbour + line))

    title = "linking a copy of the kernel's source"
    tree = cached("in-tree-source", [original.name, _HOOKS], title, link) / "linux"
    shutil.rmtree(tree / DRIVER, ignore_errors=True)
    # All of the checkout, so that its Makefile is there beside Kbuild.
    for source in sources.everything():
        copy = tree / DRIVER / source.relative_to(CHECKOUT)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, copy)
    return tree


@dataclass(frozen=True)
class Build:
    objects: Path
    variables: tuple[str, ...]

    @property
    def command(self) -> list:
        return ["make", "--silent", JOBS, "-C", self.objects, *self.variables]

    def make(self, *arguments: str) -> None:
        """Runs make, which must succeed and print nothing."""
        assert_clean(*self.command, *arguments)

    def choose(self, value: str) -> None:
        """Ask Kconfig for the driver and its KUnit suites, and forget their earlier objects."""
        config = self.objects / ".config"
        wanted = [f"{option}={value}" for option in _OPTIONS]
        others = [line for line in config.read_text().splitlines() if _OPTIONS[0] not in line]
        config.write_text("\n".join([*others, *wanted, ""]))
        self.make("olddefconfig")
        assert set(wanted) <= set(config.read_text().splitlines())
        shutil.rmtree(self.objects / DRIVER, ignore_errors=True)


def without_driver(tree: Path, target: str, *variables: str) -> Build:
    """The smallest kernel that could take the driver, built as far as `target`."""
    wanted = build_root.driver_options() | {"CONFIG_DEBUG_FS": "y", "CONFIG_KUNIT": "y"}
    # W=1 from the start, because other flags would compile everything again.
    variables = (*variables, "W=1")

    def build(step: Step, folder: Path) -> None:
        build_root.configure_kernel(step, tree, folder, wanted, *variables)
        step.run("make", "-C", folder, JOBS, *variables, target)

    inputs = [tree.parent.name, sorted(wanted.items()), target, variables]
    title = f"building a small kernel's {target} (once)"
    return Build(cached("in-tree", inputs, title, build), variables)
