# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Scheduling priorities, so that qprnicd does not wait for a core behind guests that poll it."""

import os
import time
from contextlib import suppress
from pathlib import Path

_CARD_NICE = -10
# Added to a guest's nice value. Two guests then weigh less than one qprnicd, but do not starve.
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


def raise_adapter(qprnicd: int) -> bool:
    """Raise qprnicd's priority. Returns False if the lab lacks CAP_SYS_NICE for that."""
    try:
        os.setpriority(os.PRIO_PROCESS, qprnicd, _CARD_NICE)
    except OSError:
        return False
    with suppress(OSError):
        _set_session(qprnicd, _CARD_NICE)
    return True


def lower_guest(qemu: int) -> None:
    """Lower a QEMU's priority, which needs no privilege."""
    with suppress(OSError):
        # Each thread has its own priority, so this sets that of QEMU's whole process group.
        os.setpriority(os.PRIO_PGRP, qemu, os.nice(0) + _GUEST_INCREMENT)
        _set_session(qemu, _GUEST_INCREMENT)
