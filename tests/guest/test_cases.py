# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The C programs in cases/, whose connections lead from a guest to itself."""

import pytest

from guest.helpers.cases import CASES, check_cases
from harness.setups import IWARP, IWARP_DEBUG, ONE_CPU, ROCE, ROCE_DEBUG
from qprnic_lab import Lab

_ROCE = ("roce", "paging", "xrc")
_COMMON = [program for program in CASES if program not in (*_ROCE, "iwarp", "backlog")]


def every_case(*programs: str) -> list[tuple[str, str]]:
    return [(program, name) for program in programs for name in CASES[program]]


@pytest.mark.lab(ROCE)
@pytest.mark.parametrize(("program", "name"), every_case(*_COMMON, *_ROCE))
def test_on_roce(lab: Lab, program: str, name: str) -> None:
    check_cases(lab, program, [name])


@pytest.mark.lab(IWARP)
@pytest.mark.parametrize(("program", "name"), every_case(*_COMMON, "iwarp", "backlog"))
def test_on_iwarp(lab: Lab, program: str, name: str) -> None:
    check_cases(lab, program, [name])


@pytest.mark.lab(ROCE_DEBUG)
@pytest.mark.parametrize(
    "program", ["roce", "windows", "changes", "extended", "srq", "udata", "flags"]
)
def test_roce_under_the_checkers(lab: Lab, program: str) -> None:
    check_cases(lab, program)


@pytest.mark.lab(IWARP_DEBUG)
@pytest.mark.parametrize("program", ["iwarp", "connections", "limits", "udata"])
def test_iwarp_under_the_checkers(lab: Lab, program: str) -> None:
    check_cases(lab, program)


@pytest.mark.lab(IWARP_DEBUG)
def test_a_small_backlog_overflows_under_the_checkers(lab: Lab) -> None:
    check_cases(lab, "backlog", [name for name in CASES["backlog"] if "_backlog_1_" in name])


@pytest.mark.lab(ONE_CPU)
@pytest.mark.parametrize("program", ["transfers", "queues", "connections"])
def test_everything_works_with_one_cpu(lab: Lab, program: str) -> None:
    check_cases(lab, program)
