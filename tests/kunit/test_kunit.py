# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Loads the KUnit module into the debug kernel, which runs it, and judges each suite."""

import re
from pathlib import Path

import pytest

from harness.setups import IWARP_DEBUG, ROCE_DEBUG
from qprnic_lab import Lab

pytestmark = pytest.mark.lab(IWARP_DEBUG, ROCE_DEBUG)

_SECONDS = 300
_LOAD = """
    [ -d /sys/module/qprnic_kunit ] ||
        insmod "$(dirname "$QPRNIC_MODULE")/tests/kunit/qprnic_kunit.ko" pci="$QPRNIC_PCI"
"""


def cases_by_suite() -> dict[str, list[str]]:
    """From the sources, so that a suite or a case that never ran is missed."""
    suites = {}
    for source in sorted(Path(__file__).parent.glob("*_test.c")):
        text = source.read_text()
        [name] = re.findall(r'\.name = "(qprnic_\w+)"', text)
        suites[name] = re.findall(r"KUNIT_CASE\w*\((\w+)", text)
    return suites


SUITES = cases_by_suite()


@pytest.mark.parametrize("suite", SUITES)
def test_suite(lab: Lab, suite: str) -> None:
    guest = lab.guests[0]
    guest.output(_LOAD, _SECONDS)
    results = guest.output(f"cat /sys/kernel/debug/kunit/{suite}/results")
    # A skipped case has a directive after its name.
    passed = re.findall(r"^ {4}ok \d+ (\w+)$", results, re.MULTILINE)
    assert passed == SUITES[suite], results
    assert "not ok" not in results and "# SKIP" not in results, results
