# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Runs the C programs in cases/, whose connections lead from a guest to itself."""

import re
from pathlib import Path

from qprnic_lab import Lab

_SECONDS = 240
_SOURCES = {
    source.stem: source.read_text()
    for source in sorted((Path(__file__).parents[1] / "cases").glob("*.c"))
}
# The names of the cases in each program.
CASES = {
    program: re.findall(r"^CASE\((\w+)\)$", source, re.MULTILINE)
    for program, source in _SOURCES.items()
}


def check_cases(lab: Lab, program: str, names: list[str] | None = None) -> None:
    guest, names = lab.guests[0], names or CASES[program]
    if "MAP_HUGETLB" in _SOURCES[program]:
        guest.output("echo 4 >/proc/sys/vm/nr_hugepages")
    printed = guest.output([f"check-{program}", *names], _SECONDS)
    assert printed.splitlines() == [f"ok {name}" for name in names]
