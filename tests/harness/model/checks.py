# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What many tests make or assert."""

import contextlib
import random
from collections.abc import Iterator

import pytest

from .function import CommandError, Function

# The counters of ordinary traffic have names with these endings.
ORDINARY_TRAFFIC = ("_pkts", "_bytes", "_requests")


def pattern(length: int) -> bytes:
    return random.Random(length).randbytes(length)


def errors(function: Function) -> dict[str, int]:
    """Every counter that has moved, except those of ordinary traffic."""
    function.sync()
    moved = function.counters().items()
    return {name: n for name, n in moved if not name.endswith(ORDINARY_TRAFFIC)}


@contextlib.contextmanager
def refused(status: int) -> Iterator[None]:
    __tracebackhide__ = True
    with pytest.raises(CommandError) as raised:
        yield
    assert raised.value.status == status
