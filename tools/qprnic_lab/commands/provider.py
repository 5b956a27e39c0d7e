# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""qprnic-lab provider: the provider for each libibverbs in a prefix, a root or an archive.

The build root only reads the target, and writes the files to a staging folder. The host then
copies them to their places, with the user's own rights.
"""

import argparse
import os
import shlex
import shutil
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from .. import provider_store, sandbox, shares
from ..config import Config
from ..messages import LabError, printable, say
from ..paths import visible
from ..prepare import host, libibverbs, providers, repacking, root, user_root
from ..prepare.libibverbs import Copy
from ..prepare.user_root import UserRoot


@dataclass(frozen=True)
class _Target:
    shown: Path
    tree: UserRoot
    tops: Sequence[Path]  # the paths by which programs know the tree
    copies: Sequence[Copy]
    glibc: str

    def place(self, path: str | Path) -> Path | None:
        """Where a path is in the tree, relative to its top. The path need not exist."""
        inner = (Path(path).relative_to(top) for top in self.tops if Path(path).is_relative_to(top))
        found = next((self.tree.resolve(str(each), may_be_new=True) for each in inner), None)
        return found.relative_to(self.tree.folder) if found else None


def main(arguments: Sequence[str], options: argparse.Namespace, config: Config) -> int:
    assert config.root
    if options.staging:
        return _stage(options, config.root, config.rdma_core, options.staging)
    own = config.root if config.root.is_dir() else config.root.parent
    destination = options.output or options.store or own
    options.target = shares.as_typed(options.target)
    # A container's hook runs this at every start, so these answers must not need the build root.
    if config.root.is_dir():
        names = [copy.name for copy in _open(config.root, options.target).copies]
        if options.store and not config.rdma_core and provider_store.is_current(destination, names):
            return 0
    with tempfile.TemporaryDirectory() as name:
        if root.inside():
            status = _stage(options, config.root, config.rdma_core, Path(name))
        else:
            host.prepare()
            root.create()
            inside = [*arguments, f"--for={options.target}", f"--staging={name}"]
            status = sandbox.run(inside, config)
        if status == 0:
            _install(Path(name), destination, options)
    return status


def _stage(options: argparse.Namespace, real: Path, source: Path | None, staging: Path) -> int:
    target = _open(real, options.target)
    served = _build(target, providers.Supply(visible(source) if source else None))
    if options.store:
        provider_store.fill(staging, {copy.name: library for copy, library in served.items()})
    elif options.output or visible(real).is_dir():
        _lay_out(target, served, staging)
    else:
        with tempfile.TemporaryDirectory() as name:
            _lay_out(target, served, Path(name))
            repacking.add_files(visible(real), target.tree, Path(name), staging / real.name)
    return 0


def _open(real: Path, typed: Path) -> _Target:
    file = visible(real)
    if file.is_dir() and not libibverbs.is_root(file):
        # The C library is that of wherever the prefix is used.
        copies = libibverbs.in_prefix(file, real)
        target = _Target(typed, UserRoot(file, {}), (real, typed), copies, providers.GLIBC)
    else:
        tree = UserRoot(file, {}) if file.is_dir() else user_root.unpack(file, str(typed))
        copies = libibverbs.in_root(tree)
        target = _Target(typed, tree, (Path("/"),), copies, libibverbs.glibc_of(tree))
    if not copies:
        raise LabError(
            f"found no shared libibverbs for x86-64 in {typed}; "
            "if it is in an unusual folder, give that folder to --for"
        )
    return target


def _build(target: _Target, supply: providers.Supply) -> dict[Copy, Path]:
    """One copy that can have no provider does not keep the others from theirs."""
    releases = [libibverbs.release_of(copy.name) for copy in target.copies]
    # A source that fits no copy by name is for the copies whose names tell no release.
    spare = None if any(map(supply.has_source_of, releases)) else supply.source_release
    if spare and all(releases):
        found = ", ".join(filter(None, dict.fromkeys(releases)))
        raise LabError(f"--rdma-core has rdma-core {spare}, but {target.shown} has {found}")
    served, errors = {}, []
    for copy in target.copies:
        try:
            served[copy] = supply.get(copy.path, target.glibc, target.shown, spare)
        except LabError as error:
            errors.append(error)
    for each in errors if served else errors[1:]:
        say(f"note: {each}")
    if not served:
        raise errors[0]
    return served


def _lay_out(target: _Target, served: dict[Copy, Path], staging: Path) -> None:
    """Each provider goes beside its libibverbs, where the lab's loader looks too."""
    for copy, library in served.items():
        folder = copy.path.with_name("libibverbs")
        if not (place := target.place(folder)):
            raise LabError(f"{folder} is a loop of links")
        _write(staging / place / library.name, library.read_bytes())
        is_searched = target.place(copy.provider_folder() or "") == place
        driver = "qprnic" if is_searched else str(folder / "libqprnic")
        listing = target.place(f"{copy.config_folder() or ''}/qprnic.driver")
        # Copies may share a folder of .driver files, and libibverbs ends a name at white space.
        is_free = copy.config_folder() and listing and not (staging / listing).exists()
        if listing and is_free and len(driver.split()) == 1:
            _write(staging / listing, os.fsencode(f"driver {driver}\n"))
        else:
            setting = f"{provider_store.VARIABLE}={shlex.quote(str(folder / 'libqprnic'))}"
            say(f"note: outside the lab, {copy.path} finds its provider only with {setting}")


def _write(file: Path, contents: bytes) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(contents)
    file.chmod(0o644)


def _install(staging: Path, destination: Path, options: argparse.Namespace) -> None:
    try:
        for staged in sorted(path for path in staging.rglob("*") if not path.is_dir()):
            place = destination / staged.relative_to(staging)
            _put(staged, place)
            if not options.store or staged.match(f"{staging.name}/*/*.so"):
                print(printable(str(place)), flush=True)
    except OSError as error:
        raise LabError(
            f"cannot write to {destination}: {error.strerror}; "
            "give --output with another folder, and copy its files from there"
        ) from None


def _put(staged: Path, place: Path) -> None:
    """By a rename, which harms neither a process that has the old file nor its other names."""
    # Whatever the umask, every user must be able to load the provider.
    umask = os.umask(0o022)
    try:
        place.parent.mkdir(parents=True, exist_ok=True)
    finally:
        os.umask(umask)
    with tempfile.TemporaryDirectory(prefix=".qprnic-", dir=place.parent) as name:
        os.replace(shutil.copy(staged, name, follow_symlinks=False), place)
