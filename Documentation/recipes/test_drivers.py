# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
import pytest


@pytest.mark.lab(driver=["qprnic", "rxe"])
def test_ping_pong(lab):
    command = "qprnic-pair ibv_rc_pingpong --ib-dev $QPRNIC_DEV --gid-idx 1 --iters 100 --chk"
    for process in [guest.start(command) for guest in lab.guests]:
        printed = process.wait().check().stdout
        assert "100 iters in" in printed and "invalid data" not in printed
