# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""On-demand paging under the kernel's checkers, while pages go and the card fails."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager

import pytest

from guest.helpers import leftovers, views
from guest.helpers.cases import check_cases
from guest.helpers.consumers import Consumers
from guest.helpers.load import await_return
from guest.helpers.peers import Dialogue
from harness.setups import ROCE, ROCE_CONSUMERS, ROCE_DEBUG, slow
from qprnic_lab import Guest, Lab

_SWAP = "/dev/ram0"


@contextmanager
def swapping(guest: Guest) -> Iterator[None]:
    guest.output(f"set -e; modprobe brd rd_size=65536; mkswap {_SWAP}; swapon {_SWAP}")
    yield
    guest.output(f"swapoff {_SWAP} && rmmod brd")


def churner(guest: Guest, kind: str = "explicit") -> Dialogue:
    dialogue = Dialogue(guest, ["churn-pages", kind])
    dialogue.expect("churning")
    return dialogue


def finish(dialogue: Dialogue) -> list[int]:
    """Ends churn-pages. Returns its rounds of traffic, and how often it took pages away."""
    dialogue.finish()
    return [int(word) for word in dialogue.expect("ended").split()]


def swapped_out(guest: Guest) -> int:
    """The pages of the swap disk that were ever written."""
    return int(guest.output("cat /sys/kernel/debug/ramdisk_pages/ram0"))


@pytest.mark.lab(ROCE_CONSUMERS, slow(ROCE))
@pytest.mark.parametrize("kind", ["implicit", pytest.param("explicit", marks=pytest.mark.long)])
def test_data_stays_right_while_pages_go_and_packets_are_lost(lab: Lab, kind: str) -> None:
    guest = lab.guests[0]
    Consumers.rest(lab)
    before = guest.counters()
    with swapping(guest), lab.fault(guest, "drop 1% seed=1 direction=tx") as loss:
        dialogue = churner(guest, kind)
        deadline = time.monotonic() + 120
        while (guest.counters() - before)["num_page_faults"] < 500 and dialogue.process.running:
            assert time.monotonic() < deadline
            time.sleep(1)
        rounds, churns = finish(dialogue)
        swapped = swapped_out(guest)
    lost = loss.hits
    moved = guest.counters() - before
    print(f"{rounds} rounds, {churns} churns, {moved['num_page_faults']} faults, {lost} lost")
    assert min(churns, lost, swapped) >= 10
    assert (moved["rx_atomic_requests"], moved["page_fault_errors"]) == (rounds, 0)
    views.snapshots(guest)


@pytest.mark.long
@pytest.mark.lab(ROCE_CONSUMERS)
@pytest.mark.parametrize("program", ["paging", "xrc", "other-memory"])
def test_the_cases_pass_under_the_checkers(lab: Lab, program: str) -> None:
    check_cases(lab, program)


@pytest.mark.lab(ROCE_CONSUMERS, slow(ROCE))
def test_invalidations_wait_for_a_card_that_is_held_up(lab: Lab) -> None:
    guest = lab.guests[0]
    with swapping(guest):
        dialogue = churner(guest)
        for _ in range(3):
            lab.qprnicd.send_signal(signal.SIGSTOP)
            try:
                time.sleep(1)
            finally:
                lab.qprnicd.send_signal(signal.SIGCONT)
            guest.output("true")
        finish(dialogue)


@pytest.mark.lab(ROCE_CONSUMERS, slow(ROCE))
@pytest.mark.parametrize(
    "fault",
    [
        "vanish 2s",
        pytest.param("fatal", marks=pytest.mark.long),
        pytest.param("stall-command opcode=resume-qp count=1", marks=pytest.mark.long),
    ],
)
def test_invalidations_end_when_the_card_dies(lab: Lab, fault: str) -> None:
    guest = lab.guests[0]
    with swapping(guest):
        dialogue = churner(guest, "implicit")
        with lab.fault(guest, fault):
            dialogue.expect("flushed")
            dialogue.process.wait().check()
            await_return(lab, guest)
        finish(churner(guest))
    leftovers.check_nothing_is_left(guest)


@pytest.mark.lab(ROCE_DEBUG)
def test_the_driver_leaves_under_page_faults_with_no_leak(lab: Lab) -> None:
    guest = lab.guests[0]
    for program in ("paging", "xrc", "other-memory", "srq"):
        check_cases(lab, program)
    dialogue = churner(guest)
    leftovers.check_unloads_without_a_leak(guest)
    dialogue.expect("flushed")
    guest.bring_up()
