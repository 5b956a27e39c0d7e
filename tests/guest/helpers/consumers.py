# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The kernel's RDMA consumers between two guests, each with a load that checks its data."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from harness.model.waiting import wait_for
from qprnic_lab import Guest, Lab, Process

from . import time_wait
from .leftovers import check_unloads_without_a_leak
from .views import snapshots

SCRIPT = str(Path(__file__).with_suffix(".sh"))
_SETUP_SECONDS = 180
# Consumers reconnect on timers of their own. The slowest is NFS, which backs off up to 30 s.
_RESUME_SECONDS = 180
_DISKS = {
    "nfs": "/mnt/nfs/disk",
    "nvme": "/sys/block/nvme?n1",
    "srp": "/sys/class/scsi_disk/*:0/device/block/*",
    "iser": "/sys/class/scsi_disk/*:1/device/block/*",
}
# Linux runs RDS on InfiniBand and RoCE only.
SUPPORTED = {"roce": (*_DISKS, "rds"), "iwarp": (*_DISKS,)}
# A load reads a block back some blocks after writing it, so this many show that a disk works.
_PROOF = 4
# Whatever removes a card must not be preempted inside iSER's target, which would free a connection
# that is still in use. Documentation/troubleshooting.md lists that bug.
UNPREEMPTED = ("chrt", "--fifo", "1")
RESUMED = "resumed, with its data intact"


def blocked_tasks(guest: Guest) -> str:
    """The kernel stack of each task that cannot be interrupted."""
    tasks = "grep -ls '^State:.D' /proc/[0-9]*/status"
    return guest.run(f"for task in $({tasks}); do cat ${{task%/*}}/{{comm,stack}}; done").stdout


def wait_in(guest: Guest, happened: Callable[[], bool], what: str) -> None:
    """Waits for something that a consumer can hold up. A timeout shows the blocked tasks."""
    try:
        wait_for(happened, what, _RESUME_SECONDS)
    except AssertionError as error:
        raise AssertionError(f"{error}; blocked:\n{blocked_tasks(guest)}") from None


def remove_card(guest: Guest, command: str) -> None:
    """Runs a command that ends only once every consumer has let a card go."""
    removing = guest.start([*UNPREEMPTED, "bash", "-c", command])
    wait_in(guest, lambda: not removing.running, "the removal")
    removing.wait().check()


class Consumers:
    """Guest 1 serves, and guest 2 is the client."""

    _latest: "Consumers | None" = None

    @classmethod
    def of(cls, lab: Lab) -> "Consumers":
        """The lab's consumers, attached. The first test that asks for them sets them up."""
        if not cls._latest or cls._latest.lab is not lab:
            made = cls(lab)
            if made.server.channel is made.client.channel and "rds" in made.names:
                made.server.output([SCRIPT, "share", "rds"], _SETUP_SECONDS)
            time_wait.lengthen(lab, made.client)
            preparing = made.client.start([SCRIPT, "prepare", *made.names])
            # nfsd's start is mostly waiting, so the others need not queue behind it.
            others = [name for name in made.names if name != "nfs"]
            exporting = made.server.start([SCRIPT, "serve", "nfs"])
            made.server.output([SCRIPT, "serve", *others], _SETUP_SECONDS)
            for process in (exporting, preparing):
                process.wait(_SETUP_SECONDS).check()
            cls._latest = made
        if cls._latest._resting:
            cls._latest.attach()
            cls._latest._resting = False
        return cls._latest

    @classmethod
    def rest(cls, lab: Lab) -> None:
        """Detaches the consumers until a test asks for them, so that they send no keep-alives."""
        if cls._latest and cls._latest.lab is lab and not cls._latest._resting:
            cls._latest.detach()
            cls._latest._resting = True

    def __init__(self, lab: Lab) -> None:
        self.lab = lab
        self.names = SUPPORTED[lab.config.protocol]
        self._loads: dict[str, Process] = {}
        self._echo: Process | None = None
        self._resting = True
        self._started_at = dict.fromkeys(self.names, 0)
        self._oldest = dict.fromkeys(self.names, 0)
        guid = self.server.output(["cat", f"/sys/class/infiniband/{self.server.dev}/node_guid"])
        self.client.variables["SERVER_GUID"] = guid.strip().replace(":", "")

    @property
    def server(self) -> Guest:
        return self.lab.guests[0]

    @property
    def client(self) -> Guest:
        return self.lab.guests[1]

    def serve(self) -> None:
        self.server.output([SCRIPT, "serve", *self.names], _SETUP_SECONDS)

    def attach(self) -> None:
        self.client.output([SCRIPT, "attach", *self.names], _SETUP_SECONDS)

    def start_each(self, action: str) -> dict[str, Process]:
        """Makes the client attach or detach every consumer at the same time."""
        return {name: self.client.start([SCRIPT, action, name]) for name in self.names}

    def detach(self) -> None:
        self.stop_loads()
        self.client.output([SCRIPT, "detach", *self.names])

    def progress(self) -> dict[str, int]:
        """How many blocks or messages each consumer has carried there and back."""
        printed = {name: load.stdout.split("\n")[-2:-1] for name, load in self._loads.items()}
        return self._started_at | {name: int(last[0]) for name, last in printed.items() if last}

    def start_loads(self) -> None:
        """Each load goes on where it stopped, and first reads back what it wrote before."""
        if "rds" in self.names and not (self._echo and self._echo.running):
            self._echo = self.server.start(["load", "echo", self.server.addr])
        for name, first in self._started_at.items():
            if name not in self._loads:
                disk = ["disk", _DISKS.get(name, ""), str(self._oldest[name])]
                words = ["rds", self.client.addr, self.server.addr] if name == "rds" else disk
                self._loads[name] = self.client.start(["load", *words, str(first)])

    def abandon_loads(self) -> list[Process]:
        """Kills the loads without waiting, since I/O to a server that has gone cannot be killed."""
        self._started_at = self.progress()
        loads, self._loads = list(self._loads.values()), {}
        for load in loads:
            assert "wrong data" not in load.stderr
            load.kill()
        return loads

    def stop_loads(self) -> None:
        for load in self.abandon_loads():
            load.wait()

    def hold_timers(self, victim: Guest) -> None:
        """Call this before the victim loses its card, while all consumers are connected.

        The client's timers then stand still until restore(). So a consumer that lets the card go
        was told by the driver, and neither NVMe nor SRP reconnects through a card that is going.
        """
        if victim is self.client:
            self.client.output([SCRIPT, "hold", "nvme", "srp"])

    def restore(self, victim: Guest) -> None:
        """Starts the consumers and their loads again, once the victim's card is back."""
        if victim is self.server:
            self.serve()
        else:
            self.client.output([SCRIPT, "release", "nvme", "srp"])
        self.attach()
        self.start_loads()

    def restart(self, victim: Guest) -> None:
        """Boots the victim again. A server loses the disks, which are in its memory."""
        was_server = victim is self.server
        self.abandon_loads()
        if was_server:
            self._oldest = dict(self._started_at)
        self.lab.restart(victim)
        if was_server:
            self.serve()
            # The export is another file system now, so the mount's handles are stale.
            self.client.output([SCRIPT, "detach", "nfs"], _SETUP_SECONDS)
        else:
            time_wait.lengthen(self.lab, self.client)
            self.client.output([SCRIPT, "prepare", *self.names], _SETUP_SECONDS)
        self.attach()
        self.start_loads()

    def verdicts(self, seconds: float = _RESUME_SECONDS) -> dict[str, str]:
        """Waits until each load has made progress from now on."""
        before, start = self.progress(), time.monotonic()
        resumed_at: dict[str, int] = {}
        took: dict[str, int] = {}
        while True:
            now = self.progress()
            resumed_at = {name: now[name] for name in now if now[name] > before[name]} | resumed_at
            took = dict.fromkeys(resumed_at, round(time.monotonic() - start)) | took
            slow = {name for name in now if now[name] < resumed_at.get(name, now[name]) + _PROOF}
            ended = {name: load.stderr for name, load in self._loads.items() if not load.running}
            if slow <= ended.keys() or time.monotonic() > start + seconds:
                print("seconds until each went on:", took)
                stuck = {name: f"stuck at {now[name]} for {seconds} s" for name in slow}
                return dict.fromkeys(self.names, RESUMED) | stuck | ended
            time.sleep(0.1)

    def expect_progress(self) -> None:
        verdicts = self.verdicts()
        assert set(verdicts.values()) == {RESUMED}, "\n".join(
            [str(verdicts), *map(blocked_tasks, self.lab.guests)]
        )

    def check_sums_and_leaks(self) -> None:
        """Unloads the driver to look for leaks, and then sets all up again for the next test."""
        # Keep-alives would move the counters between the reading of one view and the next.
        self.detach()
        snapshots(*self.lab.guests)
        # Slot cards share one kernel.
        machines = {guest.channel: guest for guest in self.lab.guests}.values()
        with ThreadPoolExecutor() as pool:
            list(pool.map(check_unloads_without_a_leak, machines))
        for guest in self.lab.guests:
            guest.bring_up()
        self.serve()
        self.attach()
