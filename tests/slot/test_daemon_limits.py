# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What the slot lets a daemon reach, and what neither a daemon nor a program can hold up."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager

import pytest

from guest.helpers.consumers import wait_in
from guest.helpers.load import REMOVALS, returns
from guest.helpers.peers import Dialogue, check_traffic
from guest.helpers.slot_lab import FOLDER, SlotLab
from harness.setups import ROCE_SLOT, ROCE_SLOT_DEBUG
from qprnic_lab import Lab
from qprnic_lab.paths import CHECKOUT
from slot.helpers.loopback import loopback

pytestmark = pytest.mark.lab(
    *(ROCE_SLOT | {"kernel": name} for name in ("lts", "previous", "latest")), ROCE_SLOT_DEBUG
)

_CGROUPS = f"{FOLDER}/cgroups"
_FREEZE = f"""
    mountpoint -q {_CGROUPS} || mount --mkdir -t cgroup2 none {_CGROUPS}
    cd {_CGROUPS} && mkdir -p frozen && echo $PID >frozen/cgroup.procs &&
    echo 1 >frozen/cgroup.freeze
"""
# How each outage begins and ends.
_OUTAGES = {
    "killed": ("kill -KILL $PID", ""),
    "stopped": ("kill -STOP $PID", "kill -CONT $PID"),
    "by-the-probe": ("", "kill -CONT $PID"),
    "frozen": (_FREEZE, f"echo 0 >{_CGROUPS}/frozen/cgroup.freeze"),
}
*_PROBES, _UNBINDING_PROBE, _CUT_OFF_PROBE = re.findall(
    r"^CASE\((\w+)\)$", (CHECKOUT / "tests/guest/tools/probe-slot.c").read_text(), re.MULTILINE
)
_FLOOD = "chmod a+rw /dev/infiniband/*; exec setpriv --reuid=1000 --clear-groups ring-without-end"


@pytest.fixture
def slots(lab: Lab) -> SlotLab:
    return SlotLab.of(lab)


def probe(slots: SlotLab, *names: str) -> None:
    """The daemon's first slot has the first card."""
    pid = slots.qprnicd.pid
    find = f"find /proc/{pid}/fd -lname /dev/qprnic_slot -printf '%f\\n' | sort -n | head -n 1"
    printed = slots.guests[0].output(
        f"DAEMON_PID={pid} DAEMON_FD=$({find}) probe-slot {' '.join(names)}", 180
    )
    assert printed.splitlines() == [f"ok {name}" for name in names]


@contextmanager
def outage(slots: SlotLab, kind: str) -> Iterator[None]:
    """Both cards have failed before it ends, and work again afterwards."""
    machine, (begin, end) = slots.machine, _OUTAGES[kind]
    earlier, logged = [*map(returns, slots.guests)], len(machine.console.text())
    machine.output(f"PID={slots.qprnicd.pid}; {begin}")
    yield
    failures = [f"{guest.pci}: the adapter has stopped" for guest in slots.guests]
    wait_in(
        machine, lambda: all(each in machine.console.text()[logged:] for each in failures), "both"
    )
    if end:
        machine.output(f"PID={slots.qprnicd.pid}; {end}")
    else:
        slots.qprnicd.start()
    for guest, count in zip(slots.guests, earlier, strict=True):
        wait_in(machine, lambda guest=guest, count=count: returns(guest) > count, "its return")
    slots.guests[0].bring_up()
    check_traffic(*slots.guests)


def test_the_window_and_the_queue_of_doorbells(slots: SlotLab) -> None:
    with loopback(slots.machine):
        probe(slots, *_PROBES)


def test_interrupts_meet_a_driver_that_leaves(slots: SlotLab) -> None:
    guest = slots.guests[0]
    probe(slots, _UNBINDING_PROBE)
    guest.output(REMOVALS["unbind"][1])
    guest.bring_up()
    check_traffic(*slots.guests)


def test_a_cut_off_empties_the_window(slots: SlotLab) -> None:
    with outage(slots, "by-the-probe"):
        probe(slots, _CUT_OFF_PROBE)


@pytest.mark.parametrize("kind", ["killed", "stopped", "frozen"])
def test_a_lost_daemon_holds_nobody_up_and_writes_no_more(slots: SlotLab, kind: str) -> None:
    guest = slots.guests[0]
    with loopback(guest):
        program = Dialogue(guest, ["outlive-daemon"])
        program.expect("writing")
    with outage(slots, kind):
        began = time.monotonic()
        # This reads a register under RTNL, unless the driver has already detached the interface.
        done = guest.run(f"ip link set {guest.netdev} mtu 8000")
        assert done.status == 0 or "No such device" in done.stderr, done.stderr
        program.expect("failed")
        print(f"the program was free after {time.monotonic() - began:.1f} s")
    program.tell("")
    program.process.wait().check()


def test_a_user_who_rings_without_end_harms_nobody(slots: SlotLab) -> None:
    guest = slots.guests[0]
    logged = len(guest.console.text())
    flood = Dialogue(guest, _FLOOD)
    flood.expect("ringing")
    check_traffic(*slots.guests)
    assert flood.process.running
    assert "cut off" not in guest.console.text()[logged:]
    with outage(slots, "stopped"):
        flood.process.wait().check()
    assert "too many requests" not in guest.console.text()[logged:]
