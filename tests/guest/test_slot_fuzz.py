# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The slot's module, under the checkers, against a daemon that does anything at all.

QPRNIC_FUZZ_SEED chooses other cards, and QPRNIC_FUZZ_CARDS sets their number.
"""

import os

import pytest

from guest.helpers.leftovers import check_unloads_without_a_leak
from harness.setups import ROCE_SLOT_DEBUG
from qprnic_lab import Lab, product

_SEED = os.environ.get("QPRNIC_FUZZ_SEED", "1")
_CARDS = int(os.environ.get("QPRNIC_FUZZ_CARDS", "100"))


@pytest.mark.lab(ROCE_SLOT_DEBUG | {"memory": 1024})
@pytest.mark.timeout(600 + 20 * _CARDS)
def test_a_random_daemon_harms_nothing_and_leaves_nothing(lab: Lab) -> None:
    (guest,) = lab.guests
    guest.output("modprobe --all ib_uverbs iw_cm && insmod $QPRNIC_MODULE")
    guest.output(["insmod", product.slot(lab.kernel)])
    words = guest.output(["random-daemon", _SEED, str(_CARDS)], 20 * _CARDS).split()
    counts = dict(zip(words[::2], map(int, words[1::2]), strict=True))
    print(counts)
    assert all(counts.values()), counts
    guest.output("rmmod qprnic_slot")
    assert guest.output("find /sys/bus/pci/devices -name '7???:*'") == ""
    check_unloads_without_a_leak(guest)
