# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The provider for the libibverbs in a user's root, which is only ever read."""

import os
import re
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from ..messages import LabError, progress
from ..paths import CHECKOUT
from ..steps import JOBS, Step, cached
from . import elf, rdma_core, versions
from .user_root import UserRoot

# provider/compat.h covers these releases of rdma-core.
OLDEST, NEWEST = 39, 65
# The newest version of any symbol that the provider takes from glibc.
GLIBC = "2.34"

_SYSTEM_FOLDERS = (
    "/lib/x86_64-linux-gnu",
    "/usr/lib/x86_64-linux-gnu",
    "/lib64",
    "/usr/lib64",
    "/lib",
    "/usr/lib",
)
# Where a program may find its libraries by its own run path.
_PREFIXES = ("usr/local", "opt/*", "opt/*/envs/*", "root/*conda*", "root/miniforge*")
_SONAME = "libibverbs.so.1"


@dataclass(frozen=True)
class Provider:
    library: Path
    version: str  # of rdma-core
    # Where, in the root, libibverbs looks for providers and for their .driver files. Either may
    # not exist yet.
    folder: str
    config_folder: str


def for_root(root: UserRoot, source: Path | None) -> Provider | None:
    """None if the root has no libibverbs. `source` is a folder with its rdma-core's source."""
    if not (found := _find(root, _SONAME, _library_folders(root))):
        return None
    libibverbs, *others = found
    name = _in_root(root, libibverbs)
    libc_folder = _check_libc(root)
    version = _version(name)
    if others:
        unserved = ", ".join(_in_root(root, other) for other in others)
        progress.note(f"the provider is for the root's {name}, and not for its {unserved}")
    code = libibverbs.read_bytes()
    config_folder = _path_in(code, rb"(/[^\0]*/libibverbs\.d)")
    if not config_folder:
        raise LabError(f"the root's {name} names no libibverbs.d, so it loads no providers")
    # A libibverbs that was built without a folder for providers leaves the search to glibc.
    folder = _path_in(code, rb"(/[^\0]*)/lib%s-rdmav\d+\.so") or libc_folder
    library = _build(libibverbs, version, rdma_core.headers(version, source))
    return Provider(library, version, folder, config_folder)


def _in_root(root: UserRoot, file: Path) -> str:
    return str("/" / file.relative_to(root.folder))


def _find(root: UserRoot, name: str, folders: Iterable[str]) -> list[Path]:
    files = (root.resolve(f"{folder}/{name}") for folder in folders if folder.startswith("/"))
    return list(dict.fromkeys(file for file in files if file and elf.is_x86_64(file)))


def _library_folders(root: UserRoot) -> Iterator[str]:
    """Where to look for libibverbs: the image's variables, the loader's folders, other prefixes."""
    yield from root.variables.get("LD_LIBRARY_PATH", "").split(":")
    prefixes = [str(Path(each).parent) for each in root.variables.get("PATH", "").split(":")]
    for prefix in (root.variables.get("CONDA_PREFIX", ""), *prefixes):
        if prefix not in ("", "/", "/usr", "/usr/local"):
            yield from (f"{prefix}/lib", f"{prefix}/lib64")
    for name in (*_matching(root, "etc/ld.so.conf.d/*.conf"), "/etc/ld.so.conf"):
        if (file := root.resolve(name)) and file.is_file():
            lines = file.read_text(errors="replace").splitlines()
            yield from (line.partition("#")[0].strip() for line in lines)
    yield from _SYSTEM_FOLDERS
    for pattern in _PREFIXES:
        for prefix in _matching(root, pattern):
            yield from (f"{prefix}/lib", f"{prefix}/lib64", f"{prefix}/lib/x86_64-linux-gnu")


def _matching(root: UserRoot, pattern: str) -> list[str]:
    """As glob does, but with links resolved in the root."""
    paths = [""]
    for part in pattern.split("/"):
        paths = [
            f"{path}/{entry.name}"
            for path in paths
            if (folder := root.resolve(path))
            for entry in sorted(folder.glob("*"))
            if entry.match(part)
        ]
    return paths


def _check_libc(root: UserRoot) -> str:
    """Raise unless the root's glibc is new enough, and return its folder."""
    needed = f"the provider needs glibc {GLIBC} or later"
    found = _find(root, "libc.so.6", _SYSTEM_FOLDERS)
    # Alpine's stand-in for glibc has the name, but no symbol versions.
    offered = elf.glibc_versions(found[0]) if found else []
    if not offered:
        kind = "musl" if root.resolve("/lib/ld-musl-x86_64.so.1") else "no glibc"
        raise LabError(f"the root has {kind}, and {needed}")
    newest = max(offered, key=versions.numbers)
    if versions.numbers(newest) < versions.numbers(GLIBC):
        raise LabError(f"the root has glibc {newest}, and {needed}")
    return _in_root(root, found[0].parent)


def _version(name: str) -> str:
    # Only the file's name has the version: libibverbs.so.1.14.56.1 is of rdma-core 56.1.
    if not (found := re.search(r"\.so\.1\.\d+\.((\d+)(\.\d+)?)$", name)):
        raise LabError(
            f"the name of the root's {name} does not tell its version of rdma-core; "
            f"{_SONAME} must be a link to a file such as {_SONAME}.14.56.1"
        )
    if not OLDEST <= int(found[2]) <= NEWEST:
        raise LabError(
            f"the root has rdma-core {found[1]} ({name}), "
            f"and the provider builds for {OLDEST} to {NEWEST}"
        )
    return found[1]


def _path_in(code: bytes, pattern: bytes) -> str | None:
    """A path that was compiled into a library. readelf's dump of strings garbles non-ASCII."""
    found = re.search(rb"(?<![ -~])" + pattern + rb"\0", code)
    return os.fsdecode(found[1]) if found else None


def _build(libibverbs: Path, version: str, headers: Path) -> Path:
    def make(step: Step, folder: Path) -> None:
        objects = folder / "objects"
        objects.mkdir()
        # A copy, since the root's path may be one with which make cannot cope.
        copy = shutil.copyfile(libibverbs, objects / f"{_SONAME}.0.{version}")
        step.run(
            *("env", "TMPDIR=/run", "make", JOBS, "-C", CHECKOUT / "provider", f"O={objects}"),
            *(f"RDMA_CORE={headers}", f"LIBIBVERBS={copy}"),
        )
        shutil.move(next(objects.glob("libqprnic-*.so")), folder)
        shutil.rmtree(objects)

    ours = rdma_core.contents(CHECKOUT, "provider/*", "include/**/*")
    inputs = [headers.parent.name, libibverbs.read_bytes(), ours]
    folder = cached("provider", inputs, f"building the provider for rdma-core {version}", make)
    return next(folder.glob("libqprnic-*.so"))
