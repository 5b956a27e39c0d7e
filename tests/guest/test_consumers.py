# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Every consumer, through every way to lose a card, on its client and on its server.

All consumers are loaded at once, and each gets a verdict of its own. The RDMA core lets a device
go only once every consumer has left it, so the card's return shows that they all have. NVMe's and
SRP's timeouts are off while their own card goes, so they cannot have waited one out.

Slot cards go through the same table, in one guest. There qprnicd is also killed and stopped.
"""

from collections.abc import Iterator

import pytest

from guest.helpers import views
from guest.helpers.consumers import RESUMED, SCRIPT, UNPREEMPTED, Consumers, wait_in
from guest.helpers.load import REMOVALS, RESET, Programs, returns
from guest.helpers.peers import Dialogue, check_traffic, connected
from guest.helpers.slot_lab import SlotLab, with_cards
from guest.helpers.slot_outages import SHARED_OUTAGES
from harness.setups import (
    IWARP_CONSUMERS,
    IWARP_SLOT_CONSUMERS,
    LTS_CONSUMERS,
    ROCE_CONSUMERS,
    ROCE_SLOT_CONSUMERS,
)
from qprnic_lab import Config, Guest, Lab, LabError

_IN_GUESTS = (ROCE_CONSUMERS, IWARP_CONSUMERS, LTS_CONSUMERS)
_IN_SLOTS = (ROCE_SLOT_CONSUMERS, IWARP_SLOT_CONSUMERS)
pytestmark = pytest.mark.lab(*_IN_GUESTS, *_IN_SLOTS)

_SIDES = ("client", "server")
_FAULTS = {"fatal": "fatal", "vanish": "vanish 2s"}
_COMMANDS = {
    "reset": RESET,
    "unbind": REMOVALS["unbind"][0],
    "rmmod": REMOVALS["rmmod"][0],
    "reboot": "reboot -f",
}
# These take every card of a kernel.
_OF_A_KERNEL = ("rmmod", "reboot")
_SAMPLE = ("fatal", "client")
_TABLE = [
    pytest.param(outage, side, marks=[] if (outage, side) == _SAMPLE else [pytest.mark.long])
    for outage in _FAULTS | _COMMANDS
    for side in _SIDES
    if outage not in _OF_A_KERNEL
]


@pytest.fixture
def lab(lab: Lab, qprnic_config: Config) -> Lab | SlotLab:
    """pytest makes a run for each of the marker's labs only if this asks for qprnic_config."""
    return with_cards(lab)


@pytest.fixture
def consumers(lab: Lab) -> Iterator[Consumers]:
    found = Consumers.of(lab)
    yield found
    found.abandon_loads()


def fail_and_await_return(lab: Lab, victim: Guest, fault: str = "fatal") -> None:
    earlier = returns(victim)
    lab.fault(victim, fault)
    wait_in(victim, lambda: returns(victim) > earlier, "the card's return")
    # Also the faults that the caller has set.
    lab.qprnicctl("fault", "clear")


def start_outage(lab: Lab, victim: Guest, outage: str, programs: Programs) -> None:
    """Returns once the card is back, or the driver or the guest has gone."""
    if outage in _FAULTS:
        programs.writing.flood()
        fail_and_await_return(lab, victim, _FAULTS[outage])
        return
    # Beside a flood a program takes seconds to load. This shell has the commands built in.
    script = f"echo ready; read -r go; {_COMMANDS[outage]}"
    shell = Dialogue(victim, [*UNPREEMPTED, "busybox", "sh", "-c", script])
    shell.expect("ready")
    programs.writing.flood()
    earlier = returns(victim)
    shell.tell("go")
    if outage == "reset":
        wait_in(victim, lambda: returns(victim) > earlier, "the card's return")
    elif outage == "reboot":
        emulator = lab.emulators[victim.number - 1]
        wait_in(victim, lambda: emulator.poll() is not None, "the reboot")
        assert "Restarting system" in victim.console.text()
    else:
        wait_in(victim, lambda: not shell.process.running, "the removal")
        shell.process.wait().check()


def expect_recovery(consumers: Consumers, victim: Guest) -> None:
    consumers.restore(victim)
    consumers.expect_progress()
    consumers.stop_loads()


def verdict_of(programs: Programs, outage: str) -> str:
    try:
        if outage == "reboot":
            programs.expect_failure()
        else:
            programs.expect_removal("an event" if outage in _FAULTS else "")
            programs.expect_the_other_to_notice()
    except LabError as error:
        return str(error)
    finally:
        programs.kill()
    return RESUMED


def give_back(consumers: Consumers, victim: Guest, outage: str) -> None:
    """Does what an administrator must do after this outage."""
    if outage == "reboot":
        consumers.restart(victim)
        return
    if outage in REMOVALS:
        victim.output(REMOVALS[outage][1])
        victim.bring_up()
    consumers.restore(victim)


def check_busy(lab: Lab, consumers: Consumers, outage: str, side: str) -> None:
    victim = getattr(consumers, side)
    before = victim.counters()
    # Both guests run a client and a server. After a reboot, only the peer's programs are left.
    programs = (
        Programs(victim.peer, victim) if outage == "reboot" else Programs(victim, victim.peer)
    )
    consumers.hold_timers(victim)
    consumers.start_loads()
    consumers.expect_progress()

    start_outage(lab, victim, outage, programs)
    verdicts = {"programs": verdict_of(programs, outage)}
    give_back(consumers, victim, outage)
    verdicts |= consumers.verdicts()
    assert verdicts == dict.fromkeys(["programs", *consumers.names], RESUMED)

    consumers.stop_loads()
    check_traffic(*lab.guests)
    if outage in (*_FAULTS, "reset"):
        views.check_only_gauges_fell(before, victim.counters())


@pytest.mark.parametrize(("outage", "side"), _TABLE)
def test_busy(lab: Lab, consumers: Consumers, outage: str, side: str) -> None:
    check_busy(lab, consumers, outage, side)


@pytest.mark.lab(*_IN_GUESTS)
@pytest.mark.long
@pytest.mark.parametrize("side", _SIDES)
@pytest.mark.parametrize("outage", _OF_A_KERNEL)
def test_busy_as_one_kernel_goes(lab: Lab, consumers: Consumers, outage: str, side: str) -> None:
    check_busy(lab, consumers, outage, side)


@pytest.mark.lab(*_IN_SLOTS)
@pytest.mark.parametrize("outage", SHARED_OUTAGES)
def test_busy_as_both_slot_cards_go(lab: SlotLab, consumers: Consumers, outage: str) -> None:
    programs = Programs(consumers.client, consumers.server)
    consumers.hold_timers(consumers.client)
    consumers.start_loads()
    consumers.expect_progress()
    programs.writing.flood()

    # The programs must be released while qprnicd is still away.
    with SHARED_OUTAGES[outage](lab):
        programs.expect_removal("")
        programs.kill()
    consumers.serve()
    expect_recovery(consumers, consumers.client)
    check_traffic(*lab.guests)


@pytest.mark.long
@pytest.mark.parametrize("side", _SIDES)
def test_idle(lab: Lab, consumers: Consumers, side: str) -> None:
    victim = getattr(consumers, side)
    consumers.hold_timers(victim)
    fail_and_await_return(lab, victim)
    expect_recovery(consumers, victim)


@pytest.mark.long
@pytest.mark.parametrize("side", _SIDES)
def test_connecting(lab: Lab, consumers: Consumers, side: str) -> None:
    victim = getattr(consumers, side)
    consumers.detach()
    consumers.hold_timers(victim)
    stall = lab.fault(consumers.server, "stall-connection")
    attempts = consumers.start_each("attach")
    # RDS has no attach, but stays connected.
    callers = len(set(attempts) - {"rds"})
    wait_in(consumers.client, lambda: stall.hits >= callers, "every request")
    fail_and_await_return(lab, victim)
    for attempt in attempts.values():
        attempt.wait()
    expect_recovery(consumers, victim)


@pytest.mark.parametrize("side", ["client", pytest.param("server", marks=pytest.mark.long)])
def test_disconnecting(lab: Lab, consumers: Consumers, side: str) -> None:
    victim = getattr(consumers, side)
    consumers.hold_timers(victim)
    # The first step of every disconnect is to move a QP, so none gets further than that.
    stall = lab.fault(victim, "stall-command opcode=modify-qp count=1")
    leaving = consumers.start_each("detach")
    wait_in(consumers.client, lambda: stall.hits == 1, "a disconnect")
    fail_and_await_return(lab, victim)
    if side == "server":
        consumers.serve()
    # NVMe waits out its admin_timeout for a shutdown that was on its way when its server died.
    wait_in(consumers.client, lambda: not any(p.running for p in leaving.values()), "their ends")
    expect_recovery(consumers, victim)


@pytest.mark.long
@pytest.mark.parametrize("side", _SIDES)
def test_an_overrun_of_a_shared_cq_costs_one_connection(
    lab: Lab, consumers: Consumers, side: str
) -> None:
    victim = getattr(consumers, side)
    earlier = returns(victim)
    with connected(*lab.guests) as bystander:
        consumers.start_loads()
        for _ in range(3):
            with lab.fault(victim, "cq-overrun nth=20") as overrun:
                wait_in(victim, lambda: overrun.hits == 1, "the overrun")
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


@pytest.mark.lab(ROCE_CONSUMERS, IWARP_CONSUMERS, *_IN_SLOTS)
@pytest.mark.long
def test_all_of_that_lost_no_count_and_leaked_nothing(lab: Lab, consumers: Consumers) -> None:
    consumers.check_sums_and_leaks()
