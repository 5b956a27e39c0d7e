# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A guest with no card, which stands in for somebody's machine. Cards are plugged only in there."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from harness.model.waiting import wait_for
from qprnic_lab import Guest
from qprnic_lab.paths import LAUNCHER

MACHINE = {"guests": 1, "cards": 0}
KERNELS = ["lts", "previous", "latest"]
SECONDS = 300

# All that plug or a native lab could leave behind, but for a lab's logs.
# The kernel loads the modules that ss needs by itself.
_INVENTORY = """
    ! test -e /run/udev/control || udevadm settle
    cut -d' ' -f1 /proc/modules | grep -v _diag
    ip -brief address; ip route show table all
    cat /proc/iomem /proc/mounts; cut -d: -f1 /proc/interrupts
    ls /sys/bus/pci/devices /sys/class/pci_bus /sys/kernel/debug /sys/fs/cgroup
    find /run /dev /tmp /usr/local /etc/libibverbs.d -xdev -path /run/udev/'[!r]*' -prune -o -print
    lsns --noheadings --output TYPE
    ps --no-headers --deselect --ppid 2 -o comm | grep -E 'qprnic|python|sh|logger|busybox'
"""


def inventory(machine: Guest) -> list[str]:
    return sorted(machine.output(_INVENTORY).splitlines())


@contextmanager
def leaving_nothing(machine: Guest) -> Iterator[None]:
    before = inventory(machine)
    yield
    # Processes are reaped, and namespaces freed, a moment after they have ended.
    with suppress(AssertionError):
        wait_for(lambda: inventory(machine) == before, "the machine to be as it was", 10)
    old, new = Counter(before), Counter(inventory(machine))
    assert new == old, f"it has gained {list(new - old)}, and lost {list(old - new)}"


def plug(machine: Guest, options: str = "") -> list[dict[str, str]]:
    """The rows that plug prints, by the names of its columns."""
    head, *rows = map(str.split, machine.output(f"{LAUNCHER} plug {options}", SECONDS).splitlines())
    return [dict(zip(map(str.lower, head), row, strict=True)) for row in rows]


def unplug(machine: Guest) -> None:
    machine.output([LAUNCHER, "unplug"], SECONDS)


def rping(address: str, server: str = "", client: str = "") -> str:
    """A script that checks three pings. `server` and `client` go before the two commands."""
    return f"""
        {server} rping -s -a {address} -C 3 -V &
        until rdma resource show cm_id state LISTEN | grep -q rping; do kill -0 $! || exit; done
        {client} rping -c -a {address} -C 3 -Vv | grep -c 'ping data' | grep -qx 3 && wait $!
    """
