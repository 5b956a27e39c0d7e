# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Faults that act on commands, interrupts and the card as a whole."""

import pytest

from harness.control import Cards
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


def test_a_command_fails_and_has_no_effect(roce_cards: Cards) -> None:
    driver, control = roce_cards.first, roce_cards.control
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
def test_a_stalled_command_holds_those_behind_it_but_no_traffic(
    roce_cards: Cards, ending: str
) -> None:
    driver, control = roce_cards.first, roce_cards.control
    client, _ = roce_cards.qps()
    target = roce_cards.second.mr(4)
    control.fault(1, f"stall-command count=1 {'20ms' if ending == 'time' else ''}")
    post_command(driver)
    post_command(driver)
    assert client.run(hw.WQE_WRITE, b"data", rdma=target.at()) == hw.WC_SUCCESS
    assert control.hits(1) == [1]
    assert ending == "time" or driver.commands.outstanding() == 2
    if ending == "clear":
        control.qprnicctl("fault", "clear")
    elif ending == "reset":
        restart(driver)
    driver.cq()
    states = [fault["state"] for fault in control.qprnicctl("fault", "list")]
    assert states == ([] if ending == "clear" else ["spent"])


def test_an_interrupt_is_lost_and_its_notification_is_not(roce_cards: Cards) -> None:
    driver = roce_cards.first
    client, _ = roce_cards.qps()
    target = roce_cards.second.mr(4)
    roce_cards.control.fault(1, "lose-interrupt vector=0")
    roce_cards.control.fault(1, "lose-interrupt vector=1 count=1")
    for interrupts in (0, 1):
        client.send_cq.ring.arm()
        driver.nqs[1].arm()
        assert client.run(hw.WQE_WRITE, b"data", rdma=target.at()) == hw.WC_SUCCESS
        assert driver.interrupts(1) == interrupts
        assert driver.notified() == [client.send_cq.number]


@pytest.mark.parametrize("when", ["", "nth=1"])
def test_a_fatal_error_stops_the_card_until_it_is_reset(cards: Cards, when: str) -> None:
    client, _ = cards.qps()
    cards.control.fault(1, f"fatal {when}")
    client.post(hw.WQE_WRITE, b"data", rdma=cards.second.mr(4).at())
    wait_for(lambda: not cards.first.read(hw.REG_STATUS), "the card to stop")
    assert cards.first.read(hw.REG_FAULT) == hw.FAULT_INTERNAL
    assert cards.control.qprnicctl("list", 1)[0]["state"] == "failed"
    restart(cards.first)
    exercise(*cards.qps(), 5000)


@pytest.mark.parametrize("when", ["", "opcode=write count=1"])
def test_a_card_that_has_vanished_heeds_nothing_until_it_is_back(cards: Cards, when: str) -> None:
    client, _ = cards.qps()
    target = cards.second.mr(4)
    cards.control.fault(1, f"vanish {when}")
    client.post(hw.WQE_WRITE, b"data", rdma=target.at())
    wait_for(lambda: cards.first.read(hw.REG_MAGIC) == ALL_ONES, "the card to vanish")
    cards.first.write(hw.REG_CONTROL, 0)
    post_command(cards.first)
    assert cards.first.read(hw.REG_STATUS) == ALL_ONES
    assert cards.first.commands.outstanding() == 1
    assert cards.control.qprnicctl("list", 1)[0]["state"] == "vanished"

    cards.control.qprnicctl("fault", "clear", 1)
    cards.first.start()
    exercise(*cards.qps(), 5000)


def test_faults_outlast_a_reset(roce_cards: Cards) -> None:
    roce_cards.control.fault(1, "fail-command opcode=create-nq count=1")
    with refused(hw.CMD_NO_RESOURCES):
        restart(roce_cards.first)
    restart(roce_cards.first)
