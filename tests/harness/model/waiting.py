# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Waiting for the adapter, with a deadline that only a failure reaches."""

import time
from collections.abc import Callable
from typing import TypeVar

SECONDS = 30

_Result = TypeVar("_Result")


def wait_for(condition: Callable[[], _Result], what: str, seconds: float = SECONDS) -> _Result:
    __tracebackhide__ = True
    started = time.monotonic()
    while not (result := condition()):
        waited = time.monotonic() - started
        if waited > seconds:
            raise AssertionError(f"waited {seconds} s for {what}")
        time.sleep(min(waited / 4, 0.02))
    return result
