# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What the provider's machine code must have, and no program can observe but by the clock."""

import pytest

from harness.programs import output
from qprnic_lab import product


@pytest.mark.parametrize("function", ["poll_cq", "start_poll"])
def test_it_pauses_when_a_cq_is_empty(function: str) -> None:
    assert "pause" in output("objdump", f"--disassemble={function}", product.provider()).split()
