# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""qprnicd on a host that hiccups: an unread log, missing system calls, no descriptors."""

import contextlib
import os
import re
import resource
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness.control import FLAGS, Control
from harness.model.checks import refused
from harness.model.daemon import Daemon, program
from harness.model.driver import Driver, join
from harness.model.fixtures import Launcher
from harness.model.interface import hw
from harness.model.waiting import SECONDS, wait_for

MISTAKES = 200


def read_all(pipe: int) -> bytes:
    data = b""
    with contextlib.suppress(BlockingIOError):
        while more := os.read(pipe, 1 << 16):
            data += more
    return data


@pytest.fixture
def unread(qprnicd: Launcher, tmp_path: Path) -> Iterator[tuple[Daemon, int]]:
    """A qprnicd whose standard error is a full pipe, and that pipe."""
    os.mkfifo(tmp_path / "log")
    pipe = os.open(tmp_path / "log", os.O_RDWR | os.O_NONBLOCK)
    with contextlib.suppress(BlockingIOError):
        while True:
            os.write(pipe, b"\n" * 4096)
    yield (
        qprnicd(
            "roce", flags=FLAGS, prefix=["sh", "-c", 'exec "$@" 2>"$0"', str(tmp_path / "log")]
        ),
        pipe,
    )
    os.close(pipe)


def make_mistakes(driver: Driver) -> None:
    for _ in range(MISTAKES):
        with refused(hw.CMD_NOT_FOUND):
            driver.command(hw.CMD_DESTROY_QP, 77)


def test_a_log_that_nobody_reads_holds_nothing_up_and_counts_its_losses(
    unread: tuple[Daemon, int],
) -> None:
    daemon, pipe = unread
    make_mistakes(daemon.driver(0))
    lost = Control(daemon).stats(1)["log_lost"]
    assert lost > 0
    log = bytearray()
    report = wait_for(
        lambda: log.extend(read_all(pipe)) or re.search(rb"messages lost: (\d+)\n", log),
        "the count",
    )
    assert int(report[1]) == lost == MISTAKES - log.count(b"no such object")


def test_nor_does_it_hold_up_the_end(unread: tuple[Daemon, int]) -> None:
    daemon, _ = unread
    make_mistakes(daemon.driver(0))
    daemon.process.terminate()
    assert daemon.process.wait(SECONDS) == 0


EPOLL_WAIT, EPOLL_PWAIT, EPOLL_PWAIT2 = 232, 281, 441
# A seccomp filter that answers ENOSYS for some system calls, as an old kernel or a sandbox does.
WITHOUT = """
import ctypes, errno, os, struct, sys
LOAD, JUMP_IF_EQUAL, RETURN, FAIL, ALLOW = 0x20, 0x15, 0x06, 0x50000, 0x7FFF0000
NO_NEW_PRIVS, SET_SECCOMP, FILTER = 38, 22, 2
rules = [(LOAD, 0, 0, 0)]
for number in sys.argv[1].split(","):
    rules += [(JUMP_IF_EQUAL, 0, 1, int(number)), (RETURN, 0, 0, FAIL | errno.ENOSYS)]
rules += [(RETURN, 0, 0, ALLOW)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
program, prctl = struct.pack("HP", len(rules), ctypes.addressof(code)), ctypes.CDLL(None).prctl
assert prctl(NO_NEW_PRIVS, 1, 0, 0, 0) == prctl(SET_SECCOMP, FILTER, program) == 0
os.execv(sys.argv[2], sys.argv[2:])
"""


def without(*system_calls: int) -> list[str]:
    return [sys.executable, "-c", WITHOUT, ",".join(map(str, system_calls))]


@pytest.mark.parametrize("name", ["control", "adapter0"])
def test_it_sleeps_while_it_has_no_descriptor_for_a_client(qprnicd: Launcher, name: str) -> None:
    daemon = qprnicd("roce", flags=FLAGS)
    pid = daemon.process.pid
    limits = resource.prlimit(pid, resource.RLIMIT_NOFILE)
    resource.prlimit(pid, resource.RLIMIT_NOFILE, (0, limits[1]))
    with ThreadPoolExecutor() as pool:
        if name == "control":
            ports = pool.submit(Control(daemon).qprnicctl, "list")
        else:
            driver = pool.submit(daemon.attach, 0)
        try:
            message = f"{name}: cannot accept a client: Too many open files"
            wait_for(lambda: message in daemon.log(), message)
            daemon.wait_until_asleep()
        finally:
            resource.prlimit(pid, resource.RLIMIT_NOFILE, limits)
    if name == "control":
        assert [port["kind"] for port in ports.result()] == ["roce"]
    else:
        assert driver.result().read(hw.REG_MAGIC) == hw.MAGIC


def test_it_works_without_epoll_pwait2(qprnicd: Launcher) -> None:
    daemon = qprnicd("roce", prefix=without(EPOLL_PWAIT2))
    driver = daemon.driver(0)
    sender, _ = join(driver.qp(), driver.qp(), rnr_retries=2, rnr_timer=20)
    # Each retry needs a timer to end a sleep.
    assert sender.run(hw.WQE_SEND) == hw.WC_RNR_EXCEEDED


def test_it_ends_with_the_cause_if_it_cannot_wait(tmp_path: Path) -> None:
    command = [*without(EPOLL_WAIT, EPOLL_PWAIT, EPOLL_PWAIT2), program(), "-a", "socket=card"]
    done = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, timeout=SECONDS, check=False
    )
    assert (done.returncode, list(tmp_path.iterdir())) == (1, [])
    assert "cannot wait for events: Function not implemented" in done.stderr
