# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What a script that runs in every guest can rely on: names, qprnic-barrier and ssh."""

import pytest

from harness.setups import IWARP
from qprnic_lab.lab import Lab
from qprnic_lab.report import LabError

pytestmark = pytest.mark.lab(IWARP)


def test_the_barrier_needs_no_port_and_no_link(lab: Lab) -> None:
    first, second = lab.guests
    with lab.fault(first, "link-down"):
        early = first.start("qprnic-barrier; qprnic-barrier")
        first.wait_until("pgrep socat")
        assert "LISTEN" not in first.output("ss --listening --tcp")
        second.output("qprnic-barrier")
        assert early.running
        second.output("qprnic-barrier")
        early.wait().check()
    first.bring_up()


def test_a_guest_that_has_given_up_is_not_counted(lab: Lab) -> None:
    first, second = lab.guests
    assert first.run("timeout 1 qprnic-barrier").status == 124
    first.wait_until("! pgrep socat")
    assert second.run("timeout 2 qprnic-barrier").status == 124
    second.wait_until("! pgrep socat")


@pytest.mark.parametrize("helper", ["qprnic-barrier", "ssh guest2 true"])
def test_a_helper_that_cannot_reach_the_lab_says_so(lab: Lab, helper: str) -> None:
    hiding = "mount --bind /dev/null /run/qprnic/lab"
    stderr = lab.guests[0].run(["unshare", "--mount", "sh", "-c", f"{hiding}; {helper}"]).stderr
    cause = "cannot reach the lab at /run/qprnic/lab: Connection refused"
    assert stderr == f"{helper.split()[0]}: {cause}\n"


def test_ssh_runs_a_command_as_its_caller_or_as_the_user_that_it_names(lab: Lab) -> None:
    guest, dropping = lab.guests[0], "setpriv --reuid=nobody --regid=nogroup --clear-groups"
    assert guest.output(f"{dropping} ssh guest2 'id -un; pwd'") == "nobody\n/\n"
    result = guest.run("ssh -l carl guest2 true")
    assert (result.status, result.stderr) == (255, "ssh: there is no user carl in /etc/passwd\n")


def test_guests_know_each_other_by_name(lab: Lab) -> None:
    for guest in lab.guests:
        found = guest.output("getent ahostsv4 guest1 guest2 | awk '/STREAM/ { print $1 }'")
        assert found.split() == [each.addr for each in lab.guests]


def test_ssh_carries_input_output_and_status(lab: Lab) -> None:
    remote = "'hostname >&2; echo $QPRNIC_GUEST; wc -c; exit 3'"
    result = lab.guests[0].run(f"seq 200000 | ssh -x -o BatchMode=yes root@guest2 {remote}")
    assert (result.status, result.stdout, result.stderr) == (3, "2\n1288895\n", "guest2\n")


def test_a_command_ends_with_its_ssh(lab: Lab) -> None:
    first, second = lab.guests
    client = first.start(["ssh", "-n", second.addr, "sleep", "601"])
    second.wait_until("pgrep -xf 'sleep 601'")
    client.kill()
    second.wait_until("! pgrep -xf 'sleep 601'")


def test_ssh_to_a_stranger_fails(lab: Lab) -> None:
    result = lab.guests[0].run("ssh guest3 true")
    assert result.status == 255
    assert "guest3" in result.stderr


def test_a_fault_lasts_for_its_block(lab: Lab) -> None:
    first, second = lab.guests
    first.output("ping -c 1 guest2")
    with lab.fault(second, "drop direction=rx") as fault:
        assert first.run("ping -c 1 -W 1 guest2").status == 1
        assert fault.hits >= 1
    assert lab.qprnicctl("fault", "list") == []
    assert fault.hits == fault.seen >= 1
    first.output("ping -c 1 guest2")
    with pytest.raises(LabError, match="explode"), lab.fault(first, "explode"):
        pass
