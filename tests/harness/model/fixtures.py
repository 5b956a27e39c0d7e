# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The fixtures of tests that need no virtual machine."""

import contextlib
import functools
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import pytest

from . import vfio_user
from .daemon import Daemon
from .driver import Driver
from .roce_peer import Peer

Launcher = Callable[..., Daemon]
Pair = tuple[Driver, Driver]
Scripted = Callable[..., Peer]


@pytest.fixture
def qprnicd() -> Iterator[Launcher]:
    """Starts a qprnicd with an adapter for each protocol. A `prefix` must end in an exec."""
    with contextlib.ExitStack() as stack:

        def launch(
            *protocols: str, flags: Sequence[str] = (), prefix: Sequence[str] = ()
        ) -> Daemon:
            # pytest's own folders have names too long for a socket.
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="qprnic-")))
            daemon = Daemon(folder, protocols, flags, prefix)
            stack.callback(daemon.stop)
            return daemon

        yield launch


def _pair(qprnicd: Launcher, protocol: str) -> Pair:
    daemon = qprnicd(protocol, protocol)
    return daemon.driver(0), daemon.driver(1)


@pytest.fixture
def roce(qprnicd: Launcher) -> Pair:
    return _pair(qprnicd, "roce")


@pytest.fixture
def iwarp(qprnicd: Launcher) -> Pair:
    return _pair(qprnicd, "iwarp")


@pytest.fixture(params=["roce", "iwarp", "iwarp-captured"])
def pair(qprnicd: Launcher, request: pytest.FixtureRequest) -> Iterator[Pair]:
    """A capture moves iWARP from the hand-over to TCP, which must change no test's outcome."""
    protocol, _, captured = request.param.partition("-")
    if not captured:
        yield _pair(qprnicd, protocol)
        return
    daemon = qprnicd(protocol, protocol, flags=["--control", "control"])
    with vfio_user.connect(daemon.folder / "control") as control:
        control.sendall(b"capture 1 snaplen=1\n")
        assert control.recv(10) == b'{"ports":['
        drivers = daemon.driver(0), daemon.driver(1)
        for driver in drivers:
            # TCP repeats a segment whenever a busy host is slow to acknowledge it.
            driver.ignored_counters.add("recoverable_errors")
        yield drivers


@pytest.fixture
def scripted(qprnicd: Launcher) -> Scripted:
    """Makes a RoCE QP with these attributes, whose peer the test plays."""
    daemon = qprnicd("roce", "iwarp")
    return functools.partial(Peer, daemon.driver(0), daemon.driver(1))
