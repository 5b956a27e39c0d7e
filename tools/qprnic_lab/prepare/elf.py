# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What readelf says about the programs and libraries in a user's root."""

import os
import re
import subprocess
from pathlib import Path


def _readelf(option: str, file: Path) -> str:
    """Nothing for a file that is not ELF, or that cannot be read."""
    command = ["readelf", "--wide", option, str(file)]
    return os.fsdecode(subprocess.run(command, capture_output=True, timeout=60, check=False).stdout)


def is_x86_64(file: Path) -> bool:
    """Whether it is a program or a library for x86-64 Linux."""
    header = _readelf("--file-header", file)
    return bool(re.search(r" ELF64\n.* UNIX - (System V|GNU)\n.* X86-64\n", header, re.DOTALL))


def glibc_versions(library: Path) -> list[str]:
    return re.findall(r"Name: GLIBC_(\d[\d.]*)", _readelf("--version-info", library))
