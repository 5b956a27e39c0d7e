# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Twenty minutes of random faults under traffic, half of them on each personality.

QPRNIC_SOAK_SEED repeats the faults of an earlier run, and QPRNIC_SOAK_SECONDS sets each half.
"""

import os
import random
import time

import pytest

from guest.helpers import leftovers, views
from guest.helpers.load import FAIL_FAST, await_return
from guest.helpers.peers import check_traffic
from guest.helpers.recipes import nvme_disk
from harness.control import Control
from harness.setups import IWARP_DEBUG, ROCE_DEBUG
from qprnic_lab.lab import Lab
from qprnic_lab.workloads import start_server

_SECONDS = int(os.environ.get("QPRNIC_SOAK_SECONDS", "600"))
_FAULTS = (
    *(f"{kind} {{percent}}% seed={{seed}}" for kind in ("drop", "reorder", "duplicate", "corrupt")),
    "delay {percent}ms",
    "link-down 1s",
    "fail-wr nth={nth} status=rem-access-err",
    "rnr count={percent}",
    "qp-error nth={nth}",
    "cq-overrun nth={nth}",
    "refuse-connection count=1",
    "stall-connection 1s count=1",
    "fail-command count=1",
    "stall-command count=1",
    "lose-interrupt count={percent}",
    "fatal nth={nth}",
    "vanish 2s",
)
# I/O may fail, but what is read without an error must be what was written without one.
_STORE_AND_LOAD = """
    for ((round = 0; ; round++)); do
        seq $round 99999 | head -c 256k >/tmp/stored
        dd if=/tmp/stored of={disk} bs=64k oflag=direct conv=nocreat status=none || exit
        dd if={disk} of=/tmp/loaded bs=64k count=4 iflag=direct status=none || exit
        cmp /tmp/stored /tmp/loaded || echo data mismatch
    done
"""


def run_round(lab: Lab, dice: random.Random) -> None:
    target, host = lab.guests
    control = Control(lab.control)
    rping = f"rping -V -S 20000 -a {target.addr}"
    with nvme_disk(target, host, FAIL_FAST) as disk:
        programs = [
            start_server(target, f"{rping} -s -P"),
            host.start(f"while sleep 0.5; do timeout 3 {rping} -c; done"),
            host.start(_STORE_AND_LOAD.format(disk=disk)),
        ]
        for template in dice.sample(_FAULTS, dice.randint(1, 3)):
            victim = dice.choice(lab.guests)
            fault = template.format(
                percent=dice.randint(1, 10), seed=dice.randrange(1000), nth=dice.randint(1, 50)
            )
            print(f"{victim}: {fault}")
            control.fault(victim.adapter, fault)
            time.sleep(dice.uniform(0.5, 3))
        control.rows("fault", "clear")
        for guest in lab.guests:
            guest.kill_commands()
            await_return(lab, guest)
        for program in programs:
            assert "data mismatch" not in program.stdout + program.stderr


@pytest.mark.lab(ROCE_DEBUG, IWARP_DEBUG)
@pytest.mark.long
@pytest.mark.timeout(_SECONDS + 600)
def test_after_any_faults_the_card_works_and_its_totals_have_not_fallen(
    lab: Lab, capsys: pytest.CaptureFixture[str]
) -> None:
    seed = int(os.environ.get("QPRNIC_SOAK_SEED", random.randrange(1 << 32)))
    with capsys.disabled():
        print(f"\nQPRNIC_SOAK_SEED={seed}", flush=True)
    dice, end = random.Random(seed), time.monotonic() + _SECONDS
    before = views.snapshots(*lab.guests)
    while time.monotonic() < end:
        run_round(lab, dice)
        check_traffic(*lab.guests)
        after = views.snapshots(*lab.guests)
        for old, new in zip(before, after, strict=True):
            views.check_no_total_fell(old, new)
        before = after
        lab.check()
    for guest in lab.guests:
        leftovers.check_unloads_without_a_leak(guest)
        guest.bring_up()
