# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The checkout as drivers/infiniband/hw/qprnic of the latest kernel, built through Kconfig."""

import pytest

from harness.linters import build_under_latest_sparse
from harness.programs import assert_clean, output
from install.helpers import kernel_tree
from install.helpers.kernel_tree import DRIVER
from qprnic_dev import dependencies, sources
from qprnic_lab import build_root
from qprnic_lab.build_root import locked
from qprnic_lab.paths import CACHE, CHECKOUT

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def tree():
    with locked(CACHE / "locks" / "in-tree-tests", "building the driver in the kernel's tree"):
        yield kernel_tree.with_driver()


@pytest.fixture
def x86(tree):
    return kernel_tree.without_driver(tree, "vmlinux")


@pytest.fixture
def arm64(tree):
    build_root.install(dependencies.ARM64)
    variables = ("ARCH=arm64", "CROSS_COMPILE=aarch64-linux-gnu-")
    return kernel_tree.without_driver(tree, "prepare", *variables)


def compile_driver(build, value):
    build.choose(value)
    build.make("prepare")
    build_under_latest_sparse(*build.command, f"{DRIVER}/")


def test_checkpatch(tree):
    files = [f"{DRIVER}/{path.relative_to(CHECKOUT)}" for path in sources.kernel_c()]
    files += [f"{DRIVER}/{name}" for name in ("Kconfig", "Kbuild")]
    options = ("--strict", "--terse", "--no-summary", "--show-types", "--file")
    assert_clean("env", f"--chdir={tree}", "scripts/checkpatch.pl", *options, *files)


def test_as_a_module(x86):
    compile_driver(x86, "m")
    x86.make("vmlinux", "modules")
    module = x86.objects / DRIVER / "qprnic.ko"
    assert output("modinfo", "--field=intree", module) == "Y\n"
    assert output("modinfo", "--field=alias", module).startswith("pci:v00001AF4d000010F4")
    assert (x86.objects / DRIVER / "tests/kunit/qprnic_kunit.ko").exists()
    assert "qprnic" not in output("nm", x86.objects / "vmlinux")


def test_built_in(x86):
    compile_driver(x86, "y")
    x86.make("vmlinux")
    assert f"kernel/{DRIVER}/qprnic.ko" in (x86.objects / "modules.builtin").read_text().split()
    symbols = output("nm", "--format=just-symbols", x86.objects / "vmlinux").split()
    assert "qprnic_probe" in symbols
    assert any(name.startswith("__initcall__kmod_qprnic__") for name in symbols)


def test_compiles_for_arm64(arm64):
    compile_driver(arm64, "m")
    assert "AArch64" in output("readelf", "--file-header", arm64.objects / DRIVER / "qprnic.o")
