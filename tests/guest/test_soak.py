# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Random faults on each protocol, under a load that checks every byte.

QPRNIC_SOAK_SEED repeats the choices of an earlier run, and QPRNIC_SOAK_FAULTS sets their number.
A fault counts once, however often it hits, and not at all if it never does. One in ten is severe:
it takes the RDMA device from its guest.

The kernel's consumers come back on timers of their own, and the debug kernel is slow. So the
thousand faults meet the load alone, and a shorter soak adds the consumers and the checkers.
Slot cards meet the same faults under the checkers, and their qprnicd is also killed and stopped.
"""

import itertools
import os
import random
from collections import Counter
from collections.abc import Iterator

import pytest

from guest.helpers import leftovers, views
from guest.helpers.consumers import Consumers, remove_card, wait_in
from guest.helpers.load import REMOVALS, RESET, returns
from guest.helpers.peers import check_traffic
from guest.helpers.random_load import RandomLoad, random_load, unused
from guest.helpers.slot_lab import SlotLab, with_cards
from guest.helpers.slot_outages import SHARED_OUTAGES
from harness.model.waiting import wait_for
from harness.setups import (
    IWARP,
    IWARP_CONSUMERS,
    IWARP_SLOT_CONSUMERS,
    IWARP_SLOT_DEBUG,
    ROCE,
    ROCE_CONSUMERS,
    ROCE_SLOT_CONSUMERS,
    ROCE_SLOT_DEBUG,
)
from qprnic_lab import Config, Guest, Lab

_FAULTS = int(os.environ.get("QPRNIC_SOAK_FAULTS", "1000"))
_FAULTS_FOR_EACH_SEVERE = 10
_SHARE_OF_THE_CONSUMERS = 20
# A connection survives these faults.
_MILD = (
    *(f"{kind} nth={{nth}} count={{few}}" for kind in ("drop", "reorder", "duplicate", "corrupt")),
    "delay {few}ms nth={nth} count={few}",
    "lose-interrupt nth={few}",
    "stall-command {few}0ms count=1",
)
_MILD_ON_ROCE = ("rnr count={few}", "delay-page-fault {few}ms count={few}")
# These faults end a connection.
_BREAKING = (
    "link-down {few}00ms nth={nth}",
    "fail-wr nth={nth} status=rem-access-err",
    "qp-error nth={nth}",
    "cq-overrun nth={nth}",
    "rnr count=9",
)
# These faults are set on the server while a broken connection is made again. On the client, a
# failed command would set off a double free in ib_srp.
_WHILE_RECONNECTING = (
    "refuse-connection count=1",
    "stall-connection {few}00ms count=1",
    *(f"fail-command opcode=create-{thing} count=1" for thing in ("cq", "qp", "mr")),
)
# After these faults, the driver brings the card back by itself.
_CARD_FAILURES = {
    "fatal": "fatal nth={nth}",
    "vanish": "vanish {few}00ms nth={nth}",
    "failed-destroy": "fail-command opcode=destroy-mr count=1",
    "command-timeout": "stall-command count=1",
}
# The quick outages are listed several times, so that the slow ones are rare.
_SEVERE = (*_CARD_FAILURES, *REMOVALS, "reset", *["fatal", "vanish", "reset"] * 2, "failed-destroy")
# After so many rounds of the load, nearly every fault that waits for its nth event has had a hit.
_ROUNDS = 8


@pytest.fixture
def lab(lab: Lab, qprnic_config: Config) -> Lab | SlotLab:
    """pytest makes a run for each of the marker's labs only if this asks for qprnic_config."""
    return with_cards(lab)


class Soak:
    def __init__(self, lab: Lab, load: RandomLoad, rng: random.Random) -> None:
        self.lab, self.load, self.rng = lab, load, rng
        self.lesser: Counter[str] = Counter()
        self.severe: Counter[str] = Counter()
        self.mild = _MILD + (_MILD_ON_ROCE if lab.config.protocol == "roce" else ())
        self.shared = SHARED_OUTAGES if isinstance(lab, SlotLab) else {}
        self.totals = {guest.number: guest.counters() for guest in lab.guests}

    def add_fault(self, victim: Guest, template: str, rng: random.Random) -> None:
        fault = template.format(nth=rng.randint(1, 30), few=rng.randint(1, 5))
        print(f"{victim}: {fault}")
        self.lab.fault(victim, fault)

    def burst(self, rng: random.Random, breaking: bool) -> None:
        templates = rng.choices(self.mild, k=_FAULTS_FOR_EACH_SEVERE)
        if breaking:
            templates.append(rng.choice(_BREAKING))
            self.add_fault(self.lab.guests[0], rng.choice(_WHILE_RECONNECTING), rng)
        for template in templates:
            self.add_fault(rng.choice(self.lab.guests), template, rng)
        self.load.advance(_ROUNDS)
        self.lesser.update(
            row["fault"] for row in self.lab.qprnicctl("fault", "clear") if row["hits"]
        )

    def cause_outage(self, victim: Guest, outage: str) -> None:
        """Causes the outage, and returns once the victim has a new RDMA device."""
        print(f"{victim}: {outage}")
        if outage in self.shared:
            with self.shared[outage](self.lab):
                pass
            if outage in REMOVALS:
                self.totals = {guest.number: guest.counters() for guest in self.lab.guests}
            return
        if outage in REMOVALS:
            remove_card(victim, "set -e; " + "; ".join(REMOVALS[outage]))
            victim.bring_up()
            # Unbinding the driver resets the totals.
            self.totals[victim.number] = victim.counters()
            return
        earlier = returns(victim)
        if outage in _CARD_FAILURES:
            self.add_fault(victim, _CARD_FAILURES[outage], self.rng)
        else:
            victim.output(RESET)
        wait_in(victim, lambda: returns(victim) > earlier or self.load.has_ended, "the return")
        self.lab.qprnicctl("fault", "clear")

    def check_totals(self, guest: Guest) -> None:
        before, self.totals[guest.number] = self.totals[guest.number], guest.counters()
        views.check_only_gauges_fell(before, self.totals[guest.number])

    def outages(self) -> Iterator[str]:
        severe = (*_SEVERE, *self.shared, *self.shared)
        while True:
            yield from self.rng.sample(severe, len(severe))

    def run(self, faults: int, consumers: Consumers | None) -> None:
        self.load.advance(_ROUNDS)
        for done, outage in enumerate(itertools.islice(self.outages(), severe_among(faults)), 1):
            # How many bursts it takes is chance, which must not change the later choices.
            rng = random.Random(self.rng.random())
            self.burst(rng, breaking=rng.random() < 0.5)
            while self.lesser.total() < done * (_FAULTS_FOR_EACH_SEVERE - 1):
                self.burst(rng, breaking=False)
            # The consumers' client is the second guest, and needs more care than their server.
            victim = self.rng.choice(
                self.lab.guests[1:] if outage in self.shared else self.lab.guests
            )
            if consumers:
                consumers.expect_progress()
                consumers.hold_timers(victim)
                # On this kernel the load spends much of its time between two connections.
                self.load.advance(1)
            self.cause_outage(victim, outage)
            if consumers:
                if outage in self.shared:
                    consumers.serve()
                consumers.restore(victim)
                consumers.expect_progress()
            counts = self.load.advance(_ROUNDS)
            self.severe[outage] += 1
            self.check_totals(victim)
            print(f"{done} severe faults so far, and {counts['rounds']} rounds checked")


def severe_among(faults: int) -> int:
    return -(-faults // _FAULTS_FOR_EACH_SEVERE)


def soak(
    lab: Lab, capsys: pytest.CaptureFixture[str], faults: int, consumers: Consumers | None = None
) -> None:
    seed = int(os.environ.get("QPRNIC_SOAK_SEED", random.randrange(1 << 32)))
    with capsys.disabled():
        print(f"\nQPRNIC_SOAK_SEED={seed}", flush=True)
    with random_load(*lab.guests, seed) as load:
        done = Soak(lab, load, random.Random(seed))
        done.run(faults, consumers)
        # A short soak may need a few more rounds until the load has used them all.
        protocol, paging = lab.config.protocol, not isinstance(lab, SlotLab)
        wait_for(lambda: not unused(load.advance(1), protocol, paging), "every feature", 600)
        counts = load.advance(1)
        losses = load.losses()
        load.finish()
    struck = done.lesser + done.severe
    with capsys.disabled():
        print(f"{struck.total()} faults struck, of which {done.severe.total()} were severe")
        print(f"severe: {dict(done.severe.most_common())}")
        print(f"others: {dict(done.lesser.most_common())}")
        print(f"checked: {counts}")
        print(f"connections were lost by: {dict(losses.most_common())}")
    assert struck.total() >= faults
    assert done.severe.total() >= faults / _FAULTS_FOR_EACH_SEVERE
    check_traffic(*lab.guests)


@pytest.mark.lab(ROCE, IWARP)
@pytest.mark.long
@pytest.mark.timeout(600 + 3 * _FAULTS)
def test_every_byte_is_right_after_any_faults(lab: Lab, capsys: pytest.CaptureFixture[str]) -> None:
    soak(lab, capsys, _FAULTS)
    leftovers.check_nothing_is_left(*lab.guests)


@pytest.mark.lab(ROCE_SLOT_DEBUG, IWARP_SLOT_DEBUG)
@pytest.mark.timeout(1200 + 10 * _FAULTS)
def test_every_byte_is_right_on_slot_cards(
    lab: SlotLab, capsys: pytest.CaptureFixture[str]
) -> None:
    soak(lab, capsys, _FAULTS)
    leftovers.check_nothing_is_left(*lab.guests)
    assert "not mapped" not in lab.qprnicd.log()


@pytest.mark.lab(ROCE_CONSUMERS, IWARP_CONSUMERS, ROCE_SLOT_CONSUMERS, IWARP_SLOT_CONSUMERS)
@pytest.mark.long
@pytest.mark.timeout(1200 + 2 * _FAULTS)
def test_the_kernels_consumers_go_on_and_nothing_leaks(
    lab: Lab, capsys: pytest.CaptureFixture[str]
) -> None:
    consumers = Consumers.of(lab)
    began = consumers.progress()
    consumers.start_loads()
    soak(lab, capsys, max(1, _FAULTS // _SHARE_OF_THE_CONSUMERS), consumers)
    with capsys.disabled():
        print(f"blocks of the consumers: {views.moved(began, consumers.progress())}")
    consumers.check_sums_and_leaks()
