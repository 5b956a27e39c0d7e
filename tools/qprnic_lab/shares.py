# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The host's folders that a command sees, under every name by which the user knows them."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .messages import LabError

# A share appears at its own path, so it may not contain a folder that guests need or write to.
_SYSTEM_FOLDERS = (
    *("/etc", "/usr/bin", "/usr/sbin", "/usr/lib", "/usr/share", "/var/lib", "/run"),
    *("/dev", "/proc", "/sys", "/boot"),
    *("/etc/libibverbs.d", "/usr/lib/x86_64-linux-gnu/libibverbs", "/run/qprnic"),
)


@dataclass(frozen=True)
class Share:
    source: Path  # where this process finds the folder
    names: tuple[Path, ...]  # where it appears, by its real path first
    writable: bool = True


def as_typed(path: Path) -> Path:
    """The absolute path, with the links through which the shell reached the current folder."""
    for typed in (Path(os.environ.get("PWD", "")) / path, path):
        absolute = Path(os.path.abspath(typed))
        if absolute.exists() and absolute.samefile(path):
            return absolute
    return path.resolve()


def _spellings(path: Path) -> Iterator[Path]:
    """The path, and what it becomes as each link in it is followed."""
    yield path
    if link := next((part for part in (*reversed(path.parents), path) if part.is_symlink()), None):
        followed = link.parent / link.readlink() / path.relative_to(link)
        yield from _spellings(Path(os.path.normpath(followed)))


def find(folder: Path, writable: bool = True) -> Share:
    if not folder.is_dir():
        raise LabError(f"{folder}: no such folder; create it first")
    real = folder.resolve()
    names = tuple(dict.fromkeys([real, *_spellings(as_typed(folder))]))
    for system in map(Path, _SYSTEM_FOLDERS):
        if any(system.is_relative_to(name) for name in names):
            raise LabError(f"{folder} would hide the guest's {system}; share another folder")
    return Share(real, names, writable)


def places(shares: Sequence[Share]) -> list[tuple[Path, Share]]:
    """Each mount point with its share, outer folders first."""
    found: list[tuple[Path, Share]] = []
    named = [(name, share) for share in shares for name in share.names]
    for name, share in sorted(named, key=lambda pair: (pair[0], not pair[1].writable)):
        outer = [around for place, around in found if name.is_relative_to(place)]
        # What lies in a mounted folder is there already, be it a link or a folder.
        if not outer or (name == share.names[0] and share.writable and not outer[-1].writable):
            found.append((name, share))
    return found


def moved(shares: Sequence[Share]) -> list[Share]:
    """The shares as the build root mounts them: under /run, where no set-up step writes."""
    return [replace(share, source=Path(f"/run/shares/{n}")) for n, share in enumerate(shares)]
