# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The host folders that a guest sees, each served by a virtiofsd."""

import socket
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from ..paths import CACHE, CHECKOUT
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


def mounted_in_place(shares: Sequence[Path]) -> list[Export]:
    """The exports that appear at their host paths, outer folders first."""
    exports = [Export(f"share{n}", share, writable=True) for n, share in enumerate(set(shares))]
    if not any(CHECKOUT.is_relative_to(share) for share in shares):
        exports.append(Export("checkout", CHECKOUT))
    return sorted(exports, key=lambda export: export.folder)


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
