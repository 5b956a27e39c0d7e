# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""devlink's information and health reporter, and the count of resets beside them."""

import json
from collections.abc import Iterator
from contextlib import contextmanager

import pytest

from guest.helpers import views
from guest.helpers.load import REMOVALS, RESET, await_return
from guest.helpers.peers import check_traffic
from harness.control import Control
from harness.metrics import Metrics
from harness.model.interface import hw
from harness.model.waiting import wait_for
from harness.setups import IWARP, IWARP_DEBUG, ROCE, ROCE_LATEST, slow
from qprnic_lab import Counters, Guest, Lab

pytestmark = pytest.mark.lab(slow(ROCE), slow(IWARP_DEBUG))

_FATAL = "the adapter has stopped: it failed internally"
_ALL_ONES = 0xFFFFFFFF


def health(guest: Guest, verb: str, settings: str = "") -> str:
    return f"devlink --json health {verb} pci/{guest.pci} reporter adapter {settings}"


def ask(guest: Guest, verb: str) -> dict:
    return json.loads(guest.output(health(guest, verb)))


def reporter(guest: Guest) -> dict:
    (shown,) = ask(guest, "show")["health"][f"pci/{guest.pci}"]
    return shown


def counts(lab: Lab, guest: Guest) -> Counters:
    shown = reporter(guest)
    metrics = Metrics(Control(lab.control).run("metrics").stdout)
    return Counters(
        {
            "errors": shown["error"],
            "recoveries": shown["recover"],
            "ethtool": views.ethtool(guest)["card_resets"],
            "rdma": guest.counters()["card_resets"],
            "metric": int(metrics.value("card_resets_total", name=guest.adapter)),
        }
    )


def check_back(lab: Lab, guest: Guest, before: Counters, failures: int, resets: int) -> None:
    await_return(lab, guest)
    wait_for(lambda: reporter(guest)["state"] == "healthy", "a healthy reporter")
    after = counts(lab, guest)
    assert {name: after[name] - before[name] for name in after} == {
        **dict.fromkeys(("errors", "recoveries"), failures),
        **dict.fromkeys(("ethtool", "rdma", "metric"), resets),
    }


def fail(lab: Lab, guest: Guest) -> None:
    """Returns once devlink has counted the failure."""
    errors = reporter(guest)["error"]
    with lab.fault(guest, "fatal"):
        wait_for(lambda: reporter(guest)["error"] > errors, "devlink to count an error")


def fail_for_good(lab: Lab, guest: Guest) -> None:
    notice = "the adapter stays down until 'devlink health recover'"
    earlier = guest.console.text().count(notice)
    fail(lab, guest)
    wait_for(lambda: guest.console.text().count(notice) > earlier, "the driver's notice")
    guest.wait_until(f"! test -e /sys/class/infiniband/{guest.dev}")
    assert (reporter(guest)["state"], ask(guest, "diagnose")["state"]) == ("error", "waiting")
    assert lab.qprnicctl("list", guest.adapter)[0]["state"] == "idle"


@contextmanager
def settings(guest: Guest, words: str) -> Iterator[None]:
    guest.output(health(guest, "set", words))
    try:
        yield
    finally:
        guest.output(health(guest, "set", "auto_recover true grace_period 0"))
        guest.output(health(guest, "recover"))


@pytest.mark.lab(ROCE, IWARP, ROCE_LATEST)
def test_info_names_the_card_and_its_firmware(lab: Lab) -> None:
    guest = lab.guests[0]
    info = json.loads(guest.output(f"devlink --json dev info pci/{guest.pci}"))["info"]
    assert info[f"pci/{guest.pci}"] == {
        "driver": "qprnic",
        "serial_number": lab.qprnicctl("list", guest.adapter)[0]["mac"].replace(":", ""),
        "versions": {
            "fixed": {"board.id": f"QPRNIC_{lab.config.protocol.upper()}"},
            "running": {"fw": "2.0"},
        },
    }


@pytest.mark.lab(ROCE, slow(IWARP_DEBUG), ROCE_LATEST)
def test_a_failure_is_counted_diagnosed_dumped_and_recovered_from(lab: Lab) -> None:
    guest = lab.guests[0]
    guest.output(health(guest, "dump clear"))
    before = counts(lab, guest)
    fail(lab, guest)
    # With nothing to recover from, this must not reset the card again.
    guest.output(health(guest, "recover"))
    check_back(lab, guest, before, failures=1, resets=1)
    working = {"state": "running", "answers": True, "rdma": True, "link": True}
    assert ask(guest, "diagnose") == working | {"last_failure": _FATAL}

    dump = ask(guest, "dump show")
    registers = {"status": 0, "fault": hw.FAULT_INTERNAL, "port_mtu": 9000}
    assert (dump["cause"], registers.items() <= dump["registers"].items()) == (_FATAL, True)
    guest.output(health(guest, "dump clear"))
    present = ask(guest, "dump show")
    assert "cause" not in present
    assert present["registers"]["status"] == hw.STATUS_RUNNING | hw.STATUS_LINK_UP


@pytest.mark.lab(ROCE, slow(IWARP_DEBUG), ROCE_LATEST)
def test_without_auto_recover_the_card_stays_down_until_it_is_told(lab: Lab) -> None:
    guest, other = lab.guests
    before = counts(lab, guest)
    with settings(guest, "auto_recover false"):
        fail_for_good(lab, guest)
        guest.output(health(guest, "recover"))
        check_back(lab, guest, before, failures=1, resets=1)
    check_traffic(guest, other)


def test_a_failure_in_the_grace_period_waits_and_a_pci_reset_ends_the_wait(lab: Lab) -> None:
    guest = lab.guests[0]
    before = counts(lab, guest)
    fail(lab, guest)
    check_back(lab, guest, before, failures=1, resets=1)
    with settings(guest, "grace_period 3600000"):
        fail_for_good(lab, guest)
        guest.output(RESET)
        check_back(lab, guest, before, failures=2, resets=2)


def test_a_card_that_is_away_is_one_error_however_often_the_driver_tries(lab: Lab) -> None:
    guest = lab.guests[0]
    guest.output(health(guest, "dump clear"))
    before = counts(lab, guest)
    with lab.fault(guest, "vanish"):
        wait_for(lambda: ask(guest, "diagnose")["state"] == "restarting", "the failure")
        wait_for(lambda: reporter(guest)["state"] == "error", "devlink to count an error")
        refusal = guest.run(health(guest, "recover"))
        assert (refusal.status, "the driver keeps trying" in refusal.stderr) == (1, True)
        assert ask(guest, "diagnose")["answers"] is False
        assert set(ask(guest, "dump show")["registers"].values()) == {_ALL_ONES}
    check_back(lab, guest, before, failures=1, resets=1)


def test_the_dump_shows_the_command_that_timed_out(lab: Lab) -> None:
    guest = lab.guests[0]
    guest.output(health(guest, "dump clear"))
    before = counts(lab, guest)
    with lab.fault(guest, "stall-command opcode=create-cq count=1"):
        assert guest.run("hold-cqs <<<'1 0'").status != 0
    check_back(lab, guest, before, failures=1, resets=1)
    dump = ask(guest, "dump show")
    commands = dump["commands"]
    assert dump["cause"] == f"command {hw.CMD_CREATE_CQ:#x} timed out"
    assert commands["last_opcode"] == hw.CMD_CREATE_CQ
    assert commands["host_index"] == commands["adapter_index"] + 1


def test_a_pci_reset_is_a_reset_but_no_error(lab: Lab) -> None:
    guest = lab.guests[0]
    before = counts(lab, guest)
    guest.output(RESET)
    check_back(lab, guest, before, failures=0, resets=1)


@pytest.mark.parametrize("removal", ["unbind", "rmmod"])
def test_a_driver_leaves_a_waiting_card_and_its_return_is_no_reset(lab: Lab, removal: str) -> None:
    guest = lab.guests[0]
    metric = counts(lab, guest)["metric"]
    guest.output(health(guest, "set", "auto_recover false"))
    fail_for_good(lab, guest)
    verbs = ("diagnose", "dump show", "dump clear")
    guest.start(f"while :; do {'; '.join(health(guest, verb) for verb in verbs)}; done &>/dev/null")
    leave, come_back = REMOVALS[removal]
    guest.output(leave)
    assert guest.pci not in guest.output("devlink dev")
    guest.kill_commands()
    guest.output(come_back)
    guest.bring_up()
    zeros = dict.fromkeys(("errors", "recoveries", "ethtool", "rdma"), 0)
    assert dict(counts(lab, guest)) == zeros | {"metric": metric}
    assert reporter(guest)["auto_recover"] is True
