# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""qprnic-lab cache: what the cache holds, and removing what no lab uses."""

import re
import shutil
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from .. import steps
from ..messages import LabError, print_table, printable
from ..paths import CACHE, ROOT

UNUSED_DAYS = 30

_DAY = 24 * 3600
_NAME = re.compile(r".+-[0-9a-f]{12}|installed-[0-9a-f]{8}")
_MEASURING_SECONDS = 1800


def _is_entry(folder: Path) -> bool:
    """QPRNIC_CACHE may name a folder that also holds files which the lab has not made."""
    if folder.is_symlink() or not folder.is_dir():
        return False
    if folder == ROOT:
        return (folder / "etc/apt/apt.conf.d/90qprnic").exists()
    is_marked = steps.use_record(folder).exists() or (folder / ".complete").exists()
    return is_marked and bool(_NAME.fullmatch(folder.name))


def _entries() -> list[Path]:
    """The build root comes first, so that the files which its copies share count towards it."""
    return sorted(filter(_is_entry, CACHE.glob("*")), key=lambda folder: (folder != ROOT, folder))


def _last_use(folder: Path) -> float:
    record = steps.use_record(folder)
    return (record if record.exists() else folder).stat().st_mtime


def _sizes(folders: Sequence[Path]) -> dict[Path, int]:
    """In KiB. A file with several names counts towards the first folder that has it."""
    if not folders:
        return {}
    # du fails if a file goes away under it, as in a running build, and still prints every sum.
    printed = subprocess.run(
        ["du", "-sk", "--", *(folder.name for folder in folders)],
        cwd=CACHE,
        capture_output=True,
        text=True,
        timeout=_MEASURING_SECONDS,
        check=False,
    ).stdout
    found = {name: int(size) for size, name in re.findall(r"^(\d+)\t(.*)", printed, re.MULTILINE)}
    return {folder: found[folder.name] for folder in folders if folder.name in found}


def _size(kib: int) -> str:
    return f"{kib / 2**20:.1f} GiB" if kib >= 2**20 else f"{kib / 2**10:.1f} MiB"


def _when(folder: Path) -> str:
    with steps.unless_kept(folder) as is_free:
        if not is_free:
            return "in use"
        return time.strftime("%Y-%m-%d %H:%M", time.localtime(_last_use(folder)))


def show() -> int:
    sizes = _sizes(_entries())
    rows = [(folder.name, _size(kib), _when(folder)) for folder, kib in sizes.items()]
    print_table([("NAME", "SIZE", "LAST USED"), *rows])
    print(printable(f"{_size(sum(sizes.values()))} in {CACHE}"))
    return 0


def _named(names: Sequence[str], entries: Sequence[Path]) -> list[Path]:
    chosen = [(CACHE / name.strip()) for name in names]
    for name, folder in zip(names, chosen, strict=True):
        if folder not in entries:
            raise LabError(f"the cache has no {name}; qprnic-lab cache list shows the names")
    return list(dict.fromkeys(chosen))


def _built_from(source: Path, entries: Sequence[Path]) -> Path | None:
    """A kernel needs the very source that it was built from, which the mirror may have replaced."""
    links = (folder / "source" for folder in entries)
    found = (link for link in links if link.is_symlink() and link.readlink().name == source.name)
    return next((link.parent for link in found), None)


def _take_out(folder: Path, unused_since: float, bin_: Path | None) -> bool:
    """By a rename, so that a lab finds either all of the folder or nothing."""
    with steps.unless_kept(folder) as is_free:
        if not is_free or _last_use(folder) > unused_since:
            return False
        if bin_:
            bin_.mkdir(exist_ok=True)
            folder.rename(bin_ / folder.name)
        return True


def _empty(bin_: Path | None) -> None:
    if bin_ and bin_.exists():
        shutil.rmtree(bin_)


def _prune(names: Sequence[str], days: float, bin_: Path | None) -> int:
    left = _entries()
    unused_since = time.time() - (0 if names else days * _DAY)
    chosen = _named(names, left) if names else [f for f in left if _last_use(f) <= unused_since]
    # What an interrupted prune has left.
    _empty(bin_)
    sizes, freed, refused = _sizes(left if chosen else []), 0, []
    for folder in sorted(chosen, key=lambda each: bool(_built_from(each, left))):
        if kernel := _built_from(folder, left):
            refused.append(f"kept {folder.name}, from which {kernel.name} was built")
        elif not _take_out(folder, unused_since, bin_):
            refused.append(f"kept {folder.name}, which is in use")
        else:
            _empty(bin_)
            left.remove(folder)
            freed += sizes[folder]
            print(f"{'removed' if bin_ else 'would remove'} {folder.name} ({_size(sizes[folder])})")
    # The launcher compiles each checkout's copy of the lab to here, and does so again if need be.
    for place in ("host", "root") if bin_ and not names else ():
        shutil.rmtree(CACHE / "bytecode" / place, ignore_errors=True)
    print(*refused, f"{_size(freed)} {'freed' if bin_ else 'would be freed'}", sep="\n")
    return 1 if names and refused else 0


def prune(names: Sequence[str], days: float, dry_run: bool) -> int:
    """Remove the named entries or, given none, those that no lab has used for so many days."""
    with steps.locked(CACHE / "locks" / "prune", "pruning the cache"):
        return _prune(names, days, None if dry_run else CACHE / "locks" / "pruned")
