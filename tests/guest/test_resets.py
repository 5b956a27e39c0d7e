# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What outlives the failure of a card, and which reason a program is given for it."""

import pytest

from guest.helpers import views
from guest.helpers.load import returns
from harness.model.waiting import wait_for
from harness.setups import ROCE
from qprnic_lab import Explainer, Lab

pytestmark = pytest.mark.lab(ROCE)


def test_affinities_and_the_automatic_counter_mode_outlive_a_reset(lab: Lab) -> None:
    guest = lab.guests[0]
    files = [f"/proc/irq/{row[0]}/smp_affinity_list" for row in views.interrupts(guest).values()]
    mode = f"rdma statistic qp mode link {guest.dev}/1"
    guest.output(f"echo 1 | tee {' '.join(files)}")
    guest.output(f"rdma statistic qp set link {guest.dev}/1 auto type on")
    guest.output(f"echo 1 >/sys/bus/pci/devices/{guest.pci}/reset")
    affinities, counting = guest.output(["cat", *files]).split(), guest.output(mode)
    guest.output("rmmod qprnic")
    guest.bring_up()
    assert affinities == ["1"] * 3
    assert " auto type " in counting
    assert guest.output(["cat", *files[1:]]).split() == ["0", "1"]


def test_a_failed_card_is_the_only_reason_for_what_fails_with_it(lab: Lab) -> None:
    guest, explainer = lab.guests[0], Explainer(lab)
    earlier = returns(guest)
    program = guest.start("outlive-card >/tmp/outlive")
    guest.wait_until("grep -q ready /tmp/outlive && rm /tmp/outlive")
    # The card stays away meanwhile, so that no address can be resolved either.
    with lab.fault(guest, "vanish"):
        result = program.wait(60)
    wait_for(lambda: returns(guest) > earlier, "the card's return")
    guest.bring_up()
    lab.check()
    rows = explainer.reasons()
    assert result.status == 0, result.stderr
    assert {row["reason"] for row in rows} - {"injected"} == {"card-failed"}, rows
    assert {"modify_qp", "create_ah"} <= {row["what"].split()[0] for row in rows}


def test_an_address_is_resolved_as_soon_as_its_neighbour_answers(lab: Lab) -> None:
    guest, other = lab.guests
    guest.output(["resolve-afresh", other.addr, "100"], 90)
