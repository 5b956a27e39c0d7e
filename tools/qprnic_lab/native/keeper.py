# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The qprnicd of plug, which outlives the command and is started again if it dies."""

import os
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ..messages import LabError, error_line
from . import system
from .changes import Changes

_CGROUPS = Path("/sys/fs/cgroup")
# $0 is the folder of the changes. qprnicd's messages go to a file until it has been ready, and
# then to the system's log, which limits their size. The slot keeps the cards for the next qprnicd.
_KEEPER = """
until "$@" 2>&1 >"$0/output"; do [ -e "$0/started" ] || exit; sleep 1; done | {
    while [ ! -e "$0/started" ] && read -r line; do printf '%s\\n' "$line"; done >"$0/errors"
    { [ -z "$line" ] || printf '%s\\n' "$line"; cat; } | logger --tag qprnicd
}
"""
# As the service has: a card should not queue for a core behind the programs that poll it.
_NICE = -10


def start(changes: Changes, qprnicd: Sequence[str]) -> None:
    """Returns once the cards are on the bus."""
    command = ["nice", "-n", str(_NICE - os.nice(0)), "/bin/sh", "-c", _KEEPER, str(changes.folder)]
    with changes.starting_daemon([*_in_own_cgroup(changes), *command, *qprnicd]) as (words, lock):
        keeper = subprocess.Popen(
            words,
            cwd="/",
            env={"PATH": os.defpath},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[lock],
            start_new_session=True,
        )

    def read(name: str) -> str:
        with suppress(FileNotFoundError):
            return (changes.folder / name).read_text(errors="replace")
        return ""

    system.wait_for(
        lambda: "qprnicd: ready\n" in read("output") or keeper.poll() is not None,
        "qprnicd to start",
    )
    if keeper.poll() is not None:
        raise LabError(error_line(read("errors").partition("\nTry ")[0]))
    (changes.folder / "started").touch()


def _in_own_cgroup(changes: Changes) -> list[str]:
    """Else a logout would end qprnicd, and it would share the limits of the programs it serves."""
    if not (_CGROUPS / "cgroup.controllers").exists():
        return []
    changes.make_folder(own := _CGROUPS / "qprnic-plug")
    return ["/bin/sh", "-c", 'echo 0 >"$0"; exec "$@"', str(own / "cgroup.procs")]
