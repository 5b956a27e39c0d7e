# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A card in the slot does all that a guest's card does, but for paging."""

import re

import pytest

from guest.helpers import leftovers, rdma_core, views
from guest.helpers.cases import CASES, check_cases
from guest.helpers.load import REMOVALS, RESET, returns
from guest.helpers.peers import check_traffic, connected
from guest.helpers.recipes import nvme_disk
from guest.helpers.slot_lab import FOLDER, Qprnicd, SlotLab
from harness.setups import IWARP_SLOT, ROCE, ROCE_SLOT, ROCE_SLOT_DEBUG
from qprnic_lab import Guest, Lab, product
from slot.helpers.loopback import loopback

_KERNELS = [ROCE_SLOT | {"kernel": name} for name in ("lts", "previous", "latest")]
pytestmark = pytest.mark.lab(ROCE_SLOT, ROCE_SLOT_DEBUG)

_ON_ROCE = [program for program in CASES if program not in ("iwarp", "backlog", "paging")]


@pytest.fixture
def slots(lab: Lab) -> SlotLab:
    return SlotLab.of(lab)


@pytest.mark.lab(*_KERNELS, IWARP_SLOT)
def test_rdma_cores_suite_differs_only_in_paging(slots: SlotLab) -> None:
    with loopback(slots.machine):
        found = rdma_core.run_suite(slots.lab, slots.guests[0])
    expected = rdma_core.expected_outcomes(slots.config.protocol)
    print(f"{list(found.values()).count('pass')} of {len(found)} passed")
    assert found.keys() == expected.keys()
    differences = {name: outcome for name, outcome in found.items() if outcome != expected[name]}
    assert all(re.match("skip: .*ODP", outcome) for outcome in differences.values()), differences
    assert all("odp" in name for name in differences), differences
    assert views.snapshots(*slots.guests)[0].hw["rx_write_requests"]
    leftovers.check_nothing_is_left(slots.guests[0])


def check_on_one_card(slots: SlotLab, program: str) -> None:
    # That case calls the peer, which on one machine is a local address of the other card.
    names = [name for name in CASES[program] if name != "a_connect_to_no_listener_is_refused"]
    with loopback(slots.machine):
        check_cases(slots, program, names)


@pytest.mark.lab(ROCE_SLOT)
@pytest.mark.parametrize("program", _ON_ROCE)
def test_cases_on_roce(slots: SlotLab, program: str) -> None:
    check_on_one_card(slots, program)


@pytest.mark.lab(IWARP_SLOT)
@pytest.mark.parametrize("program", ["iwarp", "connections", "transfers", "protection"])
def test_cases_on_iwarp(slots: SlotLab, program: str) -> None:
    check_on_one_card(slots, program)


@pytest.mark.lab(ROCE_SLOT_DEBUG)
@pytest.mark.parametrize("program", ["other-memory", "changes", "udata"])
def test_cases_under_the_checkers(slots: SlotLab, program: str) -> None:
    check_on_one_card(slots, program)


@pytest.mark.lab(*_KERNELS, ROCE_SLOT_DEBUG)
def test_the_counters_of_two_cards_add_up(slots: SlotLab) -> None:
    with connected(*slots.guests) as connection:
        before = views.snapshots(*slots.guests)
        connection.exercise(10, 40_000)
        after = views.snapshots(*slots.guests)
    ours, theirs = (views.moved(old.hw, new.hw) for old, new in zip(before, after, strict=True))
    for sender, receiver in ((ours, theirs), (theirs, ours)):
        assert sender["tx_pkts"] == receiver["rx_pkts"]
        assert sender["tx_bytes"] == receiver["rx_bytes"] > 400_000


def test_a_disk_over_nvme_keeps_its_data(slots: SlotLab) -> None:
    target, host = slots.guests
    with nvme_disk(target, host, "--nr-io-queues 2") as disk:
        host.output(
            f"""set -e; head -c 4M /dev/urandom >/tmp/data
            dd if=/tmp/data of={disk} bs=256k oflag=direct status=none
            dd if={disk} bs=16k count=256 iflag=direct status=none | cmp - /tmp/data"""
        )


def test_a_function_level_reset_brings_the_card_back(slots: SlotLab) -> None:
    guest = slots.guests[0]
    earlier = returns(guest)
    assert guest.output(f"cat /sys/bus/pci/devices/{guest.pci}/reset_method") == "flr\n"
    guest.output(RESET)
    guest.bring_up()
    assert returns(guest) == earlier + 1
    check_traffic(*slots.guests)


@pytest.mark.parametrize("removal", REMOVALS)
def test_the_driver_can_leave_and_return(slots: SlotLab, removal: str) -> None:
    guest = slots.guests[0]
    guest.output("set -e; " + "; ".join(REMOVALS[removal]), 180)
    guest.bring_up()
    check_traffic(*slots.guests)


def nq_interrupts_by_cpu(guest: Guest) -> list[int]:
    rows = guest.output(f"grep 'qprnic-nq.*{guest.pci}' /proc/interrupts").splitlines()
    return [sum(int(row.split()[1 + cpu]) for row in rows) for cpu in (0, 1)]


@pytest.mark.lab(*_KERNELS, ROCE_SLOT_DEBUG)
def test_interrupts_follow_their_affinity_and_leave_a_cpu_that_goes_offline(slots: SlotLab) -> None:
    guest = slots.guests[0]
    irqs = [views.interrupts(guest)[views.nq_irq_name(guest, nq)][0] for nq in (1, 2)]
    files = [f"/proc/irq/{irq}/smp_affinity_list" for irq in irqs]
    for cpu in (0, 1):
        guest.output(f"echo {cpu} | tee {' '.join(files)}")
        before = nq_interrupts_by_cpu(guest)
        guest.output("flood-events 8 4")
        after = nq_interrupts_by_cpu(guest)
        assert after[cpu] > before[cpu]
        assert after[1 - cpu] == before[1 - cpu]
    online = "/sys/devices/system/cpu/cpu1/online"
    guest.output(f"echo 0 >{online} && flood-events 8 4 && echo 1 >{online}")
    assert nq_interrupts_by_cpu(guest)[0] > after[0]
    guest.output(f"echo 0 >{files[0]}; echo 1 >{files[1]}")


def run_on_a_new_card(guest: Guest, settings: str, script: str) -> str:
    """Plugs in one more card for `script`, which gets it in the lab's variables."""
    control = f"{FOLDER}/new"
    adapter = f"slot=on,protocol=roce{settings}"
    daemon = Qprnicd(guest, "new", ["--control", control, "--adapter", adapter])
    daemon.start()
    printed = guest.output(
        f"""set -e; cards=(/sys/bus/pci/devices/7???:*); cd ${{cards[-1]}}
        export QPRNIC_PCI=${{PWD##*/}} QPRNIC_DEV=$(ls infiniband) QPRNIC_NETDEV=$(ls net)
        export QPRNIC_ADDR=10.72.0.1 QPRNIC_CONTROL={control}
        ip address add $QPRNIC_ADDR/24 dev $QPRNIC_NETDEV; ip link set $QPRNIC_NETDEV mtu 9000 up
        until grep -q ACTIVE infiniband/*/ports/1/state; do sleep 0.1; done
        {script}""",
        180,
    )
    assert daemon.end("TERM") == 0
    return printed


def test_a_strict_card_finds_each_mistake(slots: SlotLab) -> None:
    mistakes = ("buffer-changed", "lkey-as-rkey", "rkey-as-lkey", "stale-registration")
    script = f"mistakes {' '.join(mistakes)} >&2; qprnicctl why"
    printed = run_on_a_new_card(slots.guests[0], ",strict=on", script)
    assert [name for name in mistakes if f"{name}:" not in printed] == [], printed


@pytest.mark.lab(ROCE)
def test_one_driver_has_a_card_of_each_kind_and_only_the_guests_has_paging(lab: Lab) -> None:
    guest, case = lab.guests[0], "a_part_of_device_memory_carries_data"
    guest.output(f"mkdir -p {FOLDER} && insmod {product.slot(lab.kernel)}")
    printed = run_on_a_new_card(
        guest,
        "",
        f"""check-other-memory {case}
        for dev in {guest.dev} $QPRNIC_DEV; do
            ibv_devinfo -v -d $dev | grep -cw ODP_SUPPORT || true
        done""",
    )
    guest.output("rmmod qprnic_slot")
    assert printed.splitlines() == [f"ok {case}", "1", "0"]
