# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Adds the providers for a container that is starting to the store of plugged cards."""

import os
import shutil
import sys
from pathlib import Path

from .. import options
from ..failures import run_program
from ..prepare import libibverbs
from ..prepare.user_root import UserRoot
from .providers import Supply


def _add_for_root(store: Path, root: Path) -> int:
    """Only root can read a container's files, so the build gets no more than their names."""
    tree, supply = UserRoot(root, {}), Supply(can_build=True)
    for copy in libibverbs.in_root(tree):
        if not (store / copy.name).exists():
            library = supply.get(copy.path, libibverbs.glibc_of(tree), None)
            # By a rename, so that no process finds half a library.
            (new := store / f".new-{os.getpid()}").mkdir()
            for path in (new, Path(shutil.copy(library, new))):
                path.chmod(0o755)
            new.rename(store / copy.name)
    return 0


if __name__ == "__main__":
    # A container's hook starts this in the place of "qprnic-lab provider --store=... --for=...".
    given = options.parse(sys.argv[1:])
    sys.exit(run_program(lambda: _add_for_root(given.store, given.target)))
