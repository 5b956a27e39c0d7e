# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A thousand random faults on each personality, under every consumer.

QPRNIC_SOAK_SEED repeats the faults of an earlier run, and QPRNIC_SOAK_FAULTS sets their number.
A fault counts once, however often it hits, and not at all if it never does.
"""

import os
import random
import time
from collections import Counter

import pytest

from guest.helpers import views
from guest.helpers.consumers import Consumers
from guest.helpers.load import await_return, returns
from guest.helpers.peers import check_traffic
from harness.control import Control
from harness.model.waiting import wait_for
from harness.setups import IWARP_CONSUMERS, ROCE_CONSUMERS
from qprnic_lab.lab import Lab
from qprnic_lab.vm.channel import Process

_FAULTS = int(os.environ.get("QPRNIC_SOAK_FAULTS", "1000"))
# A connection rides these out, so many fit between two checks.
_MILD = (
    *(f"{kind} nth={{nth}} count={{few}}" for kind in ("drop", "reorder", "duplicate", "corrupt")),
    "delay {few}ms nth={nth} count={few}",
    "lose-interrupt count=1",
    "stall-command {few}0ms count=1",
)
# These cost connections, or the card. Each lasts so many seconds, if it lasts at all.
_SEVERE = {
    "link-down": 1,
    "fail-wr nth={nth} status=rem-access-err": 0,
    "rnr count={few}": 0,
    "qp-error nth={nth}": 0,
    "cq-overrun nth={nth}": 0,
    "refuse-connection count=1": 0,
    "stall-connection 1s count=1": 0,
    "fail-command count=1": 0,
    "stall-command count=1": 6,
    "fatal nth={nth}": 0,
    "vanish": 2,
}
_MILD_BURSTS, _MILD_AT_ONCE, _SEVERE_AT_ONCE = 6, 14, 3
_BURST_SECONDS = 1


class Soak:
    def __init__(self, lab: Lab, seed: int) -> None:
        self.lab, self.dice = lab, random.Random(seed)
        self.control = Control(lab.control)
        self.consumers = Consumers.of(lab)
        self.struck: Counter[str] = Counter()
        self.severe = self.pings = 0
        self.counters = [guest.counters() for guest in lab.guests]
        self.programs = self.start_programs()

    def burst(self, templates: list[str], hold_seconds: float = 0) -> int:
        """Waits until each has hit or has had its time, and says how many did hit."""
        for template in templates:
            victim = self.dice.choice(self.lab.guests)
            fault = template.format(nth=self.dice.randint(1, 60), few=self.dice.randint(1, 5))
            print(f"{victim}: {fault}")
            self.control.fault(victim.adapter, fault)
        end = time.monotonic() + _BURST_SECONDS
        while time.monotonic() < end and not all(
            fault["hits"] for fault in self.control.rows("fault", "list")
        ):
            time.sleep(0.1)
        time.sleep(hold_seconds)
        struck = [row["fault"] for row in self.control.rows("fault", "clear") if row["hits"]]
        self.struck.update(struck)
        return len(struck)

    def start_programs(self) -> list[Process]:
        """Each rping makes a connection and checks its data. A fault may end it, or hang it."""
        server, client = self.lab.guests
        rping = f"rping -V -S 20000 -a {server.addr}"
        return [
            server.start(f"while :; do {rping} -s -P; done"),
            client.start(
                f"while :; do timeout --foreground 10 {rping} -c -C 20 && echo passed; done"
            ),
        ]

    def stop_programs(self) -> None:
        for program in self.programs:
            program.kill()
            assert "data mismatch" not in program.wait().stdout + program.stderr
            self.pings += program.stdout.count("passed")

    def run_round(self) -> None:
        for _ in range(_MILD_BURSTS):
            self.burst(self.dice.choices(_MILD, k=_MILD_AT_ONCE))
        severe = self.dice.sample(list(_SEVERE), _SEVERE_AT_ONCE)
        self.severe += self.burst(severe, max(map(_SEVERE.get, severe)))
        self.stop_programs()
        for guest in self.lab.guests:
            await_return(self.lab, guest)
        self.consumers.serve()
        self.consumers.attach()
        self.programs = self.start_programs()
        self.consumers.expect_progress()
        wait_for(lambda: "passed" in self.programs[1].stdout, "a whole rping", 60)
        before, self.counters = self.counters, [guest.counters() for guest in self.lab.guests]
        for old, new in zip(before, self.counters, strict=True):
            views.check_only_gauges_fell(old, new)
        self.lab.check()


@pytest.mark.lab(ROCE_CONSUMERS, IWARP_CONSUMERS)
@pytest.mark.long
@pytest.mark.timeout(600 + 2 * _FAULTS)
def test_after_any_faults_all_goes_on_and_no_count_is_lost(
    lab: Lab, capsys: pytest.CaptureFixture[str]
) -> None:
    seed = int(os.environ.get("QPRNIC_SOAK_SEED", random.randrange(1 << 32)))
    with capsys.disabled():
        print(f"\nQPRNIC_SOAK_SEED={seed}", flush=True)
    soak = Soak(lab, seed)
    consumers, began = soak.consumers, soak.consumers.progress()
    earlier = sum(map(returns, lab.guests))
    consumers.start_loads()
    consumers.expect_progress()
    while soak.struck.total() < _FAULTS:
        soak.run_round()
        print(f"{soak.struck.total()} faults so far")
    soak.stop_programs()
    consumers.stop_loads()
    check_traffic(*lab.guests)
    resets = sum(map(returns, lab.guests)) - earlier
    with capsys.disabled():
        print(f"{soak.struck.total()} faults struck: {dict(soak.struck.most_common())}")
        print(f"{soak.severe} of them were severe, and a card returned {resets} times")
        print(f"checked meanwhile: {views.moved(began, consumers.progress())}, {soak.pings} rpings")
    consumers.check_sums_and_leaks()
