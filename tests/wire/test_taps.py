# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Uplinks, when the host's side of them misbehaves."""

import signal
import subprocess
import sys
import time
from collections.abc import Iterator

import pytest

from harness.control import FLAGS, Control
from harness.model.daemon import Daemon, program
from harness.model.driver import join
from harness.model.ethernet import Ethernet
from harness.model.fixtures import Launcher
from harness.model.waiting import SECONDS, wait_for
from harness.traffic import exercise
from qprnic_lab import build_root

BROADCAST = b"\xff" * 6 + b"\x02\x00\x00\x00\x00\x99\x88\xb5"
SEND_BROADCASTS = f"""
import socket, sys
with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as raw:
    for length in sys.argv[2:]:
        raw.sendto({BROADCAST!r}.ljust(int(length)), (sys.argv[1], 0))
"""


@pytest.fixture
def host() -> Iterator[build_root.Namespace]:
    with build_root.network_namespace() as inside:
        yield inside


@pytest.fixture
def daemon(qprnicd: Launcher, host: build_root.Namespace) -> Daemon:
    """It makes the taps `one` and `two` itself, and leaves them down."""
    flags = [*FLAGS, "--tap", "one", "--tap", "two"]
    return qprnicd("roce", "roce", flags=flags, prefix=host.prefix)


def test_a_tap_that_is_down_or_gone_disturbs_no_adapter(
    daemon: Daemon, host: build_root.Namespace
) -> None:
    control, first, second = Control(daemon), daemon.driver(0), daemon.driver(1)
    Ethernet(first).send(*[BROADCAST] * 3)
    assert control.stats("one")["tx_refused"] == 3
    host.ip("link delete one")
    wait_for(lambda: "the tap one is gone" in daemon.log(), "the message")
    assert [tap["link"] for tap in control.qprnicctl("list")[2:]] == ["down", "up"]
    exercise(*join(first.qp(), second.qp()), 5000)


def test_an_oversized_frame_is_counted_and_none_crosses_between_taps(
    daemon: Daemon, host: build_root.Namespace
) -> None:
    control, ethernet = Control(daemon), Ethernet(daemon.driver(0))
    host.ip("link set one mtu 20000 up", "link set two up")
    host.run(sys.executable, "-c", SEND_BROADCASTS, "one", "20000", "9014")
    assert wait_for(ethernet.poll, "a frame") == [BROADCAST.ljust(9014)]
    assert control.stats("one")["rx_bad_length"] == 1
    assert control.stats("two")["tx_frames"] == 0


def test_a_tap_takes_no_faults(daemon: Daemon) -> None:
    assert "one is a tap" in Control(daemon).run("fault", "add", "one", "drop").stderr


@pytest.mark.parametrize(
    ("name", "cause"), [("one", "another program has it open"), ("lo", "must be a tap")]
)
def test_a_tap_that_cannot_be_had_is_explained(
    daemon: Daemon, host: build_root.Namespace, name: str, cause: str
) -> None:
    command = [*host.prefix, program(), "--tap", name, "--adapter", "socket=unused"]
    done = subprocess.run(
        command, cwd=daemon.folder, capture_output=True, text=True, timeout=SECONDS, check=False
    )
    assert done.returncode == 1
    assert f"cannot use the tap {name}" in done.stderr
    assert cause in done.stderr


def test_a_taps_link_holds_frames_back_and_drops_what_no_pause_can_stop(
    daemon: Daemon, host: build_root.Namespace
) -> None:
    control, ethernet, received = Control(daemon), Ethernet(daemon.driver(0)), []
    host.ip("link set one up")
    control.link("one", "rate=1mbit buffer=32kib pfc=on")
    started = time.monotonic()
    # The frames wait in the tap, and so come faster than the link however slow their sender is.
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        host.run(sys.executable, "-c", SEND_BROADCASTS, "one", *["1226"] * 200)
    finally:
        daemon.process.send_signal(signal.SIGCONT)

    def all_accounted_for() -> bool:
        received.extend(ethernet.poll())
        return len(received) + control.stats("one")["tx_discards"] == 200

    wait_for(all_accounted_for, "the frames")
    assert 26 <= len(received) < 200
    assert time.monotonic() - started > len(received) / 100
