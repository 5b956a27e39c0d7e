# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""qprnicd as the card of the machine that it runs on."""

import json
import re
from collections.abc import Iterator

import pytest

from guest.helpers import leftovers
from guest.helpers.consumers import wait_in
from guest.helpers.load import returns
from guest.helpers.peers import Dialogue, check_traffic, connected
from guest.helpers.slot_lab import CONTROL, FOLDER, Qprnicd, SlotLab
from guest.helpers.slot_outages import SHARED_OUTAGES
from harness import kernel_warnings
from harness.setups import IWARP_SLOT, ROCE_SLOT
from qprnic_lab import Guest, Lab
from qprnic_lab.paths import CHECKOUT

pytestmark = pytest.mark.lab(ROCE_SLOT)

_PF_MEMALLOC_NOIO = 0x80000
_SECONDS = 300

# A driver that points the first card at a page which it has not mapped.
_STRAY_DRIVER = f"""
#include <linux/module.h>
#include <linux/pci.h>
#include "{CHECKOUT}/include/qprnic_hw.h"
#include "{CHECKOUT}/include/qprnic_slot_io.h"

static int __init stray_init(void)
{{
	struct pci_dev *pdev = pci_get_domain_bus_and_slot(0x7000, 0, 0);
	struct qprnic_slot_io *io = dev_get_platdata(&pdev->dev);

	io->write(io, 0, QPRNIC_REG_CONTROL, 0);
	io->write(io, 0, QPRNIC_REG_DRIVER_VERSION, QPRNIC_INTERFACE_VERSION);
	io->write(io, 0, QPRNIC_REG_CMD_RING_LO, 0x2000);
	io->write(io, 0, QPRNIC_REG_CONTROL, QPRNIC_CONTROL_ENABLE);
	pci_dev_put(pdev);
	return 0;
}}
module_init(stray_init);

MODULE_DESCRIPTION("Gives a slot card a page that is not mapped");
MODULE_LICENSE("GPL");
"""
# A guest's driver, which prints the sender of each frame that its card receives.
_GUESTS_DRIVER = f"""
import sys, time
sys.path[:0] = ["{CHECKOUT}/tests", "{CHECKOUT}/tools"]
from harness.model.driver import Driver
from harness.model.ethernet import Ethernet
driver = Driver("{FOLDER}/guest", "10.72.9.9")
driver.start()
ethernet = Ethernet(driver, depth=16)
print("started", flush=True)
while True:
    for frame in ethernet.poll():
        print(frame[6:12].hex(":"), flush=True)
    time.sleep(0.1)
"""


@pytest.fixture
def slots(lab: Lab) -> SlotLab:
    return SlotLab.of(lab)


def as_user(number: int) -> str:
    return f"setpriv --reuid={number} --regid={number} --clear-groups"


def status_of_threads(slots: SlotLab, *names: str) -> list[dict[str, str]]:
    text = slots.machine.output(f"cat /proc/{slots.qprnicd.pid}/task/*/status")
    threads = [dict(re.findall(r"(\w+):\s*(.*)", each)) for each in text.split("Name:")[1:]]
    return [{name: thread[name] for name in names} for thread in threads]


@pytest.mark.lab(ROCE_SLOT, IWARP_SLOT)
def test_slot_cards_carry_traffic_and_have_no_paging(slots: SlotLab) -> None:
    check_traffic(*slots.guests)
    rows = slots.qprnicctl("list")
    assert [(row["pci"], row["state"]) for row in rows] == [
        (guest.pci, "running") for guest in slots.guests
    ]
    assert all(slots.qprnicctl("stats", guest.adapter)[0]["rx_opcodes"] for guest in slots.guests)
    assert "ODP_SUPPORT" not in slots.machine.output("ibv_devinfo -v")
    leftovers.check_nothing_is_left(*slots.guests)


@pytest.mark.lab(IWARP_SLOT)
def test_iwarp_goes_over_tcp_on_a_link_with_a_delay(slots: SlotLab) -> None:
    with slots.link(slots.guests[0], "delay=1ms"), connected(*slots.guests) as connection:
        connection.exercise(10, 40_000)
        sockets = slots.machine.output(f"nsenter -t {slots.qprnicd.pid} -n ss -Ht state connected")
        assert sockets.count("ESTAB") == 2


def test_qprnicd_keeps_no_privilege_and_waits_for_no_io(slots: SlotLab) -> None:
    machine, process = slots.machine, f"/proc/{slots.qprnicd.pid}"
    wanted = dict.fromkeys(("CapEff", "CapPrm", "CapInh", "CapBnd", "CapAmb"), "0" * 16)
    wanted |= {"NoNewPrivs": "1", "Seccomp": "2"}
    assert status_of_threads(slots, *wanted) == [wanted] * 2
    assert int(machine.output(f"cat {process}/stat").split()[8]) & _PF_MEMALLOC_NOIO
    assert machine.output(f"cat {process}/oom_score_adj") == "-1000\n"
    # The kernel does not lock its own pages, a device's, or those that it may simply drop.
    flags = machine.output(f"grep VmFlags {process}/smaps").splitlines()
    assert [line for line in flags if not {"lo", "pf", "de", "dp"} & set(line.split())] == []


def test_only_root_can_use_the_control_socket_or_have_a_slot_card(slots: SlotLab) -> None:
    for command, cause in (
        ("qprnicctl list", "Permission denied"),
        ("qprnicd --adapter slot=on", "only root can have a slot card"),
    ):
        assert cause in slots.machine.run(f"{as_user(1000)} {command}").stderr
    assert slots.machine.output(f"stat --format='%U %a' {CONTROL}") == "root 700\n"


def test_a_name_that_is_kept_is_refused_and_no_other_card_stays(slots: SlotLab) -> None:
    adapters = "--adapter slot=keep,name=spare --adapter slot=keep,name=guest1"
    done = slots.machine.run(f"qprnicd {adapters}")
    assert (done.status, done.stdout) == (1, "")
    assert "another qprnicd has a card of that name" in done.stderr
    assert cards_of(slots.machine) == [guest.pci for guest in slots.guests]


def cards_of(machine: Guest) -> list[str]:
    return machine.output("cd /sys/bus/pci/devices; echo 7???:*").split()


def settings_of(slots: SlotLab) -> list[object]:
    links = json.loads(slots.machine.output("ip -json -4 address show"))
    return [[link[key] for key in ("ifindex", "ifname", "mtu", "addr_info")] for link in links]


@pytest.mark.parametrize("outage", ["kill", "stop"])
def test_a_card_that_was_cut_off_returns_with_its_settings(slots: SlotLab, outage: str) -> None:
    before, macs = settings_of(slots), [row["mac"] for row in slots.qprnicctl("list")]
    with connected(*slots.guests) as connection:
        connection.flood()
        with SHARED_OUTAGES[outage](slots):
            connection.client.expect("done")
    assert settings_of(slots) == before
    assert [row["mac"] for row in slots.qprnicctl("list")] == macs
    check_traffic(*slots.guests)
    assert "not mapped" not in slots.qprnicd.log()


def test_a_refused_access_is_the_memory_fault_of_its_card_alone(lab: Lab, slots: SlotLab) -> None:
    victim, other = slots.guests
    earlier = [returns(victim), returns(other)]
    victim.output(["insmod", kernel_warnings.build_module(lab, "stray", _STRAY_DRIVER)])
    wait_in(victim, lambda: returns(victim) > earlier[0], "the card's return")
    assert returns(other) == earlier[1]
    assert "it cannot reach system memory" in victim.console.text()
    assert "is not mapped for its DMA" in victim.output(["qprnicctl", "why", victim.adapter])
    check_traffic(victim, other)


# Of the card's objects, less the one of each kind with which the program starts.
_SHARES = {
    "ctx": 2048 - 1,
    "pd": 32768 - 1,
    "srq": 8192,
    "cq": 32768 - 1,
    "qp": 32767,
    "mw": 131072,
    "dm": 16,
    "group": 512,
}


@pytest.mark.parametrize("kind", _SHARES)
def test_a_user_who_makes_objects_without_end_harms_no_other(slots: SlotLab, kind: str) -> None:
    guest, other = slots.guests
    guest.output("sysctl -q vm.max_map_count=1000000; chmod a+rw /dev/infiniband/*")
    with connected(guest, other) as bystander:
        hog = Dialogue(guest, f"ulimit -n 20000 -l unlimited; {as_user(1000)} exhaust {kind} hold")
        assert int(hog.expect("", _SECONDS)) == _SHARES[kind]
        bystander.exercise(10, 40_000)
        check_traffic(guest, other)
        guest.output(f"{as_user(1001)} exhaust {kind} 8")
        hog.process.write(b"")
        hog.process.wait(_SECONDS).check()
    guest.output(f"{as_user(1000)} exhaust {kind} 8")
    leftovers.check_nothing_is_left(guest)


@pytest.fixture
def mixed(slots: SlotLab) -> Iterator[Qprnicd]:
    """Another qprnicd. Its end must be clean, and take its card and its sockets with it."""
    card = "slot=on,strict=on,mac=02:00:00:00:00:01"
    options = ["--control mixed", f"--adapter {card}", "--adapter socket=guest", "--tap uplink"]
    before = cards_of(slots.machine)
    qprnicd = Qprnicd(slots.machine, "mixed", options)
    qprnicd.start()
    yield qprnicd
    assert (qprnicd.end("TERM"), qprnicd.log()) == (0, "")
    assert cards_of(slots.machine) == before
    assert slots.machine.output(f"find {FOLDER} -type s") == f"{CONTROL}\n"


def test_a_slot_card_a_guests_card_and_a_tap_share_a_switch(slots: SlotLab, mixed: Qprnicd) -> None:
    machine = slots.machine
    guests_driver = Dialogue(machine, ["python3", "-c", _GUESTS_DRIVER])
    guests_driver.expect("started", _SECONDS)
    machine.output(f"""
        set -e
        ip netns add far
        ip link set uplink netns far
        ip -netns far -batch - <<<$'link set uplink up\\n address add 10.72.9.2/24 dev uplink'
        cd {FOLDER}; mkdir service; ln -s ../mixed service/control; cd service
        QPRNICD_ADDRESSES=10.72.9.1 {CHECKOUT}/packaging/slot-up
        ping -c 1 -w 60 10.72.9.2
    """)
    wait_in(machine, lambda: "02:00:00:00:00:01" in guests_driver.process.stdout, "an ARP request")


def test_the_services_script_finds_a_free_subnet_once(slots: SlotLab, mixed: Qprnicd) -> None:
    script = f"cd $(mktemp -d); ln -s {FOLDER}/mixed control; {CHECKOUT}/packaging/slot-up"
    slots.machine.output("ip route add 10.72.0.0/23 dev lo; ip route add 10.72.2.7 dev lo")
    assert slots.machine.output(script).endswith(" has the address 10.72.3.1/24\n")
    assert slots.machine.output(script) == ""


def test_qprnicd_sleeps_while_no_driver_asks_for_anything(slots: SlotLab) -> None:
    def sleeps_on() -> bool:
        before = status_of_threads(slots, "State", "voluntary_ctxt_switches")
        slots.machine.output("sleep 1")
        after = status_of_threads(slots, "State", "voluntary_ctxt_switches")
        return before == after and all("sleeping" in thread["State"] for thread in after)

    with SHARED_OUTAGES["rmmod"](slots):
        wait_in(slots.machine, sleeps_on, "a second in which qprnicd does not wake")
    check_traffic(*slots.guests)
