# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Lockdown cannot be undone, so this test has a guest of its own."""

import pytest

from qprnic_lab import Config, Lab, product


@pytest.mark.long
@pytest.mark.boots
def test_a_kernel_that_is_locked_down_refuses_the_slot() -> None:
    with Lab(Config(guests=1, cards=0, cpus=1)) as lab:
        (machine,) = lab.guests
        machine.output(["insmod", product.slot(lab.kernel)])
        machine.output(": </dev/qprnic_slot && mount -t securityfs none /sys/kernel/security")
        machine.output("echo integrity >/sys/kernel/security/lockdown")
        refused = machine.run("qprnicd --control /run/control --adapter slot=on")
        assert refused.status == 1
        assert "Operation not permitted" in refused.stderr
        assert "a kernel that is not locked down" in refused.stderr
        lab.check()
