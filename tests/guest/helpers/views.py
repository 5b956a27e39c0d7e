# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Reading counters, and how they moved."""

import re
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from qprnic_lab import Guest, counters
from qprnic_lab.counters import Snapshot, Traffic

_Key = TypeVar("_Key")


def _read(guest: Guest) -> Snapshot:
    """Reads again if the views disagree, since a late CM packet can arrive between two."""
    snapshot = counters.read(guest)
    agrees = all(total.holds for total in counters.sums(snapshot))
    return snapshot if agrees else counters.read_at_rest(guest)


def snapshots(*guests: Guest) -> list[Snapshot]:
    """Every view of the counters of guests whose traffic has ended. The views must add up."""
    with ThreadPoolExecutor(len(guests)) as pool:
        taken = list(pool.map(_read, guests))
    wrong = [str(total) for each in taken for total in counters.sums(each) if not total.holds]
    assert not wrong, wrong
    return taken


def moved(before: Mapping[_Key, int], after: Mapping[_Key, int]) -> dict[_Key, int]:
    """By how much each value has changed, leaving out those that have not."""
    changes = {key: after.get(key, 0) - before.get(key, 0) for key in {*before, *after}}
    return {key: change for key, change in changes.items() if change}


def opcodes_moved(before: dict[int, Traffic], after: dict[int, Traffic]) -> dict[int, Traffic]:
    changes = {}
    for opcode, row in after.items():
        old = before.get(opcode, Traffic(0, 0))
        if row != old:
            changes[opcode] = Traffic(row.packets - old.packets, row.octets - old.octets)
    return changes


def total(opcodes: dict[int, Traffic]) -> Traffic:
    rows = opcodes.values()
    return Traffic(sum(row.packets for row in rows), sum(row.octets for row in rows))


def ethtool(guest: Guest) -> dict[str, int]:
    return counters.named_numbers(guest.output(["ethtool", "-S", guest.netdev]))


def per_nq(values: Mapping[str, int], name: str) -> dict[int, int]:
    """The rows nqK_NAME of ethtool -S, by K."""
    matches = (re.fullmatch(rf"nq(\d+)_{name}", key) for key in values)
    return {int(match[1]): values[match[0]] for match in matches if match}


def debugfs(guest: Guest, name: str) -> str:
    return guest.output(["cat", f"/sys/kernel/debug/qprnic/{guest.pci}/{name}"])


def interrupts(guest: Guest) -> dict[str, tuple[int, int]]:
    """The number and the count of each of the card's IRQs, by name."""
    rows = [line.split() for line in guest.output("grep qprnic /proc/interrupts").splitlines()]
    return {
        row[-1]: (int(row[0].rstrip(":")), sum(int(word) for word in row if word.isdigit()))
        for row in rows
    }


def nq_irq_name(guest: Guest, number: int) -> str:
    return f"qprnic-nq{number}@pci:{guest.pci}"


def check_only_gauges_fell(before: Mapping[_Key, int], after: Mapping[_Key, int]) -> None:
    fallen = {name: by for name, by in moved(before, after).items() if by < 0}
    assert all(str(name).startswith("active_") for name in fallen), fallen


def check_no_total_fell(before: Snapshot, after: Snapshot) -> None:
    for view in ("hw", "pma", "contexts"):
        check_only_gauges_fell(getattr(before, view), getattr(after, view))
