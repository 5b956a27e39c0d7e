# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Each program of the host tells the release that debian/changelog names."""

import re

import pytest

from harness.programs import output
from qprnic_lab import product
from qprnic_lab.paths import CHECKOUT


@pytest.mark.parametrize("name", ["qprnic-lab", "qprnic-dev", "qprnicd", "qprnicctl"])
def test_version(name):
    release = re.match(r"qprnic \((\d+\.\d+\.\d+)\)", (CHECKOUT / "debian/changelog").read_text())
    folder = CHECKOUT / "tools" if "-" in name else product.adapter().parent
    assert output(folder / name, "--version").split(",")[0].strip() == f"{name} {release[1]}"
