# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""qprnicd on a host whose kernel headers are those of Debian 12."""

from pathlib import Path

import pytest

from harness.programs import assert_clean
from qprnic_lab.paths import CHECKOUT
from qprnic_lab.prepare import libraries, mirror
from qprnic_lab.steps import Step, cached


def fetch(step: Step, folder: Path) -> None:
    options = mirror.apt_options_for(step, folder / "apt", "deb", "bookworm")
    step.run("apt-get", *options, "download", "linux-libc-dev/bookworm", cwd=folder)
    step.run("dpkg-deb", "--extract", next(folder.glob("*.deb")), folder)


@pytest.mark.long
def test_qprnicd_compiles_with_the_headers_of_linux_6_1(tmp_path: Path) -> None:
    include = cached("linux-6.1-headers", [], "fetching Linux 6.1's headers", fetch) / "usr/include"
    assert "PATCHLEVEL 1\n" in (include / "linux/version.h").read_text()
    assert_clean(
        *("make", "--silent", "-C", CHECKOUT / "adapter", f"O={tmp_path}", "CFLAGS=-O0"),
        f"VFIO_USER={libraries.vfio_user()}",
        f"CPPFLAGS=-isystem {include} -isystem {include}/x86_64-linux-gnu",
    )
