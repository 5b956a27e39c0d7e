# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""qprnic-lab plug and unplug, in a guest that has no card."""

import json
import shlex

import pytest

from harness.plugging import KERNELS, MACHINE, SECONDS, leaving_nothing, plug, rping, unplug

pytestmark = [pytest.mark.long, pytest.mark.lab(**MACHINE)]

_AS_A_USER = "setpriv --reuid=1000 --regid=1000 --clear-groups"
_CARDS = "ip -brief address show up; ls /sys/class/infiniband"
_PYTHON = "python3 -X pycache_prefix=$QPRNIC_PARTS/bytecode"
# In one process, since an emulated Python takes longer to start than a round does.
_ROUNDS = """
import sys
from qprnic_lab import cli
for number in range(int(sys.argv[1])):
    assert cli.main(["plug", "--protocol", ("roce", "iwarp")[number % 2]]) == 0
    assert cli.main(["unplug"]) == 0
"""


@pytest.fixture
def machine(lab):
    """Each test must leave it as it was."""
    with leaving_nothing(lab.guests[0]):
        yield lab.guests[0]


def failure_of(machine, command):
    done = machine.run(command, SECONDS)
    assert done.status == 125, done
    return done.stderr.splitlines()[-1].removeprefix("qprnic-lab: FAILED: ")


def ports(machine, command):
    return next(iter(json.loads(machine.output(f"qprnicctl --json {command}")).values()))


def test_the_machines_programs_use_the_cards_which_outlast_their_daemon(machine):
    machine.output("ip route add blackhole 10.72.0.128/25")
    roce, iwarp = plug(machine, "--protocol both --link 'rate=1gbit delay=1ms' --link delay=2ms")
    assert (roce["address"], iwarp["address"]) == ("10.72.1.1/24", "10.72.1.2/24")
    listed = machine.output(f"{_AS_A_USER} env -i ibv_devices")
    assert roce["device"] in listed and iwarp["device"] in listed
    machine.output(rping("10.72.1.1", _AS_A_USER, _AS_A_USER))
    machine.output(f"""
        set -e
        rdma statistic show link {roce["device"]}/1 | grep -E ' rx_read_requests 3 '
        ethtool -S {roce["netdev"]} | grep -q eth_rx_errors
        ls /sys/kernel/debug/qprnic/{roce["pci"]}/opcode_stats
        grep -qx 1 /proc/sys/net/ipv4/conf/{iwarp["netdev"]}/arp_ignore
        grep -q '"name": "{iwarp["device"]}"' /run/cdi/qprnic.json
    """)
    refused = machine.run(f"{_AS_A_USER} /usr/local/bin/qprnicctl list")
    assert refused.status == 1 and "only root" in refused.stderr
    assert "plugged in already" in failure_of(machine, "qprnic-lab plug")

    links, cards = ports(machine, "link show"), machine.output(_CARDS)
    assert [(link["rate"], link["delay"]) for link in links] == [("1gbit", "2ms")] * 2
    gone = f"! test -e /sys/class/infiniband/{roce['device']}"
    for harm, cure in (("KILL", ""), ("STOP", "CONT")):
        daemon = machine.output("pidof qprnicd").strip()
        machine.output(f"kill -{harm} {daemon}")
        if cure:
            machine.wait_until(gone)
            machine.output(f"kill -{cure} {daemon}")
        machine.wait_until("test $(qprnicctl list | grep -c running) = 2")
        machine.wait_until("test $(rdma link | grep -c ACTIVE) = 2")
        machine.wait_until(f"rdma resource show qp link {roce['device']}/1 | grep -q GSI")
        assert (ports(machine, "link show"), machine.output(_CARDS)) == (links, cards)
    machine.output(rping("10.72.1.1"))

    # A program that has the card open does not hold it.
    holder = machine.start("rping -s -a 10.72.1.1")
    machine.wait_until("rdma resource show cm_id state LISTEN | grep -q rping")
    unplug(machine)
    holder.kill()
    holder.wait()
    machine.output("qprnic-lab unplug; ip route del blackhole 10.72.0.128/25", SECONDS)


def test_unplug_cleans_up_after_a_daemon_that_was_killed_with_its_keeper(machine):
    plug(machine)
    machine.output("kill -KILL -- -$(ps --no-headers -o pgid:1 -p $(pidof qprnicd))")
    (card,) = plug(machine, "--address 192.168.7.9")
    assert card["address"] == "192.168.7.9/24"
    machine.output("kill -KILL -- -$(ps --no-headers -o pgid:1 -p $(pidof qprnicd))")
    unplug(machine)


def test_a_plug_that_fails_half_way_undoes_itself(machine):
    assert "rate" in failure_of(machine, "qprnic-lab plug --link rate=fast")


def test_unplug_cleans_up_after_a_plug_that_was_killed_half_way(machine):
    killing = "until test -d /sys/module/qprnic_slot; do sleep 0.05; done; kill -KILL $!"
    machine.output(f"qprnic-lab plug & {killing}; wait", SECONDS)
    machine.wait_until("! pidof insmod")
    unplug(machine)


def test_the_doctor_finds_a_guest_fit_although_it_could_build_nothing(machine):
    assert "ok   lockdown" in machine.output("qprnic-lab doctor --native", SECONDS)


def test_only_root_may_plug(machine):
    # The checkout may be in a home that is closed to other users.
    reader = f"{_AS_A_USER} --inh-caps=+dac_read_search --ambient-caps=+dac_read_search"
    assert "needs root; run it with sudo" in failure_of(machine, f"{reader} qprnic-lab plug")


@pytest.mark.timeout(1800)
@pytest.mark.lab(kernel=KERNELS)
def test_a_hundred_rounds_leave_nothing_behind(machine):
    def rounds(count):
        tools = "PYTHONPATH=$(dirname $(which qprnic-lab))"
        printed = machine.output(f"{tools} {_PYTHON} -Bc {shlex.quote(_ROUNDS)} {count}", 1700)
        assert printed.count(" 10.72.0.1/24 ") == count

    # The kernel's own modules take longest to load, and so only the first rounds load them.
    rounds(2)
    before = machine.output("cut -d' ' -f1 /proc/modules").split()
    machine.output("modprobe --all ib_uverbs iw_cm rdma_ucm tun")
    rounds(98)
    loaded = machine.output("cut -d' ' -f1 /proc/modules").split()
    machine.output(["rmmod", *(name for name in loaded if name not in before)])
