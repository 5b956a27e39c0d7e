# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The card fails, is reset or is taken away under traffic, and the driver sees it through."""

import itertools
import time

import pytest

from guest.helpers import leftovers, views
from guest.helpers.load import REMOVALS, RESET, await_return, loaded
from guest.helpers.peers import check_traffic, connected
from guest.helpers.recipes import nvme_disk
from harness.model.waiting import wait_for
from harness.setups import IWARP, IWARP_DEBUG, ROCE_DEBUG
from qprnic_lab import Lab

pytestmark = pytest.mark.lab(ROCE_DEBUG, IWARP_DEBUG)

# Each outage has faults, and a command that sets them off. The card then comes back by itself.
_OUTAGES = {
    "fatal": (["fatal"], None),
    "timeout": (["stall-command count=1"], "exec rdma resource show qp"),
    "reset": ([], RESET),
    "vanish": (["vanish 6s"], None),
    # NVMe's second modify-qp drains its QP. That fails once on a disconnect, and once in recovery.
    "disconnect": (["fail-command opcode=modify-qp nth=2"], "exec nvme disconnect --nqn demo"),
    "undrained": (
        ["fail-command opcode=modify-qp nth=2", "fail-wr opcode=reg-mr nth=1 status=loc-prot-err"],
        None,
    ),
}


def only_in_long_runs(*names: str) -> list:
    return [pytest.param(name, marks=pytest.mark.long) for name in names]


# The long run has "fatal" again, so that its check for leaks covers it.
@pytest.mark.parametrize(
    "outage", [pytest.param("fatal", id="quick"), *only_in_long_runs(*_OUTAGES)]
)
def test_every_waiter_is_released_and_the_card_returns(lab: Lab, outage: str) -> None:
    guest, other = lab.guests
    check_traffic(guest, other)
    (before,) = views.snapshots(guest)
    faults, command = _OUTAGES[outage]
    with loaded(guest, other) as load:
        injected = [lab.fault(guest, fault) for fault in faults]
        trigger = guest.start(command or "true")
        wait_for(lambda: all(fault.hits for fault in injected), "the fault")
        load.expect_removal()
        trigger.wait()
        load.expect_the_other_to_notice()
    await_return(lab, guest)
    lab.qprnicctl("fault", "clear")

    check_traffic(guest, other)
    (after,) = views.snapshots(guest)
    views.check_no_total_fell(before, after)
    leftovers.check_nothing_is_left(guest)


@pytest.mark.parametrize("removal", only_in_long_runs("unbind", "remove"))
def test_removal_finishes_under_live_connections_and_listeners(lab: Lab, removal: str) -> None:
    guest, other = lab.guests
    take, give_back = REMOVALS[removal]
    with loaded(guest, other) as load:
        taking = guest.start(take)
        load.expect_removal(woken_by="")  # an event or an error, whichever is first
        taking.wait().check()
        load.expect_the_other_to_notice()
    guest.output(give_back)
    guest.bring_up()
    check_traffic(guest, other)


@pytest.mark.long
def test_data_arrives_intact_through_loss_reordering_and_duplication(lab: Lab) -> None:
    target, host = lab.guests
    before = views.snapshots(host)[0].hw["recoverable_errors"]
    with nvme_disk(target, host) as disk, connected(target, host) as connection:
        kinds = enumerate(("drop", "reorder", "duplicate"))
        injected = [lab.fault(host, f"{kind} 5% seed={seed}") for seed, kind in kinds]
        storing = host.start(
            f"set -e; seq 200000 | head -c 1M >/tmp/data;"
            f"dd if=/tmp/data of={disk} bs=128k oflag=direct status=none;"
            f"dd if={disk} bs=128k count=8 iflag=direct status=none | cmp - /tmp/data"
        )
        connection.exercise(20, 20_000)
        if lab.config.protocol == "roce":
            connection.client.do("add 100")
        storing.wait(180).check()
        assert all(fault.hits for fault in injected)
        lab.qprnicctl("fault", "clear")
    host.wait_until("! rdma resource show cm_id | grep -v LISTEN")
    assert views.snapshots(host)[0].hw["recoverable_errors"] > before


@pytest.mark.lab(IWARP)
def test_lost_interrupts_only_delay_their_work(lab: Lab) -> None:
    guest, other = lab.guests
    with lab.fault(guest, "lose-interrupt") as loss:
        assert " 0% packet loss" in guest.output(f"ping -c 1 -W 60 {other.addr}")
        assert guest.output("flood-events 1 2") == "2 events\n"
        assert "RDMA_CM_EVENT_REJECTED" in guest.run(f"rping -c -a {other.addr}").stderr
    assert loss.hits >= 4


@pytest.mark.lab(IWARP)
@pytest.mark.long
def test_a_command_whose_interrupt_is_lost_does_not_wait_for_its_timeout(lab: Lab) -> None:
    guest = lab.guests[0]
    lab.fault(guest, "lose-interrupt vector=0")
    stall = lab.fault(guest, "stall-command 50ms")
    flooding = guest.start("timeout 300 flood-events 4 1")
    issued_at: dict[int, float] = {}
    while flooding.running:
        issued_at.setdefault(stall.hits, time.monotonic())
        time.sleep(0.1)
    assert flooding.wait().check().stdout == "4 events\n"
    assert max(issued_at) > 8
    # Each command waits up to a second for the watchdog. Without that, every one would wait five,
    # whereas a busy host delays only some.
    moments = [moment for hits, moment in issued_at.items() if hits]
    assert sum(later - earlier < 4 for earlier, later in itertools.pairwise(moments)) > 1
    lab.qprnicctl("fault", "clear")


@pytest.mark.long
def test_all_of_that_leaked_nothing(lab: Lab) -> None:
    guest = lab.guests[0]
    leftovers.check_unloads_without_a_leak(guest)
    guest.bring_up()
