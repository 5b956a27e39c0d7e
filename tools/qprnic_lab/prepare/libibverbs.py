# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The copies of libibverbs in a root, a prefix or a share. No search here walks a whole tree."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path

from . import elf, versions
from .user_root import UserRoot

SONAME = "libibverbs.so.1"

# Only the file's name has the release: libibverbs.so.1.14.56.1 is of rdma-core 56.1. auditwheel
# adds a hash to the name of the copy that it puts into a Python wheel.
_NAME = re.compile(r"libibverbs(-[0-9a-f]{8}){0,4}\.so\.1\.\d{1,3}\.(\d{1,3}\.\d{1,3})", re.ASCII)
_IN_A_PREFIX = ("lib", "lib64", "lib/x86_64-linux-gnu")
_SYSTEM_FOLDERS = [f"{top}/{name}" for name in reversed(_IN_A_PREFIX) for top in ("", "/usr")]
# Where a program may find its libraries by its own run path.
_PREFIXES = ("usr/local", "opt/*", "opt/*/envs/*", "root/*conda*", "root/miniforge*")
_WHEELS = "lib/python3*/*-packages/*.libs"
_ENTRIES_OF_A_SHARE = 256


@dataclass(frozen=True)
class Copy:
    path: Path  # its real path, as a program that loads it knows it
    file: Path  # where this process finds it

    @property
    def name(self) -> str:
        return self.path.name

    def config_folder(self) -> str | None:
        """Where it looks for .driver files."""
        return elf.path_in(self.file, rb"(/[^\0]*/libibverbs\.d)")

    def provider_folder(self) -> str | None:
        """Where it looks for providers, unless it leaves the search to glibc."""
        return elf.path_in(self.file, rb"(/[^\0]*)/lib%s-rdmav\d+\.so")


def release_of(name: str) -> str | None:
    """The release of rdma-core that a file of this name belongs to."""
    found = _NAME.fullmatch(name)
    return found[2] if found else None


def soname_of(name: str) -> str:
    return name if name.startswith("libibverbs-") else SONAME


def prefix_of(path: Path) -> Path:
    """The folder in which in_prefix() finds the copy at this path."""
    tail = r"/lib(64|/x86_64-linux-gnu|/python3[^/]*/[^/]*-packages/[^/]*\.libs)?$"
    return Path(re.sub(tail, "", str(path.parent)) or "/")


def in_root(root: UserRoot) -> list[Copy]:
    """In the order of the image's variables, the loader's folders, other prefixes, and wheels."""
    prefixes = [each for pattern in _PREFIXES for each in _matching(root, pattern)]
    folders = [*_loaders_folders(root), *_library_folders(prefixes)]
    folders += _wheels(root, [*_prefixes_in_variables(root), *prefixes])
    return _copies(root, Path("/"), folders)


def in_prefix(folder: Path, path: Path) -> list[Copy]:
    """`path` is the prefix as programs know it. It may also be conda's base, with environments."""
    tree = UserRoot(folder, {})
    prefixes = ["", *_matching(tree, "envs/*")]
    return _copies(tree, path, ["/", *_library_folders(prefixes), *_wheels(tree, prefixes)])


def at_top_of(folder: Path, path: Path) -> list[Copy]:
    """In a share that is a prefix or has some directly in it. Its size makes no difference."""
    names = []
    with suppress(OSError), os.scandir(folder) as entries:
        names = [entry.name for entry in islice(entries, _ENTRIES_OF_A_SHARE)]
    tree = UserRoot(folder, {})
    files = (tree.resolve(f"{name}/lib/{SONAME}") for name in ("", *names))
    return _as_copies(tree, path, files)


def glibc_of(root: UserRoot) -> str:
    """The version of the root's glibc, which is empty if it has none."""
    files = (root.resolve(f"{folder}/libc.so.6") for folder in _SYSTEM_FOLDERS)
    libc = next((file for file in files if file and elf.is_x86_64(file)), None)
    # Alpine's stand-in for glibc has the name, but no symbol versions.
    return max(elf.glibc_versions(libc) if libc else [], key=versions.numbers, default="")


def is_root(folder: Path) -> bool:
    """A prefix may have a bin/sh too, but not both a usr and a C library."""
    tree = UserRoot(folder, {})
    return bool(tree.resolve("usr") and (glibc_of(tree) or tree.resolve("lib/ld-musl-x86_64.so.1")))


def _copies(tree: UserRoot, top: Path, folders: Iterable[str]) -> list[Copy]:
    absolute = [folder for folder in dict.fromkeys(folders) if folder.startswith("/")]
    return _as_copies(tree, top, (file for each in absolute for file in _files_in(tree, each)))


def _files_in(tree: UserRoot, folder: str) -> list[Path | None]:
    if linked := tree.resolve(f"{folder}/{SONAME}"):
        return [linked]
    return [tree.resolve(path) for path in _matching(tree, "libibverbs[.-]*", folder)]


def _as_copies(tree: UserRoot, top: Path, files: Iterable[Path | None]) -> list[Copy]:
    libraries = (file for file in dict.fromkeys(files) if file and elf.is_x86_64(file))
    return [Copy(top / file.relative_to(tree.folder), file) for file in libraries]


def _library_folders(prefixes: Iterable[str]) -> list[str]:
    return [f"{prefix}/{name}" for prefix in prefixes for name in _IN_A_PREFIX]


def _wheels(tree: UserRoot, prefixes: Iterable[str]) -> list[str]:
    return [folder for prefix in prefixes for folder in _matching(tree, _WHEELS, prefix)]


def _prefixes_in_variables(root: UserRoot) -> list[str]:
    on_path = [str(Path(each).parent) for each in root.variables.get("PATH", "").split(":")]
    named = (root.variables.get("CONDA_PREFIX", ""), *on_path)
    return [prefix for prefix in named if prefix not in ("", ".", "/", "/usr", "/usr/local")]


def _loaders_folders(root: UserRoot) -> Iterator[str]:
    yield from root.variables.get("LD_LIBRARY_PATH", "").split(":")
    yield from _library_folders(_prefixes_in_variables(root))
    for name in (*_matching(root, "etc/ld.so.conf.d/*.conf"), "/etc/ld.so.conf"):
        if (file := root.resolve(name)) and file.is_file():
            lines = file.read_text(errors="replace").splitlines()
            yield from (line.partition("#")[0].strip() for line in lines)
    yield from _SYSTEM_FOLDERS


def _matching(root: UserRoot, pattern: str, start: str = "") -> list[str]:
    """As glob does, but with links resolved in the root."""
    paths = [start]
    for part in pattern.split("/"):
        paths = [
            f"{path}/{name}"
            for path in paths
            for name in _names_in(root.resolve(path))
            if fnmatchcase(name, part)
        ]
    return paths


def _names_in(folder: Path | None) -> list[str]:
    with suppress(OSError):
        return sorted(os.listdir(folder)) if folder else []
    return []
