# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""An adapter whose limits are lower than those that the driver was built with."""

import re

import pytest

from guest.helpers import variants
from guest.helpers.peers import check_traffic
from qprnic_lab import product
from qprnic_lab.config import Config
from qprnic_lab.lab import Lab


@pytest.mark.long
def test_an_adapter_with_lower_limits(monkeypatch: pytest.MonkeyPatch) -> None:
    small = variants.SMALL_LIMITS
    product.guest_programs()
    monkeypatch.setattr(product, "adapter", variants.small_adapter)
    with Lab(Config(guests=2)) as lab:
        guest, other = lab.guests
        shown = dict(re.findall(r"max_(\w+):\s+(\d+)$", guest.output("ibv_devinfo -v"), re.M))
        # QP numbers 0 and 1 and key index 0 are never handed out.
        expected = {
            "qp": small["QPS"] - 2,
            "cq": small["CQS"],
            "srq": small["SRQS"],
            "mr": small["KEYS"] - 1,
            "pd": small["PDS"],
            "cqe": small["CQES"],
            "qp_wr": small["WRS"],
            "srq_wr": small["WRS"],
        }
        assert {name: int(shown[name]) for name in expected} == expected
        guest.output("check-udata the_context_tells_its_features_and_limits")
        check_traffic(guest, other)
        # With so few numbers, one comes round again quickly.
        guest.output("reuse-qp-number")
        lab.check()
