# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Other drivers' races and error paths, on the debug kernel."""

import random
import re

import pytest

from guest.helpers import leftovers, views
from guest.helpers.peers import Dialogue, check_traffic, connected
from guest.helpers.recipes import nvme_disk
from harness.setups import IWARP, IWARP_DEBUG, ROCE, ROCE_DEBUG, slow
from qprnic_lab import Config, Lab
from qprnic_lab.workloads import run_pair, start_server

pytestmark = pytest.mark.lab(ROCE_DEBUG)


@pytest.mark.long
def test_killing_a_program_that_takes_events_disturbs_no_other(lab: Lab) -> None:
    kills = 10
    server, client = lab.guests
    moments = random.Random(kills)
    send_bw = "ib_send_bw -e -F -s 64 -Q 1 -n 5000000"
    sent = f"cat /sys/class/infiniband/{client.dev}/ports/1/hw_counters/tx_send_requests"
    with connected(server, client) as bystander:
        for _ in range(kills):
            before = int(client.output(sent))
            pair = [start_server(server, send_bw), client.start(f"{send_bw} {server.addr}")]
            client.wait_until(f"(($({sent}) > {before + moments.randrange(100, 3000)}))")
            bystander.client.tell("write 200 40000")
            for program in moments.sample(pair, 2):
                program.kill()
            for program in pair:
                program.wait()
            bystander.client.expect("done")
        bystander.exercise(5, 40_000)
    leftovers.check_nothing_is_left(server, client)


@pytest.mark.lab(ROCE, ROCE_DEBUG, slow(IWARP_DEBUG))
def test_a_flood_of_events_on_one_cpu_finishes(lab: Lab) -> None:
    guest = lab.guests[0]
    irqs = [irq for irq, _ in views.interrupts(guest).values()]
    steering = [f"/proc/irq/{irq}/smp_affinity" for irq in irqs]
    spread = guest.output(["cat", *steering]).split()
    guest.output(f"echo 1 | tee {' '.join(steering)}")
    before = views.ethtool(guest)

    # Many more CQs than one run of a tasklet may serve.
    assert guest.output("flood-events 400 10", 180) == "4000 events\n"
    assert sum(views.per_nq(views.moved(before, views.ethtool(guest)), "events").values()) >= 4000
    guest.output("; ".join(map("echo {} >{}".format, spread, steering)))


_FAIL_EACH_ALLOCATION = r"""
    set -e
    cd /sys/kernel/debug
    text=$(</sys/module/qprnic/sections/.text)
    for faults in failslab fail_page_alloc fail_usercopy; do
        echo 0 >$faults/verbose
        echo $text >$faults/require-start
        printf '%#x' $((text + $(</sys/module/qprnic/coresize))) >$faults/require-end
    done
    # Only what the driver asks for, directly or through a helper such as request_irq().
    echo 5 >failslab/stacktrace-depth
    echo 9 >fail_page_alloc/stacktrace-depth
    echo N | tee failslab/ignore-gfp-wait >fail_page_alloc/ignore-gfp-wait
    echo 0 >fail_page_alloc/min-order
    cd /sys/bus/pci/drivers/qprnic
    for ((nth = 1; ; nth++)); do
        [ ! -e $QPRNIC_PCI ] || echo $QPRNIC_PCI >unbind
        echo $nth >/proc/self/fail-nth
        echo $QPRNIC_PCI 2>/dev/null >bind && outcome=survived || outcome=refused
        read -r left </proc/self/fail-nth
        echo 0 >/proc/self/fail-nth
        ((left == 0)) || break
        if [ $outcome = refused ]; then
            [[ $(</proc/interrupts) != *qprnic* && ! -e /sys/class/infiniband/$QPRNIC_DEV ]]
            [[ ! -e /sys/kernel/debug/qprnic/$QPRNIC_PCI && ! -e /sys/class/net/$QPRNIC_NETDEV ]]
        fi
        echo $outcome
    done
"""


@pytest.mark.long
def test_probe_unwinds_from_the_failure_of_each_allocation(lab: Lab) -> None:
    guest, other = lab.guests
    outcomes = guest.output(_FAIL_EACH_ALLOCATION, 800).split()
    # The rings, the NQs and the three IRQs alone take more than this.
    assert outcomes.count("refused") > 30, outcomes
    leftovers.check_unloads_without_a_leak(guest)
    guest.bring_up()
    check_traffic(guest, other)


@pytest.mark.long
@pytest.mark.boots("debug")
def test_a_wildcard_listen_that_one_card_refuses_leaves_none() -> None:
    with Lab(Config(protocol="iwarp", cards=2, kernel="debug")) as lab:
        (guest,) = lab.guests

        def listeners() -> list[tuple[int, int]]:
            shown = (guest.output(["ethtool", "-S", card.netdev]) for card in guest.cards)
            return [tuple(map(int, re.findall(r"cm_listens_\w+: (\d+)", text))) for text in shown]

        lab.fault(guest.cards[1], "fail-command opcode=create-listener count=1")
        assert "rdma_listen" in guest.run("rping -s -a 0.0.0.0").stderr
        assert listeners() == [(1, 1), (0, 0)]
        run_pair(
            guest, "rping -s -C 1 -a 0.0.0.0", guest, f"rping -c -C 1 -a {guest.cards[1].addr}"
        )
        assert listeners() == [(2, 2), (1, 1)]
        leftovers.check_unloads_without_a_leak(guest)
        lab.check()


@pytest.mark.lab(IWARP | {"kernel": "kcsan", "cpus": 4, "emulation": "parallel"})
@pytest.mark.long
def test_kcsan_finds_no_race_among_listeners_and_cqs(lab: Lab) -> None:
    guest, other = lab.guests
    sampler = Dialogue(
        guest,
        f"echo started; while :; do ethtool -S {guest.netdev}; rdma statistic show;"
        f"rdma -dd resource show cq; cat /sys/kernel/debug/qprnic/*/{{listeners,nq_stats}}; "
        "done >/dev/null",
    )
    sampler.expect("started")
    racing = ["churn-listeners 300", *["for _ in {1..10}; do flood-events 50 5; done"] * 2]
    programs = [guest.start(command) for command in [*racing, "check-connections"]]
    with nvme_disk(other, guest) as disk:
        guest.output(f"for _ in 1 2 3 4; do dd if={disk} bs=4k count=2000 iflag=direct & done | wc")
    for program in programs:
        program.wait(600).check()
    assert (
        int(re.search(r"setup_watchpoints: (\d+)", guest.output("cat /sys/kernel/debug/kcsan"))[1])
        > 1000
    )
