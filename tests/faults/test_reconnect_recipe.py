# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The manual's example, in which a command in a guest injects the faults."""

import pytest

from harness.setups import IWARP, ROCE, slow
from qprnic_lab import Lab
from qprnic_lab.paths import CHECKOUT

SECONDS = 300


@pytest.mark.lab(ROCE, slow(IWARP))
def test_nvme_reconnects_and_loses_nothing(lab: Lab) -> None:
    recipe = str(CHECKOUT / "Documentation/recipes/reconnect.sh")
    target, host = (guest.start([recipe]) for guest in lab.guests)
    heading, *faults, written = host.wait(SECONDS).check().stdout.splitlines()
    assert target.wait(SECONDS).check().stdout.splitlines() == [written]

    rows = [dict(zip(heading.split(), line.split(), strict=False)) for line in faults]
    hits = {row["FAULT"]: row["HITS"] for row in rows}
    assert hits == {"refuse-connection": "1", "fail-wr": "1"}
    assert "Successfully reconnected" in lab.guests[1].output("dmesg")
