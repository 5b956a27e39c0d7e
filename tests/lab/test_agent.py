# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Commands in a live guest. These labs have no card, so they test the lab alone."""

import hashlib
import re
import signal
from pathlib import Path

import pytest

from harness.kernel_warnings import warn_command
from harness.setups import IWARP_DEBUG, ROCE, ROCE_LATEST
from qprnic_lab.lab import Lab
from qprnic_lab.paths import CHECKOUT
from qprnic_lab.vm.channel import CommandTimeoutError

pytestmark = pytest.mark.lab(guests=1, protocol=None)


def test_status_and_both_streams_come_back(lab: Lab) -> None:
    result = lab.guests[0].run("echo out; echo err >&2; exit 7")
    assert (result.status, result.stdout, result.stderr) == (7, "out\n", "err\n")


def test_arguments_arrive_untouched(lab: Lab) -> None:
    assert lab.guests[0].output(["printf", "%s|", "a b", "", "$HOME", "é"]) == "a b||$HOME|é|"


def test_a_missing_program_gives_127(lab: Lab) -> None:
    result = lab.guests[0].run(["no-such-program"])
    assert result.status == 127
    assert "no-such-program" in result.stderr


def test_long_input_and_output_are_whole(lab: Lab) -> None:
    data = b"".join(b"%d\n" % number for number in range(200_000))
    process = lab.guests[0].start("tee /dev/stderr | md5sum", keep_input=True)
    process.write(data)
    process.write(b"")
    result = process.wait()
    assert result.stdout.split()[0] == hashlib.md5(data).hexdigest()
    assert result.stderr.encode() == data


def test_commands_run_at_once(lab: Lab) -> None:
    guest = lab.guests[0]
    guest.output("mkfifo /tmp/meeting")
    reader = guest.start("cat /tmp/meeting")
    guest.output("echo hello >/tmp/meeting")
    assert reader.wait().stdout == "hello\n"


def test_a_background_process_does_not_hold_its_command(lab: Lab) -> None:
    guest = lab.guests[0]
    pid = guest.output("sleep 600 & echo $!").strip()
    assert guest.run(["kill", pid]).status == 0


def test_kill_delivers_the_chosen_signal(lab: Lab) -> None:
    process = lab.guests[0].start(["sleep", "600"])
    process.kill(signal.SIGTERM)
    assert process.wait().status == 128 + signal.SIGTERM


def test_a_timeout_kills_the_whole_command(lab: Lab) -> None:
    guest = lab.guests[0]
    with pytest.raises(CommandTimeoutError, match="still ran after 2 s"):
        guest.run("sleep 601 | sleep 601", timeout=2)
    guest.wait_until("! pgrep -x sleep")


def test_writes_stay_in_the_guest(lab: Lab) -> None:
    guest = lab.guests[0]
    guest.output("touch /etc/from-the-guest")
    assert not Path("/etc/from-the-guest").exists()
    assert guest.run(f"mount -o remount,rw {CHECKOUT}; touch {CHECKOUT}/intruder").status != 0
    assert not (CHECKOUT / "intruder").exists()


@pytest.mark.lab(ROCE, guests=2)
def test_a_cpu_runs_the_code_that_another_has_written(lab: Lab) -> None:
    assert lab.guests[0].output("patch-code 20000", 300) == "0 stale results\n"


def test_a_warning_is_reported_once_whatever_the_console_shows(lab: Lab) -> None:
    guest = lab.guests[0]
    guest.output(f"dmesg -n 1; {warn_command(lab)}; dmesg --clear; dmesg -n 7")
    (problem,) = lab.problems()
    assert "a staged warning" in problem
    assert "a staged warning" not in guest.console.text()
    assert lab.problems() == []


def test_a_process_may_log_what_it_likes(lab: Lab) -> None:
    guest = lab.guests[0]
    guest.output("for text in 'mytest: WARNING: x' '<0>BUG: y'; do echo $text >/dev/kmsg; done")
    assert lab.problems() == []


def test_a_taint_with_no_report_is_a_warning(lab: Lab) -> None:
    assert lab.problems() == []
    lab.guests[0].output("echo 32 >/proc/sys/kernel/tainted")
    (problem,) = lab.problems()
    assert "taint flags show a bad page" in problem


def test_a_burst_of_messages_arrives_whole(lab: Lab) -> None:
    guest = lab.guests[0]
    guest.output('for n in {1..3000}; do echo "<7>burst $n"; done >/dev/kmsg')
    assert re.findall(r"burst (\d+)", guest.new_kernel_log()) == list(map(str, range(1, 3001)))


def test_a_terminal_loses_nothing_at_the_commands_end(lab: Lab) -> None:
    printed = lab.guests[0].start(["seq", "20000"], terminal=True, keep_input=True).wait().stdout
    assert printed.split() == list(map(str, range(1, 20001)))


@pytest.mark.lab(ROCE, ROCE_LATEST, IWARP_DEBUG, guests=2)
def test_each_kernel_gives_the_driver_what_it_needs(lab: Lab) -> None:
    guest = lab.guests[0]
    assert guest.output("uname -r").strip() == lab.kernel.release
    guest.output("modprobe --all ib_uverbs iw_cm rdma_ucm nvme-rdma nvmet-rdma loop brd", 180)
    guest.output("test -c /dev/infiniband/rdma_cm && mountpoint /sys/kernel/debug")
    assert guest.output("ulimit -l") == "unlimited\n"
    assert guest.output("ls /sys/class/net").split() == [guest.netdev, "lo"]


@pytest.mark.lab(IWARP_DEBUG, guests=2)
def test_the_debug_kernel_has_its_checkers_on(lab: Lab) -> None:
    guest = lab.guests[0]
    guest.output("cd /sys/kernel/debug && ls -d kunit failslab dma-api && cat kmemleak")
    guest.output("grep -E 'debug_locks: +1' /proc/lockdep_stats")
    guest.output("grep -q -w kasan_report /proc/kallsyms")
    assert guest.output("cat /sys/kernel/debug/dma-api/disabled") == "N\n"
