# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The host folders that a guest sees, each served by a virtiofsd."""

import resource
import socket
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from .. import shares
from ..accounts import Account
from ..messages import LabError
from ..paths import BUILD, CHECKOUT, HOST_CACHE, HOST_CHECKOUT
from ..shares import Share
from ..steps import Step, cached
from . import daemons

# virtiofsd reserves 610 descriptors for itself.
_MIN_DESCRIPTORS = 768
# Folders that guests may not see, as they hold other labs' roots, consoles and core dumps.
_PRIVATE = (HOST_CACHE, HOST_CHECKOUT / BUILD.name / "logs")
_EVERY_ID = (1 << 32) - 1
_HIDING = (
    'until [ "$1" = -- ]; do [ ! -d "$1" ] || busybox mount -t tmpfs -o ro none "$1"; shift; done; '
    'shift; exec "$@"'
)


@dataclass(frozen=True)
class Export:
    tag: str
    folder: Path
    writable: bool = False
    # "auto" lets a guest see the host's changes within a second; "always" is faster.
    caching: str = "auto"
    hidden: tuple[Path, ...] = ()  # folders in it that appear empty, by their relative paths
    translations: tuple[str, ...] = ()  # virtiofsd's options for owners


def given_to(account: Account | None, host_ids: int = _EVERY_ID) -> tuple[str, ...]:
    """Translations with which the files of the host's first ids appear as the account's.

    The host's id 0 is the lab's user, to whom all that a guest creates then belongs.
    """
    if not account:
        return ()
    return tuple(
        f"--translate-{kind}={rule}"
        for kind, own in (("uid", account.uid), ("gid", account.gid))
        for rule in (f"squash-host:0:{own}:{host_ids}", f"squash-guest:0:0:{_EVERY_ID}")
    )


def private_folders(folder: Path) -> tuple[Path, ...]:
    """The private folders within a folder of the host's, relative to it."""
    return tuple(part.relative_to(folder) for part in _PRIVATE if folder in part.parents)


def mounts(folders: Sequence[Share], account: Account | None = None) -> list[tuple[Path, Export]]:
    """Where a guest mounts the checkout and these folders, outer ones first."""
    checkout = Share(CHECKOUT, (HOST_CHECKOUT, CHECKOUT), writable=False)
    every = [*folders, checkout]
    exports = {}
    for number, share in enumerate(every):
        real = share.names[0]
        # The user's own shares are shown whole, and need the folders on which they are mounted.
        hidden = tuple(
            part
            for part in (() if share.writable else private_folders(real))
            if not any(real / part in other.names[0].parents for other in every)
        )
        exports[share] = Export(
            f"share{number}",
            share.source,
            share.writable,
            hidden=hidden,
            translations=given_to(account),
        )
    return [(place, exports[share]) for place, share in shares.places(every)]


def check_limit() -> None:
    if (limit := resource.getrlimit(resource.RLIMIT_NOFILE)[1]) < _MIN_DESCRIPTORS:
        raise LabError(f"ulimit -Hn is {limit}, and the guests' files need {_MIN_DESCRIPTORS}")


def file_handles() -> Path:
    """The library that lets virtiofsd serve more files than it may have descriptors."""
    source = Path(__file__).with_name("file_handles.c")

    def build(step: Step, folder: Path) -> None:
        options = ("-O2", "-Wall", "-D_GNU_SOURCE", "-shared", "-fPIC")
        step.run("gcc", *options, "-o", folder / "library.so", source)

    title = "building the file server's library"
    return cached("file-handles", [source.read_bytes()], title, build) / "library.so"


@contextmanager
def serving(export: Export, path: Path, log: IO[bytes]) -> Iterator[subprocess.Popen[bytes]]:
    hidden = [str(export.folder / part) for part in export.hidden]
    # Listening before the daemon starts means that QEMU need not wait for it.
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(path))
        listener.listen()
        command = [
            *(["unshare", "--mount", "sh", "-ec", _HIDING, "sh", *hidden, "--"] if hidden else []),
            *("env", f"LD_PRELOAD={file_handles()}", "/usr/libexec/virtiofsd"),
            f"--fd={listener.fileno()}",
            f"--shared-dir={export.folder}",
            f"--cache={export.caching}",
            "--sandbox=namespace",
            "--inode-file-handles=prefer",
            "--no-announce-submounts",
            "--log-level=error",
            *export.translations,
            *([] if export.writable else ["--readonly"]),
        ]
        with daemons.running(command, log, log, [listener.fileno()]) as process:
            listener.close()
            yield process
