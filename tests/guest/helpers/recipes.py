# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Running the scripts in Documentation/recipes."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from qprnic_lab import Guest
from qprnic_lab.paths import CHECKOUT

from . import views

RECIPES = CHECKOUT / "Documentation/recipes"
_SECONDS = 300
# The timeout of any NVMe command except a keep-alive, which a busy host can delay too long.
_NVME_TIMEOUT = re.compile(r"nvme.* opcode (?!0x18 ).* timeout")


def run_recipe(guests: Sequence[Guest], name: str) -> list[tuple[str, dict[str, int]]]:
    """For each guest, what the recipe printed and how the port's counters moved."""
    before = views.snapshots(*guests)
    running = [guest.start([f"{RECIPES}/{name}.sh"]) for guest in guests]
    printed = [process.wait(_SECONDS).check().stdout for process in reversed(running)][::-1]
    after = views.snapshots(*guests)
    moved = [views.moved(old.hw, new.hw) for old, new in zip(before, after, strict=True)]
    return list(zip(printed, moved, strict=True))


def attach_nvme_disk(target: Guest, host: Guest, options: str) -> str:
    """The host's device for a disk of 32 MiB on the target."""
    target.output(f"test -e /tmp/disk || {RECIPES}/nvme-target.sh up")
    # A target whose card was away listens again within a few seconds.
    target.wait_until("rdma resource show cm_id | grep 'LISTEN.*:4420'")
    where = f"--transport rdma --traddr {target.addr} --trsvcid 4420 --nqn demo"
    host.output(f"modprobe nvme-rdma && nvme connect {where} {options}")
    host.wait_until("test -b /dev/nvme0n1")
    return "/dev/nvme0n1"


@contextmanager
def nvme_disk(target: Guest, host: Guest, options: str = "") -> Iterator[str]:
    yield attach_nvme_disk(target, host, options)
    earlier = len(host.console.text())
    host.output("nvme disconnect --nqn demo", _SECONDS)
    host.wait_until("! test -e /dev/nvme0")
    # After a lost completion, the disconnect would have waited for a timeout.
    assert not _NVME_TIMEOUT.search(host.console.text()[earlier:])
    # lockdep takes nvmet's listener and its connections for one lock, and so finds a false
    # deadlock once a port has been removed.
    target.output(f"test -e /proc/lockdep || {RECIPES}/nvme-target.sh down")
