# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Faults that act on commands, interrupts and the card as a whole."""

import pytest

from harness.control import Rig
from harness.model.checks import refused
from harness.model.driver import Driver
from harness.model.interface import hw
from harness.model.waiting import wait_for
from harness.traffic import exercise

ALL_ONES = 0xFFFFFFFF


def post_command(driver: Driver) -> None:
    driver.commands.add(bytes(hw.cmd(opcode=hw.CMD_STOP_ETH)))
    driver.commands.publish()
    driver.doorbell(hw.DOORBELL_CMD)


def restart(driver: Driver) -> None:
    driver.write(hw.REG_CONTROL, 0)
    driver.start()


def test_a_command_fails_and_has_no_effect(roce_rig: Rig) -> None:
    driver, control = roce_rig.first, roce_rig.control
    control.fault(1, "fail-command opcode=create-qp nth=2")
    qp = driver.qp()
    with refused(hw.CMD_NO_RESOURCES):
        driver.qp()
    assert control.stats(1)["qps"] == 1

    control.fault(1, f"fail-command qp={qp.number} status=bad-state")
    driver.qp().query()
    with refused(hw.CMD_BAD_STATE):
        qp.query()


@pytest.mark.parametrize("ending", ["clear", "time", "reset"])
def test_a_stalled_command_holds_those_behind_it_but_no_traffic(roce_rig: Rig, ending: str) -> None:
    driver, control = roce_rig.first, roce_rig.control
    client, _ = roce_rig.qps()
    target = roce_rig.second.mr(4)
    control.fault(1, f"stall-command count=1 {'20ms' if ending == 'time' else ''}")
    post_command(driver)
    post_command(driver)
    assert client.run(hw.WQE_WRITE, b"data", rdma=target.at()) == hw.WC_SUCCESS
    assert control.hits(1) == [1]
    assert ending == "time" or driver.commands.outstanding() == 2
    if ending == "clear":
        control.rows("fault", "clear")
    elif ending == "reset":
        restart(driver)
    driver.cq()
    states = [fault["state"] for fault in control.rows("fault", "list")]
    assert states == ([] if ending == "clear" else ["spent"])


def test_an_interrupt_is_lost_and_its_notification_is_not(roce_rig: Rig) -> None:
    driver = roce_rig.first
    client, _ = roce_rig.qps()
    target = roce_rig.second.mr(4)
    roce_rig.control.fault(1, "lose-interrupt vector=0")
    roce_rig.control.fault(1, "lose-interrupt vector=1 count=1")
    for interrupts in (0, 1):
        client.send_cq.ring.arm()
        driver.nqs[1].arm()
        assert client.run(hw.WQE_WRITE, b"data", rdma=target.at()) == hw.WC_SUCCESS
        assert driver.interrupts(1) == interrupts
        assert driver.notified() == [client.send_cq.number]


@pytest.mark.parametrize("when", ["", "nth=1"])
def test_a_fatal_error_stops_the_card_until_it_is_reset(rig: Rig, when: str) -> None:
    client, _ = rig.qps()
    rig.control.fault(1, f"fatal {when}")
    client.post(hw.WQE_WRITE, b"data", rdma=rig.second.mr(4).at())
    wait_for(lambda: not rig.first.read(hw.REG_STATUS), "the card to stop")
    assert rig.first.read(hw.REG_FAULT) == hw.FAULT_INTERNAL
    assert rig.control.rows("list", 1)[0]["state"] == "failed"
    restart(rig.first)
    exercise(*rig.qps(), 5000)


@pytest.mark.parametrize("when", ["", "opcode=write count=1"])
def test_a_card_that_has_vanished_heeds_nothing_until_it_is_back(rig: Rig, when: str) -> None:
    client, _ = rig.qps()
    target = rig.second.mr(4)
    rig.control.fault(1, f"vanish {when}")
    client.post(hw.WQE_WRITE, b"data", rdma=target.at())
    wait_for(lambda: rig.first.read(hw.REG_MAGIC) == ALL_ONES, "the card to vanish")
    rig.first.write(hw.REG_CONTROL, 0)
    post_command(rig.first)
    assert rig.first.read(hw.REG_STATUS) == ALL_ONES
    assert rig.first.commands.outstanding() == 1
    assert rig.control.rows("list", 1)[0]["state"] == "vanished"

    rig.control.rows("fault", "clear", 1)
    rig.first.start()
    exercise(*rig.qps(), 5000)


def test_faults_outlast_a_reset(roce_rig: Rig) -> None:
    roce_rig.control.fault(1, "fail-command opcode=create-nq count=1")
    with refused(hw.CMD_NO_RESOURCES):
        restart(roce_rig.first)
    restart(roce_rig.first)
