# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Room on the disks that the lab writes to. A full one causes errors that point elsewhere."""

import os
import tempfile
from pathlib import Path

from .messages import LabError
from .paths import BUILD, CACHE

_MIB = 1 << 20
# A program that meets a full disk often removes what it had half written.
_NEARLY_FULL_MIB = 4


def _nearest(path: Path) -> Path:
    return next(each for each in (path, *path.parents) if os.path.lexists(each))


def free_mib(folder: Path) -> int:
    """The free space on the disk where the folder is, or would be."""
    disk = os.statvfs(_nearest(folder))
    out_of_inodes = disk.f_files and not disk.f_favail
    return 0 if out_of_inodes else disk.f_bavail * disk.f_frsize // _MIB


def require(folder: Path, mib: int) -> None:
    """Raise unless the folder can be made and written, and has this much room."""
    nearest = _nearest(folder)
    if not nearest.is_dir():
        raise LabError(f"{nearest} is not a folder")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise LabError(f"{nearest} is not writable")
    if (free := free_mib(folder)) < mib:
        raise LabError(f"the disk of {folder} is full: it has {free} MiB free, and needs {mib}")


def full_disk() -> Path | None:
    """A folder of the lab's that has no room, if there is one."""
    folders = (BUILD, CACHE, Path(tempfile.tempdir or "/tmp"))
    return next((f for f in folders if f.is_dir() and free_mib(f) < _NEARLY_FULL_MIB), None)
