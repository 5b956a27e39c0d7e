# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The soak's load, with no faults: every byte arrives, and no other byte changes."""

import pytest

from guest.helpers.random_load import random_load, unused
from harness.setups import IWARP, ROCE
from qprnic_lab import Lab

pytestmark = pytest.mark.lab(ROCE, IWARP)

_SEED = 1


def test_random_requests_move_their_own_bytes_and_no_others(lab: Lab) -> None:
    with random_load(*lab.guests, _SEED) as load:
        counts = load.advance(200)
        assert not load.losses()
        load.finish()
    assert not unused(counts, lab.config.protocol)
    # Connections take turns at having an SRQ.
    assert counts["srq"] < counts["rounds"]


@pytest.mark.parametrize(
    ("mistake", "byte"), [("wrong-bit", "of a target"), ("stray-byte", "that no request names")]
)
def test_the_load_notices_one_wrong_byte(lab: Lab, mistake: str, byte: str) -> None:
    with random_load(*lab.guests, _SEED, mistake) as load:
        result = load.server.process.wait()
        load.client.finish()
    assert result.status == 1
    assert f"wrong data in a byte {byte}" in result.stderr
