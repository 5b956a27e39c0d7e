# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""How many NQs there are, their IRQs, and how CQs are dealt to them."""

import pytest

from guest.helpers import views
from guest.helpers.peers import Dialogue, check_traffic
from harness.setups import IWARP, ONE_CPU, TWELVE_CPUS
from qprnic_lab import Guest, Lab

pytestmark = pytest.mark.lab(IWARP, ONE_CPU, TWELVE_CPUS)

_DEFAULT_MAX_NQS = 8


def default_nqs(lab: Lab) -> range:
    return range(1, min(lab.config.cpus, _DEFAULT_MAX_NQS) + 1)


def check_irq_names(guest: Guest, nqs: range) -> None:
    names = [f"qprnic-ctrl@pci:{guest.pci}", *(views.nq_irq_name(guest, nq) for nq in nqs)]
    assert list(views.interrupts(guest)) == names


def test_each_cpu_gets_an_nq_up_to_the_default(lab: Lab) -> None:
    guest, nqs = lab.guests[0], default_nqs(lab)
    check_irq_names(guest, nqs)
    assert list(views.per_nq(views.ethtool(guest), "cqs")) == list(nqs)
    folders = guest.output(f"cd /sys/kernel/debug/qprnic/{guest.pci}; echo ctx*/")
    assert folders.split() == [f"ctx{nq}/" for nq in nqs]


def test_nq_stats_agrees_with_ethtool_and_each_hint_names_another_cpu(lab: Lab) -> None:
    guest, nqs = lab.guests[0], default_nqs(lab)
    interrupts, eth = views.interrupts(guest), views.ethtool(guest)
    irqs = [interrupts[views.nq_irq_name(guest, nq)][0] for nq in nqs]
    hints = guest.output(["cat", *(f"/proc/irq/{irq}/affinity_hint" for irq in irqs)]).split()
    cpus = [int(hint.replace(",", ""), 16).bit_length() - 1 for hint in hints]
    assert [int(hint.replace(",", ""), 16) for hint in hints] == [1 << cpu for cpu in cpus]
    assert len(set(cpus)) == len(nqs)

    assert views.debugfs(guest, "nq_stats").splitlines() == [
        "nq irq cpu cqs interrupts events",
        *(
            f"{nq} {irq} {cpu} {eth[f'nq{nq}_cqs']} "
            f"{eth[f'nq{nq}_interrupts']} {eth[f'nq{nq}_events']}"
            for nq, irq, cpu in zip(nqs, irqs, cpus, strict=True)
        ),
    ]


def test_cqs_are_dealt_in_turn_unless_they_name_a_vector(lab: Lab) -> None:
    guest, nqs = lab.guests[0], default_nqs(lab)
    held = views.per_nq(views.ethtool(guest), "cqs")
    assert set(held.values()) == {0}
    holder = Dialogue(guest, ["hold-cqs"])

    def create(count: int, vector: int) -> dict[int, int]:
        holder.do(f"{count} {vector}")
        added = views.moved(held, now := views.per_nq(views.ethtool(guest), "cqs"))
        held.update(now)
        return added

    (first,) = create(1, 0)
    assert create(3, nqs[-1]) == {nqs[-1]: 3}
    assert create(1, 0) == {first % len(nqs) + 1: 1}
    assert create(5 * len(nqs), 0) == dict.fromkeys(nqs, 5)
    holder.finish()
    assert set(views.per_nq(views.ethtool(guest), "cqs").values()) == {0}


@pytest.mark.lab(IWARP, TWELVE_CPUS)
def test_short_lived_cqs_take_their_turns_too_and_a_vector_spreads_the_rest(lab: Lab) -> None:
    guest, nqs = lab.guests[0], default_nqs(lab)

    def kept(vectors: list[int]) -> list[int]:
        holder = Dialogue(guest, ["hold-cqs"])
        for vector in vectors:
            holder.do(f"{len(nqs) - 1} 0 destroy", f"1 {vector}")
        held = views.per_nq(views.ethtool(guest), "cqs")
        holder.finish()
        return sorted(held.values())

    assert kept([0] * len(nqs)) == [0] * (len(nqs) - 1) + [len(nqs)]
    assert kept(list(nqs)) == [1] * len(nqs)


@pytest.mark.lab(TWELVE_CPUS)
def test_max_nqs_caps_the_nqs_and_so_do_the_cpus(lab: Lab) -> None:
    guest, other = lab.guests
    for max_nqs, count in ((1, 1), (12, 12), (64, 12)):
        guest.output("rmmod qprnic")
        guest.bring_up(f"max_nqs={max_nqs}")
        check_irq_names(guest, range(1, count + 1))
        check_traffic(guest, other)
    guest.output("rmmod qprnic")
    guest.bring_up()


@pytest.mark.lab(ONE_CPU)
def test_a_bad_max_nqs_is_refused_with_the_range(lab: Lab) -> None:
    guest = lab.guests[0]
    guest.output("rmmod qprnic")
    for value in ("0", "65", "-1", "many"):
        assert guest.run(f"insmod $QPRNIC_MODULE max_nqs={value}").status != 0
        assert "qprnic: max_nqs must be from 1 to 64" in guest.new_kernel_log()
    guest.bring_up()
