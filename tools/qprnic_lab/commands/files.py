# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The files that the user names for run and sweep, which the build root cannot see.

Each is staged in a file that has no name, so that a lab which is killed leaves none behind.
"""

import argparse
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ..handover import Staged
from ..messages import LabError
from ..sweep import known

_WRITTEN = ("json", "junit", "trace", "report")


def _named(options: argparse.Namespace, *names: str) -> dict[str, Path]:
    return {name: path for name in names if (path := getattr(options, name, None))}


def check(options: argparse.Namespace) -> None:
    seen: dict[str, str] = {}
    for name, path in _named(options, "known", *_WRITTEN).items():
        if (other := seen.setdefault(os.path.realpath(path), name)) != name:
            raise LabError(f"--{other} and --{name} must each name a file of its own")


@contextmanager
def staging(options: argparse.Namespace) -> Iterator[Staged]:
    """Files for this process and its child, which are delivered as the block ends."""
    check(options)
    entries = known.read(path) if (path := getattr(options, "known", None)) else ()
    with ExitStack() as stack:
        staged = {
            name: stack.enter_context(tempfile.TemporaryFile()).fileno()
            for name in ("known", *_WRITTEN)
        }
        places = paths(staged)
        places["known"].write_text("".join(f"{entry}\n" for entry in entries), "utf-8")
        for name, path in _named(options, *_WRITTEN).items():
            _check_writable(path)
            stack.callback(_deliver, places[name], path)
        yield staged


def paths(staged: Staged) -> dict[str, Path]:
    """They lead to the files only in this process."""
    return {name: Path(f"/proc/self/fd/{descriptor}") for name, descriptor in staged.items()}


def _check_writable(path: Path) -> None:
    """An earlier file goes now, so that it cannot be taken for that of a run that broke."""
    try:
        path.write_bytes(b"")
    except OSError as error:
        raise LabError(f"cannot write {path}: {error.strerror}") from None


def _deliver(staged: Path, path: Path) -> None:
    if not staged.stat().st_size:
        return
    try:
        with staged.open("rb") as source, path.open("wb") as target:
            shutil.copyfileobj(source, target)
    except OSError as error:
        raise LabError(f"cannot write {path}: {error.strerror}") from None
