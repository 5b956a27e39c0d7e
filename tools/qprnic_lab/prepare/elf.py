# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What the lab must know of the programs and libraries in a user's root."""

import os
import re
from pathlib import Path

# 64 bits, little-endian, for System V or GNU, and the machine EM_X86_64.
_X86_64 = re.compile(rb"\x7fELF\x02\x01.[\0\x03].{10}\x3e\0", re.DOTALL)


def is_x86_64(file: Path) -> bool:
    """Whether it is a program or a library for x86-64 Linux."""
    if not (os.path.isfile(file) and os.access(file, os.R_OK)):
        return False
    with file.open("rb") as contents:
        return bool(_X86_64.match(contents.read(20)))


def glibc_versions(library: Path) -> list[str]:
    names = re.findall(rb"\0GLIBC_(\d[\d.]*)(?=\0)", library.read_bytes())
    return [name.decode() for name in names]


def path_in(library: Path, pattern: bytes) -> str | None:
    """The first group of `pattern`, in a string that was compiled into the library."""
    found = re.search(rb"(?<![ -~])" + pattern + rb"\0", library.read_bytes())
    return os.fsdecode(found[1]) if found else None
