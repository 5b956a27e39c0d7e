# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The C that runs in user space: the adapter, the provider and the tests' programs."""

import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.programs import assert_clean, complaints, output
from harness.quick import Unlinted
from qprnic_dev import sources
from qprnic_lab import build_root
from qprnic_lab.paths import CHECKOUT


def compiler_flags(path: Path) -> list[str]:
    flags = ["-std=gnu11", "-D_GNU_SOURCE", "-Wall", "-Iinclude"]
    folders = path.relative_to(CHECKOUT).parts[:-1]
    if "adapter" in folders:
        flags += ["-Iadapter", f"-isystem{build_root.vfio_user() / 'include'}"]
        flags += ['-DQPRNIC_RELEASE="0"']
    if "fuzz" in folders:
        flags += ["-Iadapter", "-Itests/fuzz"]
    if "provider" in folders:
        flags += [f"-isystem{build_root.rdma_core_headers()}"]
        version = output("dpkg-query", "--show", "--showformat=${Version}", "libibverbs1")
        flags += [f"-DRDMA_CORE_RELEASE={version.partition('.')[0]}"]
    return flags


def test_clang_format(unlinted: Unlinted) -> None:
    with unlinted(sources.user_c()) as files:
        if files:
            assert_clean("clang-format", "--dry-run", "--Werror", *files)


# One test analyses every file, while another worker's guests share its cores.
@pytest.mark.timeout(1800)
def test_clang_tidy(unlinted: Unlinted) -> None:
    def check(path: Path) -> str:
        # Without carets, clang also leaves out its count of the warnings in system headers.
        flags = [*compiler_flags(path), "-fno-caret-diagnostics"]
        return complaints("clang-tidy", "--quiet", path, "--", *flags)

    units = [path for path in sources.user_c() if path.suffix == ".c"]
    with unlinted(units) as files, ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        found = "\n".join(filter(None, pool.map(check, files)))
        assert not found, found
