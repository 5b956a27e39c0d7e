# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Every consumer, through every way to lose a card, on its client and on its server.

All consumers are loaded at once, and each gets a verdict of its own. The RDMA core lets a device
go only once every consumer has left it, so the time until the card returns bounds them all.
"""

import time
from collections.abc import Callable, Iterator

import pytest

from guest.helpers import views
from guest.helpers.consumers import RESUMED, SCRIPT, Consumers, blocked_tasks
from guest.helpers.load import PROMISED_SECONDS, Deadline, Programs, returns
from guest.helpers.peers import Dialogue, check_traffic, connected
from harness.control import Control
from harness.model.waiting import wait_for
from harness.setups import IWARP_CONSUMERS, LTS_CONSUMERS, ROCE_CONSUMERS
from qprnic_lab.guest import Guest
from qprnic_lab.lab import Lab
from qprnic_lab.report import LabError

pytestmark = pytest.mark.lab(ROCE_CONSUMERS, IWARP_CONSUMERS, LTS_CONSUMERS)

_DRIVER = "/sys/bus/pci/drivers/qprnic"
_SIDES = ("client", "server")
_FAULTS = {"fatal": "fatal", "vanish": "vanish 2s"}
_COMMANDS = {
    "reset": "echo 1 >/sys/bus/pci/devices/$QPRNIC_PCI/reset",
    "unbind": f"echo $QPRNIC_PCI >{_DRIVER}/unbind",
    "rmmod": "rmmod qprnic",
    "reboot": "reboot -f",
}
_SAMPLE = ("fatal", "client")
_TABLE = [
    pytest.param(blow, side, marks=[] if (blow, side) == _SAMPLE else [pytest.mark.long])
    for blow in _FAULTS | _COMMANDS
    for side in _SIDES
]
# A wait that is late goes on for this long, so that the failure says how late it was.
_LATE_SECONDS = 30


@pytest.fixture
def consumers(lab: Lab) -> Iterator[Consumers]:
    found = Consumers.of(lab)
    yield found
    found.abandon_loads()


def time_until(what: str, happened: Callable[[], bool], deadline: Deadline, guest: Guest) -> float:
    while not happened():
        if deadline.used > _LATE_SECONDS:
            pytest.fail(f"{what} never came; blocked:\n{blocked_tasks(guest)}")
        time.sleep(0.05)
    print(f"{what} after {deadline.used:.1f} s")
    return deadline.used


def fail_and_await_return(lab: Lab, victim: Guest, fault: str = "fatal") -> float:
    control, earlier = Control(lab.control), returns(victim)
    control.fault(victim.adapter, fault)
    seconds = time_until("the return", lambda: returns(victim) > earlier, Deadline(), victim)
    control.rows("fault", "clear")
    return seconds


def strike(lab: Lab, victim: Guest, blow: str, programs: Programs) -> float:
    """The seconds until the card is back, or the driver or the guest has gone."""
    if blow in _FAULTS:
        programs.writing.flood()
        return fail_and_await_return(lab, victim, _FAULTS[blow])
    # Beside a flood a program takes seconds to load. This shell has the commands built in.
    shell = Dialogue(victim, ["busybox", "sh", "-c", f"echo ready; read -r go; {_COMMANDS[blow]}"])
    shell.expect("ready")
    programs.writing.flood()
    earlier, emulator = returns(victim), lab.emulators[victim.number - 1]
    shell.tell("go")
    if blow == "reset":
        return time_until("the return", lambda: returns(victim) > earlier, Deadline(), victim)
    if blow == "reboot":
        seconds = time_until("the reboot", lambda: emulator.poll() is not None, Deadline(), victim)
        assert "Restarting system" in victim.console.text()
    else:
        seconds = time_until("the removal", lambda: not shell.process.running, Deadline(), victim)
        shell.process.wait().check()
    return seconds


def expect_recovery(consumers: Consumers, victim: Guest, seconds: float) -> None:
    consumers.restore(victim)
    consumers.expect_progress()
    consumers.stop_loads()
    assert seconds <= PROMISED_SECONDS


def verdict_of(programs: Programs, blow: str) -> str:
    try:
        if blow == "reboot":
            programs.expect_failure(Deadline())
        else:
            programs.expect_removal(Deadline(), "an event" if blow in _FAULTS else "")
            programs.expect_the_other_to_notice()
    except LabError as error:
        return str(error)
    finally:
        programs.kill()
    return RESUMED


def give_back(consumers: Consumers, victim: Guest, blow: str) -> None:
    """What an administrator does afterwards."""
    if blow == "reboot":
        consumers.restart(victim)
        return
    if blow == "unbind":
        victim.output(f"echo $QPRNIC_PCI >{_DRIVER}/bind")
    if blow in ("unbind", "rmmod"):
        victim.bring_up()
    consumers.restore(victim)


@pytest.mark.parametrize(("blow", "side"), _TABLE)
def test_busy(lab: Lab, consumers: Consumers, blow: str, side: str) -> None:
    victim = getattr(consumers, side)
    before = victim.counters()
    # Each end of these is a client and a server. After a reboot, only the peer's is left to ask.
    programs = Programs(victim.peer, victim) if blow == "reboot" else Programs(victim, victim.peer)
    consumers.start_loads()
    consumers.expect_progress()

    seconds = strike(lab, victim, blow, programs)
    verdicts = {"programs": verdict_of(programs, blow)}
    give_back(consumers, victim, blow)
    verdicts |= consumers.verdicts()
    assert verdicts == dict.fromkeys(["programs", *consumers.names], RESUMED)

    consumers.stop_loads()
    check_traffic(*lab.guests)
    if blow in (*_FAULTS, "reset"):
        views.check_only_gauges_fell(before, victim.counters())
    assert seconds <= PROMISED_SECONDS


@pytest.mark.long
@pytest.mark.parametrize("side", _SIDES)
def test_idle(lab: Lab, consumers: Consumers, side: str) -> None:
    victim = getattr(consumers, side)
    expect_recovery(consumers, victim, fail_and_await_return(lab, victim))


@pytest.mark.long
@pytest.mark.parametrize("side", _SIDES)
def test_connecting(lab: Lab, consumers: Consumers, side: str) -> None:
    victim, control = getattr(consumers, side), Control(lab.control)
    consumers.detach()
    control.fault(consumers.server.adapter, "stall-connection")
    attempts = consumers.start_each("attach")
    # RDS has no attach, but stays connected.
    callers = len(set(attempts) - {"rds"})
    wait_for(lambda: control.hits(consumers.server.adapter)[0] >= callers, "every request")
    seconds = fail_and_await_return(lab, victim)
    for attempt in attempts.values():
        attempt.wait()
    expect_recovery(consumers, victim, seconds)


@pytest.mark.parametrize("side", ["client", pytest.param("server", marks=pytest.mark.long)])
def test_disconnecting(lab: Lab, consumers: Consumers, side: str) -> None:
    victim, control = getattr(consumers, side), Control(lab.control)
    # The first step of every disconnect is to move a QP, so none gets further than that.
    control.fault(victim.adapter, "stall-command opcode=modify-qp count=1")
    leaving = consumers.start_each("detach")
    wait_for(lambda: control.hits(victim.adapter) == [1], "a disconnect")
    deadline = Deadline()
    seconds = fail_and_await_return(lab, victim)
    if side == "client":
        seconds = time_until("nvme's end", lambda: not leaving["nvme"].running, deadline, victim)
    else:
        consumers.serve()
    # NVMe waits out its admin_timeout for a shutdown that was on its way when its server died.
    for process in leaving.values():
        process.wait(_LATE_SECONDS)
    expect_recovery(consumers, victim, seconds)


@pytest.mark.long
@pytest.mark.parametrize("side", _SIDES)
def test_an_overrun_of_a_shared_cq_costs_one_connection(
    lab: Lab, consumers: Consumers, side: str
) -> None:
    victim, control = getattr(consumers, side), Control(lab.control)
    earlier = returns(victim)
    with connected(*lab.guests) as bystander:
        consumers.start_loads()
        for _ in range(3):
            control.fault(victim.adapter, "cq-overrun nth=20")
            wait_for(lambda: control.hits(victim.adapter) == [1], "the overrun")
            control.rows("fault", "clear")
            consumers.expect_progress()
        consumers.stop_loads()
        bystander.exercise(10, 40_000)
    assert returns(victim) == earlier


@pytest.mark.lab(IWARP_CONSUMERS)
def test_srp_connects_without_cap_sys_admin(lab: Lab, consumers: Consumers) -> None:
    consumers.client.output([SCRIPT, "detach", "srp"])
    consumers.client.output(["setpriv", "--bounding-set=-sys_admin", SCRIPT, "attach", "srp"])
    consumers.start_loads()
    consumers.expect_progress()
    consumers.stop_loads()


@pytest.mark.lab(ROCE_CONSUMERS, IWARP_CONSUMERS)
@pytest.mark.long
def test_all_of_that_lost_no_count_and_leaked_nothing(lab: Lab, consumers: Consumers) -> None:
    consumers.check_sums_and_leaks()
