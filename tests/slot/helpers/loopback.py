# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Connections from a slot card to itself, whose address is otherwise reached through the other."""

from collections.abc import Iterator
from contextlib import contextmanager

from qprnic_lab import Guest


@contextmanager
def loopback(guest: Guest) -> Iterator[None]:
    guest.output("ip rule add preference 5 table local")
    yield
    guest.output("ip rule delete preference 5")
