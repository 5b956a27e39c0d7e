# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A driver that gets no answer from a stopped qprnicd takes its memory back."""

import ctypes
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness.model.driver import join
from harness.model.fixtures import Launcher
from harness.model.interface import hw
from harness.model.waiting import SECONDS, wait_for

_LENGTH = 4 << 20
_PTRACE_CONT, _PTRACE_DETACH, _PTRACE_SEIZE = 7, 17, 0x4206


@pytest.mark.parametrize("protocol", ["roce", "iwarp"])
@pytest.mark.parametrize("revoked", [True, False])
def test_a_copy_that_was_stopped_goes_on_only_under_the_lease(
    qprnicd: Launcher, protocol: str, revoked: bool
) -> None:
    daemon = qprnicd(protocol, protocol)
    sender, receiver = daemon.driver(0), daemon.driver(1)
    qp, _ = join(sender.qp(), receiver.qp())
    source, target = sender.mr(_LENGTH), receiver.mr(_LENGTH)
    source.write(b"\1" * _LENGTH)

    def stop_among_the_writes() -> bool:
        """False if the writes were all over first, as they may be on a busy host."""
        for _ in range(120):
            qp.add(hw.WQE_WRITE, [source.sge()], rdma=target.at())
        qp.submit()
        wait_for(qp.send_cq.ring.ready, "the first write")
        daemon.process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, daemon.process.pid, os.WSTOPPED)
        if qp.send_cq.ring.ready() < 119:
            return True
        daemon.process.send_signal(signal.SIGCONT)
        assert qp.send_cq.statuses(120) == [hw.WC_SUCCESS] * 120
        return False

    wait_for(stop_among_the_writes, "a stop in the middle of a copy")
    if revoked:
        receiver.commands.control.lease = 0
    time.sleep(hw.LEASE_MS / 1000)
    target.write(bytes(_LENGTH))
    daemon.process.send_signal(signal.SIGCONT)
    if revoked:
        wait_for(lambda: "gave the card up" in daemon.log(), "the message")
        assert receiver.read(hw.REG_FAULT) == hw.FAULT_MEMORY
        assert target.read().count(1) == 0
    else:
        assert qp.send_cq.statuses(120) == [hw.WC_SUCCESS] * 120
        assert target.read().count(1) == _LENGTH
    assert sender.read(hw.REG_STATUS) & hw.STATUS_RUNNING


def ptrace(request: int, pid: int, data: int = 0) -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    assert libc.ptrace(request, pid, None, ctypes.c_void_p(data)) == 0, ctypes.get_errno()


def next_signal(pid: int) -> int:
    return wait_for(lambda: os.waitid(os.P_PID, pid, os.WSTOPPED | os.WNOHANG), "a stop").si_status


def test_a_look_at_the_lease_as_its_ram_goes_stops_only_that_adapter(qprnicd: Launcher) -> None:
    """The data thread is held at its SIGBUS, so that the lease's timer comes in the handler."""
    daemon = qprnicd("roce", "roce")
    bystander, driver = daemon.driver(0), daemon.driver(1)
    pid = daemon.process.pid
    daemon.wait_until_asleep()
    os.ftruncate(driver.memory.descriptor, 0)
    ptrace(_PTRACE_SEIZE, pid)
    with ThreadPoolExecutor(1) as pool:
        waker = pool.submit(bystander.read, hw.REG_STATUS)
        # A timer that comes first would meet the loss itself.
        while next_signal(pid) != signal.SIGBUS:
            ptrace(_PTRACE_CONT, pid)
        assert ctypes.CDLL(None).tgkill(pid, pid, signal.SIGALRM) == 0
        ptrace(_PTRACE_DETACH, pid, signal.SIGBUS)
        assert waker.result(SECONDS) & hw.STATUS_RUNNING
    wait_for(lambda: driver.read(hw.REG_FAULT) == hw.FAULT_MEMORY, "the adapter to stop")
    assert "has gone: its file was truncated" in daemon.log()
    assert "gave the card up" not in daemon.log()
