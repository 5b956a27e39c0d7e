# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A folder through which every libibverbs gets its provider, wherever the folder is mounted.

libqprnic-rdmavN.so         the loader, under the name that a libibverbs with ABI N opens
NAME/libqprnic-rdmavN.so    the provider for a libibverbs whose file is called NAME
NAME/sources                a digest of the code from which that provider and the loader came
socket                      in a lab, where the loader asks for a provider that is missing
qprnic.driver               names the loader, for a store that is mounted where a guest's is
"""

import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from . import product
from .in_guest import frames
from .messages import LabError, say
from .paths import BUILD, CHECKOUT, visible
from .prepare import libibverbs, providers, rdma_core
from .prepare.user_root import UserRoot
from .shares import Share

VARIABLE = "RDMAV_DRIVERS"
LOADER = f"{frames.PROVIDERS}/libqprnic"

_LOADER_SOURCE = "tools/qprnic_lab/loader"
# A process runs the loader once for each file, so the ABIs that it may mix have a file each.
_SERVED_ABIS = (34, 57, 59, 64, 65)
# Under these names, the loader can only say that the release is too old or too new.
_OTHER_ABIS = (*range(16, 34), *range(66, 91))


@dataclass(frozen=True)
class Stock:
    """What a lab's guests boot with."""

    supply: providers.Supply
    config_folders: Sequence[str]  # of the copies of libibverbs in the user's root


def fill(folder: Path, built: Mapping[str, Path]) -> None:
    """`built` has the providers, by the file name of their libibverbs."""
    folder.mkdir(exist_ok=True)
    loader = product.make(_LOADER_SOURCE, BUILD / "loader") / "loader.so"
    shutil.copy(loader, folder)
    for number in _SERVED_ABIS:
        shutil.copy(loader, folder / f"libqprnic-rdmav{number}.so")
    for number in _OTHER_ABIS:
        (folder / f"libqprnic-rdmav{number}.so").symlink_to(loader.name)
    (folder / "qprnic.driver").write_text(f"driver {LOADER}\n")
    for name, library in built.items():
        (folder / name).mkdir()
        shutil.copy(library, folder / name)
        (folder / name / "sources").write_text(_sources())
    # Whatever the umask, every user must be able to load them.
    for path in (folder, *folder.rglob("*")):
        path.chmod(0o755 if path.is_dir() else 0o644)


def is_current(folder: Path, names: Iterable[str]) -> bool:
    """Whether the store has a provider of today's code for each libibverbs of these names."""
    notes = [folder / name / "sources" for name in names]
    return all(note.exists() and note.read_text() == _sources() for note in notes)


def _sources() -> str:
    return rdma_core.contents(CHECKOUT, *providers.SOURCES, f"{_LOADER_SOURCE}/*")


def stock(root: UserRoot | None, shares: Sequence[Share], source: Path | None) -> Stock:
    """Build for the copies that are quick to find, so that their first program need not wait."""
    supply = providers.Supply(visible(source) if source else None)
    in_root = libibverbs.in_root(root) if root else []
    in_shares = [each for s in shares for each in libibverbs.at_top_of(s.source, s.names[0])]
    glibc = libibverbs.glibc_of(root) if root else providers.GLIBC
    releases = {each.path: libibverbs.release_of(each.name) for each in (*in_root, *in_shares)}
    for path, release in releases.items():
        if release and (supply.has_source_of(release) or not rdma_core.was_unavailable(release)):
            # That is a problem only if a process opens this copy, and the lab then says so.
            with suppress(LabError):
                supply.get(path, glibc, None)
    if root and not releases:
        say("note: the root has no shared libibverbs; one that is linked statically sees no card")
    if source and not any(map(supply.has_source_of, releases.values())):
        say(f"note: --rdma-core has rdma-core {supply.source_release}, and serves only that series")
    folders = filter(None, (each.config_folder() for each in in_root))
    return Stock(supply, list(dict.fromkeys(folders)))


def with_loader(ours: Mapping[str, str], users: Mapping[str, str]) -> dict[str, str]:
    """Both sets of variables. A user's own providers come in addition to the loader."""
    joined = {**ours, **users}
    # libibverbs reads the variable's older name only where the newer one is not set.
    theirs = users.get(VARIABLE, users.get("IBV_DRIVERS"))
    if VARIABLE in ours and theirs is not None:
        joined[VARIABLE] = ":".join(filter(None, (theirs, ours[VARIABLE])))
    return joined
