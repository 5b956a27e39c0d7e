# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""One short sweep in a lab that other tests use too. test_sweep.py has the long ones."""

import pytest

from harness.setups import ROCE
from qprnic_lab import Lab
from qprnic_lab.sweep.session import Sweep
from qprnic_lab.sweep.settings import Settings
from qprnic_lab.sweep.workload import CommandRun


@pytest.mark.lab(ROCE)
def test_a_sweep_finds_the_one_creation_that_is_not_checked(lab: Lab) -> None:
    settings, command = Settings(kinds=("create",)), ["careless", "client"]
    sweep = Sweep(lab, settings, lambda: CommandRun(lab.guests[:1], command))
    sweep.run()
    outcomes = {each.case.fault.partition("=")[2]: each.outcome for each in sweep.report.results}
    assert outcomes == {
        "create-pd nth=1": "passed",
        "create-cq nth=1": "failed",
        "create-qp nth=1": "passed",
        "create-qp nth=2": "passed",
    }
    (crash,) = (failure for each in sweep.report.results for failure in each.failures)
    assert crash.summary.startswith("careless got SIGSEGV in open_qp (")
