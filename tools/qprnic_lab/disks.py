# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The user's disk images, which are known by their contents and not by their names."""

import os
import struct
from pathlib import Path
from typing import NamedTuple

from . import compression
from .messages import LabError
from .paths import visible

# QEMU's name for each format, and the bytes that it has at an offset. Anything else is raw.
_FORMATS = (
    ("qcow", 0, b"QFI\xfb\0\0\0\1"),
    ("qcow2", 0, b"QFI\xfb"),
    ("qed", 0, b"QED\0"),
    ("vmdk", 0, b"KDMV"),
    ("vmdk", 0, b"# Disk DescriptorFile"),
    ("vhdx", 0, b"vhdxfile"),
    ("vpc", 0, b"conectix"),
    ("vdi", 64, b"\x7f\x10\xda\xbe"),
)
_HEADER_BYTES = 128
_QCOW2_BACKING_FILE = struct.Struct(">8xQI")  # the offset and the length of its name
_LONGEST_NAME = 1023


class Image(NamedTuple):
    path: Path  # on the host
    format: str


def chain(path: Path) -> list[Image]:
    """The image, and then each backing file on which it builds."""
    images: list[Image] = []
    while True:
        image, backing = _read(path)
        images.append(image)
        if not backing:
            return images
        path = Path(os.path.normpath(path.parent / backing))
        if not visible(path).is_file():
            raise LabError(f"{image.path} needs its backing file {path}, which is not there")
        if path in (each.path for each in images):
            raise LabError(f"{path} is its own backing file")


def _read(path: Path) -> tuple[Image, str]:
    if not visible(path).is_file():
        raise LabError(f"{path} is no regular file; give a size or an image")
    if program := compression.program_for(visible(path)):
        raise LabError(f"{path} is compressed; unpack it with: {program} --decompress")
    with visible(path).open("rb") as file:
        header = file.read(_HEADER_BYTES).ljust(_HEADER_BYTES)
        found = (name for name, offset, mark in _FORMATS if header.startswith(mark, offset))
        image = Image(path, next(found, "raw"))
        offset, length = _QCOW2_BACKING_FILE.unpack_from(header)
        if image.format != "qcow2" or not offset:
            return image, ""
        if length > _LONGEST_NAME or offset + length > file.seek(0, os.SEEK_END):
            raise LabError(f"{path} is a damaged qcow2 image")
        file.seek(offset)
        return image, os.fsdecode(file.read(length))
