# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""rdma-core's own tests, against the outcomes that are checked in."""

import pytest

from guest.helpers import rdma_core
from harness.setups import IWARP, ROCE, slow
from qprnic_lab import Lab

_LEAST_PASSES = {"roce": 152, "iwarp": 46}


@pytest.mark.lab(ROCE, slow(IWARP))
def test_every_outcome_is_the_expected_one(lab: Lab) -> None:
    protocol, found = lab.config.protocol, rdma_core.run_suite(lab)
    assert found == rdma_core.expected_outcomes(protocol)
    assert list(found.values()).count("pass") >= _LEAST_PASSES[protocol]
    kinds = {outcome.partition(":")[0] for outcome in found.values()}
    assert protocol == "iwarp" or kinds == {"pass", "skip"}
