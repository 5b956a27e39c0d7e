# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""How a file is compressed, by its first bytes."""

import re
from pathlib import Path

_PROGRAMS = {
    rb"\x1f\x8b\x08|\x1f\x9d": "gzip",
    rb"BZh[1-9]1AY&SY": "bzip2",
    rb"\xfd7zXZ\0|LZIP\x01|\x5d\0\0..(\xff{8}|.{5}\0{3})\0": "xz",
    # pzstd begins with a frame that is to be skipped.
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": "zstd",
    rb"\x04\x22\x4d\x18": "lz4",
}
_HEADER_BYTES = 16


def program_for(path: Path) -> str | None:
    """The program that decompresses the file, or None if it is not compressed."""
    with path.open("rb") as file:
        start = file.read(_HEADER_BYTES)
    return next((name for mark, name in _PROGRAMS.items() if re.match(mark, start, re.S)), None)
