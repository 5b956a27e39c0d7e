# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A guest or qprnicd stops, dies or reboots under traffic."""

import os
import re
import signal
import time
from collections.abc import Iterator

import pytest

from guest.helpers import leftovers
from guest.helpers.load import start_load
from guest.helpers.peers import Connection, check_traffic
from harness import programs
from harness.model.waiting import wait_for
from harness.setups import IWARP, ROCE, slow
from lab import patches
from qprnic_dev import builds
from qprnic_lab import Config, Lab, find_warning


@pytest.fixture(params=["roce", "iwarp"])
def own_lab(request: pytest.FixtureRequest, monkeypatch: pytest.MonkeyPatch) -> Iterator[Lab]:
    """Not the shared lab, which must stay whole. Its guests outlive qprnicd, as a user's own do."""
    patches.let_guests_outlive_qprnicd(monkeypatch)
    builds.guest_programs()
    with Lab(Config(guests=2, kernel="debug", protocol=request.param)) as lab:
        yield lab
        assert [find_warning(guest.console.text()) for guest in lab.guests] == [None, None]


@pytest.mark.lab(ROCE, slow(IWARP))
def test_a_stopped_qemu_does_not_stall_the_other_guest(lab: Lab) -> None:
    stopped, running = lab.guests
    into_the_stopped = Connection(stopped, running).flood()
    lab.emulators[0].send_signal(signal.SIGSTOP)
    try:
        running.run(f"ping -f -c 500 -w 1 {stopped.addr}")
        check_traffic(running, running)
    finally:
        lab.emulators[0].send_signal(signal.SIGCONT)
    into_the_stopped.client.process.kill()
    check_traffic(stopped, running)


def driver_lines(log: str) -> list[str]:
    return [line for line in log.splitlines() if "qprnic 0000" in line]


def pause_qprnicd(lab: Lab, seconds: int) -> None:
    """Under a flood, an idle connection and a stream of commands, on each of a guest's cards."""
    guest, other = lab.guests
    idle = [Connection(guest, other, card=card.index) for card in guest.cards]
    busy = [Connection(guest, other, card=card.index).flood() for card in guest.cards]
    commanding = guest.start("set -e; while :; do rdma resource show qp >/dev/null; done")
    lab.qprnicd.send_signal(signal.SIGSTOP)
    try:
        time.sleep(seconds)
    finally:
        lab.qprnicd.send_signal(signal.SIGCONT)
    for connection in idle:
        connection.exercise(10, 40_000)
    # A flood prints "done" once a write has failed.
    for flood in (connection.client.process for connection in busy):
        assert flood.running and "done" not in flood.stdout, flood.stderr
    assert "state ERR" not in guest.output("rdma resource show qp")
    assert commanding.running
    for each in lab.guests:
        each.kill_commands()


@pytest.mark.lab(ROCE, slow(IWARP))
def test_connections_outlive_a_pause_that_is_longer_than_every_timeout(lab: Lab) -> None:
    pause_qprnicd(lab, 7)
    for guest in lab.guests:
        assert [
            line for line in driver_lines(guest.new_kernel_log()) if "Link up" not in line
        ] == []


@pytest.mark.long
def test_connections_outlive_a_pause_of_a_minute() -> None:
    builds.guest_programs()
    with Lab(Config(guests=2, protocol="both")) as lab:
        # This moves iWARP onto the host's TCP, whose timers do not stop with qprnicd.
        lab.fault(lab.guests[0].cards[1], "delay 1us 1%")
        pause_qprnicd(lab, 60)
        for guest in lab.guests:
            log = guest.new_kernel_log()
            print(log)
            # A frame that waits for as long as this can bring a transmit timeout.
            harmless = "Link up|NETDEV WATCHDOG|restarting the rings"
            assert [line for line in driver_lines(log) if not re.search(harmless, line)] == []
            # The guest's CPUs stood still in a read of the card, and its kernel may say so.
            reports = re.findall(r"(?:BUG|WARNING):.*", log)
            assert all("soft lockup" in report for report in reports)
        assert not lab.lost_cards()


@pytest.mark.long
@pytest.mark.boots("debug")
def test_a_peer_that_is_killed_or_shut_down_fails_its_traffic_and_returns(own_lab: Lab) -> None:
    guest, other = own_lab.guests
    for way in ("kill", "halt", "reboot"):
        load = start_load(guest, other)
        if way == "kill":
            own_lab.emulators[1].kill()
        else:
            other.start(["busybox", way, "-f"])
        load.expect_failure()
        if way == "halt":
            # The machine still has its memory, so it is the driver that stopped the DMA.
            (port,) = own_lab.qprnicctl("list", other.adapter)
            assert (port["state"], own_lab.emulators[1].poll()) == ("idle", None)
        if way == "reboot":
            assert own_lab.emulators[1].wait(60) == 0
            assert "Restarting system" in other.console.text()
        guest.kill_commands()
        guest.wait_until("! test -e /dev/nvme0")
        other = own_lab.restart(other)
        check_traffic(guest, other)
    leftovers.check_unloads_without_a_leak(guest)


@pytest.mark.long
@pytest.mark.parametrize("protocol", ["roce", "iwarp"])
def test_a_guest_reboots_under_traffic_within_its_qemu(
    protocol: str, monkeypatch: pytest.MonkeyPatch
) -> None:
    patches.let_guests_reboot(monkeypatch)
    builds.guest_programs()
    with Lab(Config(guests=2, protocol=protocol)) as lab:
        guest, other = lab.guests
        # A reset runs no shutdown code, so there it is the card that must stop its DMA.
        for way in ("busybox reboot -f", "echo b >/proc/sysrq-trigger"):
            load = start_load(guest, other)
            boot = other.output("cat /proc/sys/kernel/random/boot_id")
            other.start(way)
            load.expect_failure()
            assert lab.qprnicctl("list", other.adapter)[0]["state"] != "running"
            guest.kill_commands()
            guest.wait_until("! test -e /dev/nvme0")
            assert other.output("cat /proc/sys/kernel/random/boot_id", 240) != boot
            other.bring_up()
            check_traffic(guest, other)
        lab.check()


def kill_between_accesses(lab: Lab) -> None:
    """QEMU aborts, or waits for an hour, if its server dies with an access unanswered."""
    for emulator in lab.emulators:
        emulator.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, emulator.pid, os.WSTOPPED)
    wait_for(lambda: not unread_bytes(lab.qprnicd.pid), "qprnicd to read every access")
    # The thread that has read an access answers it before it answers this.
    lab.qprnicctl("list")
    lab.qprnicd.kill()
    lab.qprnicd.wait(60)
    for emulator in lab.emulators:
        emulator.send_signal(signal.SIGCONT)


def unread_bytes(pid: int) -> int:
    sockets = programs.output("ss", "--unix", "--processes", "--no-header").splitlines()
    return sum(int(line.split()[2]) for line in sockets if f"pid={pid}," in line)


@pytest.mark.long
@pytest.mark.boots("debug")
@pytest.mark.parametrize("ending", ["ended", "killed"])
def test_the_guests_outlive_qprnicd(own_lab: Lab, ending: str) -> None:
    guest, other = own_lab.guests
    load = start_load(guest, other)
    if ending == "killed":
        kill_between_accesses(own_lab)
    else:
        own_lab.qprnicd.terminate()
    load.expect_removal()
    other.output("rmmod qprnic")
    leftovers.check_unloads_without_a_leak(guest)
