# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Another build of the adapter, with lower limits."""

import re
import shutil
from pathlib import Path

from harness import programs
from qprnic_lab.paths import BUILD, CHECKOUT
from qprnic_lab.prepare import libraries
from qprnic_lab.steps import JOBS

SMALL_LIMITS = {
    "QPS": 64,
    "CQS": 128,
    "SRQS": 16,
    "KEYS": 256,
    "PDS": 32,
    "CQES": 4096,
    "WRS": 1024,
}

_FOLDER = BUILD / "variants"


def small_adapter() -> Path:
    tree = _FOLDER / "small"
    shutil.rmtree(tree, ignore_errors=True)
    for folder in ("adapter", "include", "packaging", "debian"):
        shutil.copytree(CHECKOUT / folder, tree / folder)
    header = tree / "include/qprnic_hw.h"
    text = header.read_text()
    for name, limit in SMALL_LIMITS.items():
        text, found = re.subn(rf"(QPRNIC_MAX_{name}\s+= ).*,", rf"\g<1>{limit},", text)
        assert found == 1, name
    header.write_text(text)
    settings = (f"O={tree / 'out'}", f"VFIO_USER={libraries.vfio_user()}")
    programs.output("env", "TMPDIR=/run", "make", "-s", JOBS, "-C", tree / "adapter", *settings)
    return tree / "out/qprnicd"
