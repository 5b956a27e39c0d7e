# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Traffic from a process and from the kernel at once, and how it must end when the card does."""

from collections.abc import Iterator
from contextlib import contextmanager

from harness.model.waiting import wait_for
from qprnic_lab import Guest, Lab

from .peers import Connection, Dialogue
from .recipes import attach_nvme_disk, nvme_disk

# With these options, an NVMe host fails its I/O instead of waiting for the target to return.
FAIL_FAST = "--ctrl-loss-tmo 0 --nr-io-queues 2"

_DEVICE = "/sys/bus/pci/devices/$QPRNIC_PCI"
_DRIVER = "/sys/bus/pci/drivers/qprnic"
RESET = f"echo 1 >{_DEVICE}/reset"
# Commands that detach the driver from the card, and attach it again. bring_up() must follow.
REMOVALS = {
    "unbind": (f"echo $QPRNIC_PCI >{_DRIVER}/unbind", f"echo $QPRNIC_PCI >{_DRIVER}/bind"),
    "remove": (f"echo 1 >{_DEVICE}/remove", "echo 1 >/sys/bus/pci/rescan"),
    "rmmod": ("rmmod qprnic", "true"),
}


class Programs:
    """Two connections of a guest's processes: one writes, and the other listens and sleeps."""

    def __init__(self, guest: Guest, other: Guest) -> None:
        self.serving = Connection(guest, other)
        # This send succeeds with no completion, and no later flush may complete it.
        self.serving.server.do("unsignaled")
        self.serving.client.do("receive 1 1")
        self.serving.server.tell("sleep")
        self.serving.server.expect("sleeping")
        self.writing = Connection(other, guest)

    def expect_failure(self) -> None:
        self.writing.client.expect("done")

    def expect_removal(self, woken_by: str = "an event") -> None:
        own: list[Dialogue] = [self.writing.client, self.serving.server]
        for program in own:
            program.tell("orphaned")
        self.expect_failure()
        self.serving.server.expect(f"woken by {woken_by}")
        self.serving.server.expect("done")
        for program in own:
            program.expect("done")
            program.finish()

    def expect_the_other_to_notice(self) -> None:
        """On RoCE, only a request finds out that its peer has gone."""
        self.serving.flood().client.expect("done")

    def kill(self) -> None:
        for connection in (self.serving, self.writing):
            connection.server.process.kill()
            connection.client.process.kill()


class Load(Programs):
    """Programs, and one more that reads the other guest's disk over NVMe-oF."""

    def __init__(self, guest: Guest, other: Guest, disk: str) -> None:
        super().__init__(guest, other)
        read = f"dd if={disk} of=/dev/null bs=64k count=64 iflag=direct status=none"
        self.reading = Dialogue(guest, f"set -e; while :; do {read}; echo read; done")
        self.reading.expect("read")
        self.writing.flood()

    def expect_failure(self) -> None:
        super().expect_failure()
        assert self.reading.process.wait().status != 0


def start_load(guest: Guest, other: Guest) -> Load:
    """As loaded(), but with no clean-up, for a test that ends the target's guest or card."""
    return Load(guest, other, attach_nvme_disk(other, guest, FAIL_FAST))


@contextmanager
def loaded(guest: Guest, other: Guest) -> Iterator[Load]:
    with nvme_disk(other, guest, FAIL_FAST) as disk:
        yield Load(guest, other, disk)
        guest.kill_commands()
        other.kill_commands()


def returns(guest: Guest) -> int:
    """How often the RDMA device has come back. Reading the console runs nothing in the guest."""
    console = guest.console.text()
    return sum(console.count(f"{card.pci}: the RDMA device is back") for card in guest.cards)


def await_return(lab: Lab, guest: Guest) -> None:
    """Waits until the card runs and is registered again, with the address that it had."""
    wait_for(lambda: lab.qprnicctl("list", guest.adapter)[0]["state"] == "running", "the adapter")
    # The old device stays for a while, and may show an active port, but it makes no CQ.
    state = f"/sys/class/infiniband/{guest.dev}/ports/1/state"
    guest.wait_until(f"hold-cqs <<<'1 0' && [[ $(<{state}) == *ACTIVE ]]")
    assert f"{guest.addr}/24" in guest.output(f"ip address show {guest.netdev}")
