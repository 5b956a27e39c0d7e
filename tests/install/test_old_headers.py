# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""qprnicd on a host whose kernel headers are those of Debian 12."""

from pathlib import Path

import pytest

from harness import debian_12
from harness.programs import assert_clean
from qprnic_lab import build_root
from qprnic_lab.paths import CHECKOUT


@pytest.mark.long
def test_qprnicd_compiles_with_the_headers_of_linux_6_1(tmp_path: Path) -> None:
    include = debian_12.files("linux-libc-dev") / "usr/include"
    assert "PATCHLEVEL 1\n" in (include / "linux/version.h").read_text()
    assert_clean(
        *("make", "--silent", "-C", CHECKOUT / "adapter", f"O={tmp_path}", "CFLAGS=-O0"),
        f"VFIO_USER={build_root.vfio_user()}",
        f"CPPFLAGS=-isystem {include} -isystem {include}/x86_64-linux-gnu",
    )
