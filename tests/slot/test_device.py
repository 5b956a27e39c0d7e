# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The slot's character device: who may open it, and what it refuses."""

from pathlib import Path

import pytest

from guest.helpers.slot_lab import SlotLab
from harness.setups import ROCE_SLOT, ROCE_SLOT_DEBUG
from qprnic_lab import Lab

pytestmark = pytest.mark.lab(ROCE_SLOT, ROCE_SLOT_DEBUG)

_OPEN = "sh -c ': </dev/qprnic_slot'"
_DEVICES = "ls /sys/bus/pci/devices /sys/class/pci_bus"
_BAD_FIELDS = "flags name vendor class_code bar0 bar1 bar2 memory_bar vectors msix_table msix_pba"
_ATTEMPTS_BY_OUTCOME = {
    "ENODEV": [f"early {call}" for call in ("read", "write", "mmap", "unplug", "reconnect")],
    "ENOTTY": ["unknown ioctl"],
    "EFAULT": ["plug from nowhere"],
    "EPROTO": ["bad version"],
    "EINVAL": [
        *(f"bad {field}" for field in _BAD_FIELDS.split()),
        *("reconnect without a cut-off", "short read", "short write"),
        *("unknown response", "unknown vector", "private window"),
        *("beyond the window", "beyond the memory", "after the memory"),
    ],
    "EBUSY": ["second plug"],
    "EEXIST": ["rival daemon"],
    "new": ["first daemon", "other successor"],
    "taken over": ["equal successor"],
    "0": ["unplug", "second unplug"],
    # The size of one response.
    "16": ["good response and bad", "late interrupt"],
}


def test_each_misuse_gets_its_error_and_leaves_nothing(lab: Lab) -> None:
    machine = SlotLab.of(lab).machine
    before = machine.output(_DEVICES)
    printed = machine.output(["python3", Path(__file__).with_name("helpers") / "misuse.py"], 180)
    assert set(printed.splitlines()) == {
        f"{attempt}: {outcome}"
        for outcome, attempts in _ATTEMPTS_BY_OUTCOME.items()
        for attempt in attempts
    }
    assert machine.output(_DEVICES) == before


def test_opening_takes_root_and_the_right_to_raw_io(lab: Lab) -> None:
    machine = SlotLab.of(lab).machine
    machine.output(_OPEN)
    assert "Permission denied" in machine.run(f"setpriv --reuid=1000 {_OPEN}").stderr
    assert "not permitted" in machine.run(f"setpriv --bounding-set=-sys_rawio {_OPEN}").stderr
