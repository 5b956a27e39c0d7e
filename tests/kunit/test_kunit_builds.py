# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The debug kernel runs the KUnit module, but the oldest kernel must be able to build it too."""

import subprocess
from pathlib import Path

import pytest

from qprnic_lab import build_root, product
from qprnic_lab.build_root import JOBS


@pytest.mark.long
def test_it_builds_for_the_lts_kernel(tmp_path: Path) -> None:
    product.link_driver_sources(tmp_path)
    arguments = product.kbuild_arguments(build_root.kernel("lts").headers, tmp_path)
    # Debian's kernel has no KUnit. Its headers have, so only KUnit's own symbols stay undefined.
    with_kunit = [product.KUNIT_OPTION, "KCFLAGS=-DCONFIG_KUNIT_MODULE", "KBUILD_MODPOST_WARN=1"]
    command = ["make", "--silent", JOBS, *arguments, *with_kunit, "modules"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=900, check=False)
    assert done.returncode == 0, done.stderr
    assert "warning:" not in done.stderr
    module = (tmp_path / "tests/kunit/qprnic_kunit.ko").read_bytes()
    assert b"import_ns=EXPORTED_FOR_KUNIT_TESTING\0" in module
