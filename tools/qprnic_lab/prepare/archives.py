# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Checking an archive. bsdtar ignores gzip's checksum, and takes any gap for the archive's end."""

import hashlib
import re
import tarfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO

from .. import compression
from ..messages import LabError
from ..steps import Step

_CHUNK = 1 << 20
# In an image, these are named after the digest of their contents.
_DIGEST_NAME = re.compile(r"(?:blobs/(sha256|sha512)/([0-9a-f]+)|([0-9a-f]{64})\.json)")


def filter_through(step: Step, source: Path, result: Path, *command: str) -> None:
    script = 'from=$1 to=$2; shift 2; exec "$@" <"$from" >"$to"'
    step.run("sh", "-c", script, "sh", source, result, *command)


def decompressed(step: Step, file: Path, spare: Path) -> Path:
    """The file or, if it is compressed, its contents in `spare`."""
    if not (program := compression.program_for(file)):
        return file
    # zstd otherwise refuses what "zstd --long" has made.
    filter_through(step, file, spare, program, "-dc", *(["--long=31"] if program == "zstd" else []))
    return spare


def extract(step: Step, archive: Path, folder: Path) -> None:
    # bsdtar refuses a name with "..", and one that leads through a link.
    step.run(
        *("bsdtar", "--extract", "--file", archive, "--directory", folder, "--no-same-owner"),
        *("--preserve-permissions", "--no-xattrs", "--no-acls", "--no-fflags", "--exclude=^dev/?*"),
    )


def checked_tar(step: Step, archive: Path, spare: Path, shown: str) -> Path:
    """The archive, decompressed into `spare` if need be."""
    archive = decompressed(step, archive, spare)
    with archive.open("rb") as file:
        if not (end := _end_of_entries(file)):
            raise LabError(f"{shown} is no tar archive, or its start is damaged")
        # An archive ends with blocks of zeros, and nothing else.
        is_long_enough = archive.stat().st_size >= end + tarfile.BLOCKSIZE
        if not is_long_enough or any(chunk.strip(b"\0") for chunk in _chunks(file, end)):
            raise LabError(f"{shown} is damaged or cut short, near byte {end} of its contents")
    return archive


def _end_of_entries(file: IO[bytes]) -> int:
    """Where the last entry that has a sound header ends."""
    end = 0
    with suppress(tarfile.TarError, ValueError), tarfile.TarFile(fileobj=file) as tar:
        while tar.next():
            end = tar.offset
            # It would keep every entry, and a root may have millions.
            tar.members.clear()  # type: ignore[attr-defined]
    return end


def _chunks(file: IO[bytes], start: int) -> Iterator[bytes]:
    file.seek(start)
    return iter(lambda: file.read(_CHUNK), b"")


def check_digests(image: Path, shown: str) -> None:
    """Of an image's files. skopeo checks its layers, but not all that describes them."""
    for path in (*image.glob("*.json"), *image.glob("blobs/*/*")):
        name = str(path.relative_to(image))
        if (found := _DIGEST_NAME.fullmatch(name)) and path.is_file():
            digest = hashlib.new(found[1] or "sha256")
            with path.open("rb") as file:
                for chunk in _chunks(file, 0):
                    digest.update(chunk)
            if digest.hexdigest() != (found[2] or found[3]):
                raise LabError(f"{shown} is damaged: {name} does not have that digest")
