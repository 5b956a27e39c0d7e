# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Traffic from a process and from the kernel at once, and how it must end when the card does."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from harness.control import Control
from harness.model.waiting import wait_for
from qprnic_lab.guest import Guest
from qprnic_lab.lab import Lab
from qprnic_lab.vm.channel import Process

from .peers import Connection, Dialogue
from .recipes import attach_nvme_disk, nvme_disk

# Within this time of a fault, every waiter has a completion or an event.
PROMISED_SECONDS = 10
# So that the host gives up, instead of holding its I/O back until the target returns.
FAIL_FAST = "--ctrl-loss-tmo 0 --nr-io-queues 2"


class Deadline:
    def __init__(self) -> None:
        self._end = time.monotonic() + PROMISED_SECONDS

    @property
    def left(self) -> float:
        return max(0.0, self._end - time.monotonic())


@dataclass
class Load:
    """What one guest has going with another: writes, a listener, a sleeping server and a disk."""

    writing: Connection
    serving: Connection
    reading: Process

    def expect_failure(self, deadline: Deadline) -> None:
        self.writing.client.expect("done", deadline.left)
        assert self.reading.wait(deadline.left).status != 0

    def expect_removal(self, deadline: Deadline, woken_by: str = "an event") -> None:
        own: list[Dialogue] = [self.writing.client, self.serving.server]
        for program in own:
            program.tell("orphaned")
        self.expect_failure(deadline)
        self.serving.server.expect(f"woken by {woken_by}", deadline.left)
        self.serving.server.expect("done", deadline.left)
        for program in own:
            program.expect("done", deadline.left)
            program.finish()

    def expect_the_other_to_notice(self) -> None:
        """On RoCE, only a request finds out that its peer has gone."""
        self.serving.flood().client.expect("done", PROMISED_SECONDS)


def _start(guest: Guest, other: Guest, disk: str) -> Load:
    serving = Connection(guest, other)
    # This one has succeeded, so no flush may name it.
    serving.server.do("whisper")
    serving.client.do("receive 1 1")
    serving.server.tell("sleep")
    serving.server.expect("sleeping")
    writing = Connection(other, guest)
    read = f"dd if={disk} of=/dev/null bs=64k count=64 iflag=direct status=none"
    reading = Dialogue(guest, f"set -e; while :; do {read}; echo read; done")
    reading.expect("read")
    return Load(writing.flood(), serving, reading.process)


def start_fragile_load(guest: Guest, other: Guest) -> Load:
    """For tests after which there is no target left to take down."""
    return _start(guest, other, attach_nvme_disk(other, guest, FAIL_FAST))


@contextmanager
def loaded(guest: Guest, other: Guest) -> Iterator[Load]:
    with nvme_disk(other, guest, FAIL_FAST) as disk:
        yield _start(guest, other, disk)
        guest.kill_commands()
        other.kill_commands()


def await_return(lab: Lab, guest: Guest) -> None:
    """Until the card runs and is registered again, with the address that it had."""
    control = Control(lab.control)
    wait_for(lambda: control.rows("list", guest.adapter)[0]["state"] == "running", "the adapter")
    guest.wait_until(f"ibv_devinfo -d {guest.dev} | grep PORT_ACTIVE")
    assert f"{guest.addr}/24" in guest.output(f"ip address show {guest.netdev}")
