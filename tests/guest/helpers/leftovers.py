# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Checking that objects and memory have been given back."""

import json
import time

from qprnic_lab import Guest

from .views import snapshots

_KMEMLEAK = "/sys/kernel/debug/kmemleak"
# kmemleak spares objects that are younger than this.
_KMEMLEAK_MIN_AGE = 5
_SCAN_SECONDS = 300
_SETTLE_SECONDS = 60


def _miscounted(guest: Guest) -> dict[str, tuple[int, int]]:
    """Each gauge that differs from the RDMA core's own list of objects, with both numbers."""
    gauges = {name: value for name, value in guest.counters().items() if name.startswith("active_")}
    (kept,) = json.loads(guest.output(f"rdma -j resource show {guest.dev}"))
    listed = {
        "active_qps": kept["qp"],
        "active_srqs": kept["srq"],
        "active_cqs": kept["cq"],
        # Each of the kernel's PDs has a DMA MR.
        "active_mrs": kept["pd"],
        "active_mws": 0,
    }
    assert gauges.keys() == listed.keys()
    return {name: (value, listed[name]) for name, value in gauges.items() if value != listed[name]}


def check_nothing_is_left(*guests: Guest) -> None:
    """No process holds anything, and the gauges count what the kernel keeps for itself."""
    for guest, snapshot in zip(guests, snapshots(*guests), strict=True):
        (kept,) = json.loads(guest.output(f"rdma -j resource show {guest.dev}"))
        assert kept["ctx"] == 0
        assert " pid " not in snapshot.cm_ids
        # RDS reconnects by itself after a reset, and so makes objects between our two readings.
        # That ends, whereas a leak stays.
        deadline = time.monotonic() + _SETTLE_SECONDS
        while wrong := _miscounted(guest):
            assert time.monotonic() < deadline, f"(gauge, objects) in {guest}: {wrong}"


def check_unloads_without_a_leak(guest: Guest) -> None:
    """Needs the debug kernel, which has kmemleak."""
    guest.output("rmmod qprnic")
    # An object is reported only if it stayed unchanged between two scans.
    scan = f"echo scan >{_KMEMLEAK}"
    script = f"set -e; {scan}; sleep {_KMEMLEAK_MIN_AGE}; {scan}; cat {_KMEMLEAK}"
    assert guest.output(script, _SCAN_SECONDS) == ""
