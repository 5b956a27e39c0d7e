# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Labs whose nodes are network namespaces, in a guest that has no card."""

import re
import shlex

import pytest

from guest.helpers.recipes import RECIPES
from harness.kernel_warnings import BACKTRACE
from harness.launcher import action_step
from harness.model.waiting import wait_for
from harness.plugging import MACHINE, SECONDS, leaving_nothing, plug, unplug
from qprnic_lab.paths import CHECKOUT

pytestmark = [pytest.mark.long, pytest.mark.lab(**MACHINE)]

_RUN = "qprnic-lab run --native --guests 2"
# A sweep counts only the time in which its nodes get a CPU, so a busy host stretches it.
_SWEEP_SECONDS = 4 * SECONDS
_WITH_THE_HELPERS = """
    set -e
    test $(hostname) = guest$QPRNIC_GUEST
    test $QPRNIC_ADDR = 10.71.0.$QPRNIC_GUEST
    test "$(ibv_devices | awk 'NR > 2 { print $1 }' | sort | xargs)" = \
        "$(printf '%s\\n' $QPRNIC_DEV $QPRNIC_IWARP_DEV | sort | xargs)"
    test "$(ls /sys/class/net | xargs)" = "$QPRNIC_NETDEV $QPRNIC_IWARP_NETDEV lo"
    test $(ls /sys/class/infiniband | wc -l) = 2
    test -d /sys/class/infiniband/$QPRNIC_DEV/device/net/$QPRNIC_NETDEV
    echo $QPRNIC_GUEST | tee /tmp/mine /dev/shm/mine >$PWD/shared$QPRNIC_GUEST
    qprnic-barrier
    test $(cat /tmp/mine /dev/shm/mine | uniq) = $QPRNIC_GUEST
    test $(ssh guest2 cat /tmp/mine) = 2
    ping -c 1 guest1 >/dev/null
    ping -c 1 $QPRNIC_PEER6 >/dev/null
    qprnicctl link show guest2 | grep -q 5gbit
    qprnic-pair ibv_rc_pingpong --ib-dev $QPRNIC_DEV --gid-idx 1 --iters 10 --chk | grep 'iters in'
    test $(cat /sys/class/infiniband/$QPRNIC_DEV/ports/1/hw_counters/rx_pkts) -ge 10
    # Each node listens on every address, with one port.
    rping -s -C 3 -V &
    until test $(rdma resource show cm_id state LISTEN | grep -c rping) -ge 2; do kill -0 $!; done
    qprnic-barrier
    rping -c -a $QPRNIC_IWARP_PEER -C 3 -Vv | grep -c 'ping data'
    wait $!
    grep -qx 'Icmp6OutRouterSolicits\\s*0' /proc/net/snmp6
    sleep 1000 >/dev/null 2>&1 &
"""
_PLUGINS_TESTS = """
import pytest

pytestmark = pytest.mark.lab(native=True)

def test_the_card_counts_and_comes_back(lab):
    server, client = lab.guests
    with lab.fault(client, "fatal"):
        pass
    client.wait_until("qprnicctl list | grep guest2 | grep -q running")
    client.wait_until("ibv_devinfo | grep -q PORT_ACTIVE")
    before = client.counters()
    with lab.fault(client, "drop count=1 direction=tx opcode=write") as fault:
        serving = server.start("qprnic-pair ib_write_bw -F --iters 20 --size 64")
        client.output("qprnic-pair ib_write_bw -F --iters 20 --size 64", 120)
        serving.wait().check()
    assert fault.hits == 1 and (client.counters() - before)["tx_write_requests"] >= 20

def test_a_warning(lab):
    lab.guests[1].output(%r)
"""


@pytest.fixture
def machine(lab):
    """Each test must leave it as it was."""
    with leaving_nothing(lab.guests[0]):
        yield lab.guests[0]


def verdict(done):
    return done.stderr.splitlines()[-1].removeprefix("qprnic-lab: ")


def test_nodes_have_the_variables_and_helpers_of_guests(machine):
    options = "--protocol both --link guest2:rate=5gbit"
    machine.output("mkdir /tmp/work")
    command = f"cd /tmp/work; {_RUN} {options} -- bash -xc {shlex.quote(_WITH_THE_HELPERS)}"
    done = machine.run(command, SECONDS).check()
    assert verdict(done) == "passed"
    assert done.stdout.count("10 iters in") == done.stdout.split("\n").count("3") == 2
    assert machine.output("cat /tmp/work/shared*; rm -r /tmp/work; ! pidof sleep") == "1\n2\n"


def test_a_lab_that_is_up_gives_verdicts_beside_a_plugged_card(machine):
    (card,) = plug(machine)
    machine.output("qprnic-lab up --native --name n --guests 2 --user nobody", SECONDS)
    too_deep = "id -un; ibv_rc_pingpong --rx-depth 100000000"
    done = machine.run(f"qprnic-lab run --in n --guest 2 -- sh -c '{too_deep}'", SECONDS)
    assert (done.status, done.stdout) == (1, "nobody\n"), done
    refusals = re.findall(r"a node \(ibv_rc_pingpong, pid \d+\): .* failed", done.stderr)
    assert len(refusals) == 1, done.stderr
    assert verdict(done) == "FAILED: the command exited with status 1 in guest 2"

    machine.output("qprnic-lab run --in n --guest 1 -- sh -c 'rping -s >/dev/null 2>&1 &'", SECONDS)
    machine.wait_until("rdma resource show cm_id state LISTEN | grep -q rping")
    done = machine.run("qprnic-lab run --in n --guest 1 --timeout 1 -- sleep 1000", SECONDS)
    assert done.status == 124 and "no-connection" in done.stderr, done.stderr

    machine.output("kill -KILL $(pgrep --newest --exact qprnicd)")
    done = machine.run("qprnic-lab down n", SECONDS)
    assert (done.status, verdict(done)) == (125, "FAILED: qprnicd was killed by signal 9")
    assert machine.output("ls /sys/class/infiniband") == f"{card['device']}\n"
    assert machine.output("cat /sys/module/qprnic/parameters/explain") == "N\n"
    unplug(machine)


def test_a_killed_lab_leaves_nothing_behind_in_exclusive_mode(machine):
    before = machine.output("cut -d' ' -f1 /proc/modules").split()
    machine.output("modprobe ib_core netns_mode=0")
    loaded = machine.output("cut -d' ' -f1 /proc/modules").split()
    script = "ls /sys/class/infiniband/*/ports; echo ready; sleep 1000"
    running = machine.start(f"exec {_RUN} -- sh -c '{script}'")
    wait_for(lambda: running.stdout.count("ready") == 2 or not running.running, "it", SECONDS)
    assert running.running, running.stderr
    running.kill()
    assert sorted(running.wait().stdout.split()) == ["1", "1", "ready", "ready"]
    machine.wait_until("! test -e /run/qprnic-lab && ! pgrep -f 'import tid[y]'", SECONDS)
    machine.output(["rmmod", *(name for name in loaded if name not in before)])


@pytest.mark.timeout(_SWEEP_SECONDS + SECONDS)
def test_a_sweep_in_nodes_outlasts_a_failed_card_and_finds_a_crash_and_a_hang(machine):
    faults = (
        "fatal opcode=create-qp",
        "fail-command opcode=create-mr",
        "fail-wr opcode=send status=retry-exc-err",
    )
    cases = [f"--case=guest2 {fault} nth=1" for fault in faults]
    options = ["--native", "--guests", "2", "--patience", "2", *cases]
    command = ["qprnic-lab", "sweep", *options, "--", RECIPES / "ucmatose.sh"]
    done = machine.run(command, _SWEEP_SECONDS)
    assert verdict(done) == "FAILED: 3 cases: 1 passed, 2 failed in 2 ways", done
    assert done.stdout.startswith("crash: ucmatose got SIGSEGV")
    assert "#0 ibv_dereg_mr " in done.stdout
    assert "\nhang: ucmatose waits for ever" in done.stdout


def test_the_github_action_runs_its_commands_in_nodes(machine):
    variables = f"GITHUB_ACTION_PATH={CHECKOUT} OPTIONS='--native --guests 2' ACTION=run"
    variables += " RUNNER_TEMP=/var/tmp GITHUB_JOB=test GITHUB_OUTPUT=/dev/null"
    commands = "COMMANDS='ping -c 1 $QPRNIC_PEER >/dev/null; echo in $PWD; exit $QPRNIC_GUEST'"
    script = shlex.quote(action_step("Run in the lab"))
    done = machine.run(f"cd /var/tmp; {variables} {commands} bash -ec {script}", SECONDS)
    assert done.status in (1, 2) and done.stdout.count("in /var/tmp\n") == 2, done
    page = machine.output("cat /var/tmp/qprnic-report-test-*/report.html; rm -r /var/tmp/qprnic-r*")
    assert "<h1>FAILED: the command exited" in page and "Rates and queues" in page


def test_the_plugin_runs_tests_in_nodes_and_fails_one_for_the_kernels_warning(machine):
    done = machine.run(
        f"""
        mkdir /tmp/project && cd /tmp/project
        echo {shlex.quote(_PLUGINS_TESTS % BACKTRACE)} >test_it.py
        export PYTHONPATH=$(dirname $(which qprnic-lab)) PYTEST_DISABLE_PLUGIN_AUTOLOAD=1
        python3 -Bm pytest -p qprnic_lab.pytest_plugin -rA
        rm -r /tmp/project
        """,
        SECONDS,
    )
    assert "Call Trace:" in machine.new_kernel_log()
    assert "PASSED test_it.py::test_the_card_counts_and_comes_back" in done.stdout, done.stdout
    assert "FAILED test_it.py::test_a_warning" in done.stdout
    assert len(re.findall("^the .*kernel.* logged a warning", done.stdout, re.MULTILINE)) == 1
