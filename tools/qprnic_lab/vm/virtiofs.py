# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The host folders that a guest sees, each served by a virtiofsd."""

import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from .. import shares
from ..paths import CACHE, CHECKOUT, HOST_CHECKOUT
from ..shares import Share
from . import daemons


@dataclass(frozen=True)
class Export:
    tag: str
    folder: Path
    writable: bool = False
    # "auto" lets a guest see the host's changes within a second; "always" is faster.
    caching: str = "auto"


# It holds the root and the debug kernel's modules.
CACHE_EXPORT = Export("cache", CACHE, caching="always")


def mounts(folders: Sequence[Share]) -> list[tuple[Path, Export]]:
    """Where a guest mounts the checkout and these folders, outer ones first."""
    every = [*folders, Share(CHECKOUT, (HOST_CHECKOUT, CHECKOUT), writable=False)]
    return [
        (place, Export(f"share{every.index(share)}", share.source, share.writable))
        for place, share in shares.places(every)
    ]


@contextmanager
def serving(export: Export, path: Path, log: IO[bytes]) -> Iterator[None]:
    # Listening before the daemon starts means that QEMU need not wait for it.
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        listener.listen()
        command = [
            "/usr/libexec/virtiofsd",
            f"--fd={listener.fileno()}",
            f"--shared-dir={export.folder}",
            f"--cache={export.caching}",
            "--sandbox=namespace",
            "--inode-file-handles=never",
            "--no-announce-submounts",
            "--log-level=error",
            *([] if export.writable else ["--readonly"]),
        ]
        with daemons.running(command, log, log, [listener.fileno()]):
            listener.close()
            yield
