# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The driver and the slot, by the kernel's own checkers."""

from pathlib import Path

import pytest

from harness.linters import build_under_latest_sparse
from harness.programs import assert_clean
from harness.quick import Unlinted
from qprnic_dev import builds, sources
from qprnic_lab import build_root, product
from qprnic_lab.build_root import JOBS
from qprnic_lab.paths import CHECKOUT

_KERNELS = ["lts", *(pytest.param(name, marks=pytest.mark.long) for name in ("previous", "latest"))]


def make_driver(headers: Path, folder: Path) -> list[str]:
    """Build from nothing, because an incremental build does not repeat its warnings."""
    product.link_driver_sources(folder)
    return ["make", "--silent", JOBS, *product.kbuild_arguments(headers, folder)]


def make_slot(headers: Path, folder: Path) -> list[str]:
    product.link_sources(product.slot_sources(), folder)
    return ["make", "--silent", JOBS, *product.kbuild_arguments(headers, folder / "slot")]


def test_checkpatch(unlinted: Unlinted) -> None:
    tree = build_root.kernel_source()
    # Once it sees any git repository, checkpatch takes the kernel's source to be one too.
    checkpatch = ("env", "GIT_DIR=/nonexistent", tree / "scripts/checkpatch.pl", f"--root={tree}")
    options = ("--strict", "--terse", "--no-summary", "--show-types")
    with unlinted([CHECKOUT / "Kconfig", *sources.kernel_c()]) as files:
        if files:
            assert_clean(*checkpatch, *options, "--file", *(f.relative_to(CHECKOUT) for f in files))


@pytest.mark.parametrize("kernel", _KERNELS)
def test_builds_without_a_warning(kernel: str, tmp_path: Path, unlinted: Unlinted) -> None:
    # The latest kernel's packaged headers cannot run sparse. Its source, in the next test, can.
    checks = ["C=1"] if kernel == "lts" else []
    every = sorted(CHECKOUT.glob("*.c"))
    with unlinted(every) as files:
        goals = ["qprnic.ko"] if files == every else [f"{path.stem}.o" for path in files]
        if goals:
            make = make_driver(build_root.kernel(kernel).headers, tmp_path)
            assert_clean(*make, *checks, *(["modules"] if files == every else goals))
        assert all((tmp_path / goal).exists() for goal in goals)


@pytest.mark.parametrize("kernel", _KERNELS)
def test_the_slot_builds_without_a_warning(kernel: str, tmp_path: Path, unlinted: Unlinted) -> None:
    checks = ["C=1"] if kernel == "lts" else []
    with unlinted(product.slot_sources()) as files:
        if files:
            assert_clean(
                *make_slot(build_root.kernel(kernel).headers, tmp_path), *checks, "modules"
            )
            assert (tmp_path / "slot/qprnic_slot.ko").exists()


@pytest.fixture
def debug_headers() -> Path:
    """Building this kernel takes longer than a test may, and fixtures have no deadline."""
    return build_root.kernel("debug").headers


@pytest.mark.long
def test_the_slot_passes_sparse_on_the_latest_source(debug_headers: Path, tmp_path: Path) -> None:
    build_under_latest_sparse(*make_slot(debug_headers, tmp_path), "modules")


@pytest.mark.slow
def test_compiles_without_debugfs_and_devlink(tmp_path: Path) -> None:
    headers = builds.headers_without_debugfs()
    options = (headers / ".config").read_text().splitlines()
    assert not {"CONFIG_DEBUG_FS=y", "CONFIG_NET_DEVLINK=y"} & set(options)
    build_under_latest_sparse(*make_driver(headers, tmp_path), "qprnic.o")
    assert (tmp_path / "qprnic.o").exists()
