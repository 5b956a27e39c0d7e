# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A card does not queue for a core behind guests that poll it."""

import os
import time
from contextlib import suppress
from pathlib import Path

_CARD_NICE = -10
# Two such guests weigh less than one qprnicd, and still get on beside a user's other work.
_GUEST_INCREMENT = 4
# Without CAP_SYS_ADMIN, Linux takes one change of a session's priority in this time.
_SESSION_INTERVAL = 0.1
_SESSION_ATTEMPTS = 5


def _set_session(pid: int, nice: int) -> None:
    """Linux may share the cores among sessions first, and each daemon has one of its own."""
    for _ in range(_SESSION_ATTEMPTS):
        with suppress(BlockingIOError):
            Path(f"/proc/{pid}/autogroup").write_text(str(nice))
            return
        time.sleep(_SESSION_INTERVAL)


def favour(qprnicd: int) -> bool:
    """False without CAP_SYS_NICE."""
    try:
        os.setpriority(os.PRIO_PROCESS, qprnicd, _CARD_NICE)
    except OSError:
        return False
    with suppress(OSError):
        _set_session(qprnicd, _CARD_NICE)
    return True


def give_way(qemu: int) -> None:
    """Anyone may lower a guest instead."""
    with suppress(OSError):
        # Each of its threads has a priority, and it leads a process group.
        os.setpriority(os.PRIO_PGRP, qemu, os.nice(0) + _GUEST_INCREMENT)
        _set_session(qemu, _GUEST_INCREMENT)
