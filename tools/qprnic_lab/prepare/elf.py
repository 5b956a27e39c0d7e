# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What readelf says about the programs and libraries in a user's root."""

import re
from pathlib import Path

from ..processes import query


def is_x86_64(file: Path) -> bool:
    """Whether it is a program or a library for x86-64 Linux."""
    header = query("readelf", "--file-header", file)
    return bool(re.search(r" ELF64\n.* UNIX - (System V|GNU)\n.* X86-64\n", header, re.DOTALL))


def glibc_versions(library: Path) -> list[str]:
    return re.findall(r"Name: GLIBC_(\d[\d.]*)", query("readelf", "--version-info", library))
