# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A lab that stays up, with every option that adds to its guests, used as from the host."""

import os
import signal
import socket
import subprocess
import time
from pathlib import Path

import pytest

from harness.kernel_warnings import BACKTRACE
from harness.launcher import LAUNCHER, SECONDS, as_on_the_host, verdict
from harness.model.waiting import wait_for
from qprnic_lab.remote import address

pytestmark = pytest.mark.boots

NAME = f"test-{os.getpid()}"


def lab(*arguments, typed="", cwd=None):
    return subprocess.run(
        [LAUNCHER, *map(str, arguments)],
        env=as_on_the_host() | {"FROM_HOST": "a b"},
        input=typed,
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=SECONDS,
        check=False,
    )


def output(script, *options):
    done = lab("run", "--in", NAME, *options, "--", "bash", "-ec", script)
    assert (done.returncode, verdict(done)) == (0, "passed"), done.stderr
    return done.stdout


def emulators():
    return subprocess.run(
        ["pgrep", "-f", "^qemu.* up_test"], capture_output=True, check=False
    ).stdout


@pytest.fixture(scope="module")
def share(tmp_path_factory):
    return tmp_path_factory.mktemp("share")


@pytest.fixture(scope="module")
def port(share):
    """On the host, of the lab that is up."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        free = probe.getsockname()[1]
    (share / "image").write_bytes(b"an image".ljust(4096, b"\0"))
    done = lab(
        *("up", "--name", NAME, "--guests", 2, "--cpus", 1, "--cards", 2, "--share", share),
        *("--disk", "16M", "--disk", share / "image", "--env", "FROM_HOST", "--env", "TWO=x=y"),
        *("--forward", f"{free}:guest2:8000", "--append", "up_test=1", "--cpu-model", "max"),
    )
    assert done.returncode == 0, done.stderr
    assert f"{NAME} is up for 8.0 h" in verdict(done)
    yield free
    done = lab("down", NAME)
    assert (done.returncode, done.stderr, emulators()) == (0, "", b"")
    assert NAME not in lab("list").stdout


def test_guests_keep_their_state_between_commands(port):
    assert output("echo $QPRNIC_GUEST >/tmp/kept") == ""
    assert output("cat /tmp/kept", "--guest", 2) == "2\n"
    done = lab("shell", "--in", NAME, "--guest", 2, typed="cat /tmp/kept; exit 4\n")
    assert (done.returncode, done.stdout) == (4, "2\n"), done.stderr


def test_a_command_starts_in_the_callers_folder_if_that_is_shared(port, share):
    for folder, expected in ((share, share), (share.parent, "/root")):
        assert lab("run", "--in", NAME, "--guest", 1, "pwd", cwd=folder).stdout == f"{expected}\n"


def test_variables_come_from_up_and_from_run(port):
    echo = 'echo "$FROM_HOST|$TWO|$THREE"'
    assert output(echo, "--guest", 1, "--env", "THREE=3") == "a b|x=y|3\n"
    assert output(echo, "--guest", 1) == "a b|x=y|\n"


def test_each_card_has_its_own_subnet_and_carries_data(port):
    reads = "cat /sys/class/infiniband/$QPRNIC_CARD{}_DEV/ports/1/hw_counters/rx_read_requests"
    printed = output(f"""
        if [ $QPRNIC_GUEST = 1 ]; then rping -s -V -C 3 -a $QPRNIC_CARD2_ADDR & fi
        until ssh -n guest1 rdma resource show cm_id | grep -q LISTEN; do sleep 0.1; done
        qprnic-barrier
        [ $QPRNIC_GUEST = 2 ] || {{ wait $!; exit; }}
        rping -c -V -C 3 -a $QPRNIC_CARD2_PEER
        echo $QPRNIC_CARD2_ADDR $QPRNIC_CARD2_ADAPTER $({reads.format(1)}) $({reads.format(2)})
    """)
    assert printed == "10.71.1.2 guest2-card2 0 3\n"


def test_each_guest_has_its_own_disks_and_the_image_stays(port, share):
    printed = output("""
        echo $QPRNIC_GUEST | dd of=/dev/vdb conv=fsync status=none; qprnic-barrier
        text=$(dd if=/dev/vdb iflag=direct status=none | tr -d '\\0')
        echo $(blockdev --getsize64 /dev/vda) $text
    """)
    assert sorted(printed.splitlines()) == ["16777216 1 image", "16777216 2 image"]
    assert (share / "image").read_bytes().startswith(b"an image")


def test_the_kernels_command_line_and_the_cpu_are_as_asked(port):
    assert output("grep -qw avx2 /proc/cpuinfo; cat /proc/cmdline", "--guest", 1).endswith(
        " up_test=1\n"
    )


@pytest.mark.parametrize("bound", ["0.0.0.0", "10.71.0.2"])
def test_a_guests_port_is_on_the_hosts_loopback(port, bound):
    output(
        f"socat TCP-LISTEN:8000,reuseaddr,bind={bound} EXEC:rev >/dev/null 2>&1 &"
        "until ss -ltn | grep -q :8000; do sleep 0.1; done",
        *("--guest", 2),
    )
    with socket.create_connection(("127.0.0.1", port), timeout=60) as client:
        client.sendall(b"hello\n")
        client.shutdown(socket.SHUT_WR)
        assert client.makefile().read() == "olleh\n"


def test_a_slow_client_of_a_guests_port_gets_the_whole_answer(port):
    size = 24 << 20
    output(
        f"socat -U TCP-LISTEN:8000,reuseaddr 'EXEC:head -c {size} /dev/zero' >/dev/null 2>&1 &"
        "until ss -ltn | grep -q :8000; do sleep 0.1; done",
        *("--guest", 2),
    )
    with socket.create_connection(("127.0.0.1", port), timeout=60) as client:
        client.shutdown(socket.SHUT_WR)
        time.sleep(4)
        assert len(client.makefile("rb").read()) == size


def test_a_core_dump_is_kept_with_the_logs(port):
    done = lab("run", "--in", NAME, "--guest", 2, "--", "sh", "-c", "kill -SEGV $$")
    assert done.returncode == 128 + signal.SIGSEGV
    dump = Path(done.stderr.split("dumped core: ")[1].splitlines()[0])
    assert dump.name.startswith("guest2-sh-")
    assert dump.read_bytes().startswith(b"\x7fELF")


def test_a_warning_fails_one_command_and_a_timeout_ends_it(port):
    done = lab("run", "--in", NAME, "--guest", 1, "--", "sh", "-c", BACKTRACE)
    assert (done.returncode, verdict(done)) == (
        125,
        "FAILED: the kernel of guest 1 logged a warning",
    )
    assert lab("run", "--in", NAME, "--timeout", 0.5, "--", "sleep", "602").returncode == 124
    assert output("! pgrep -xf 'sleep 602'") == ""


@pytest.mark.parametrize("through", ["", "ssh -n guest2"], ids=["directly", "through-ssh"])
def test_a_slow_reader_slows_only_its_own_command_and_loses_nothing(port, through):
    size = 24 << 20
    script = f"rm -f /tmp/ended; {through} head -c {size} /dev/zero; touch /tmp/ended"
    command = [LAUNCHER, "run", "--in", NAME, "--guest", "1", "--", "sh", "-ec", script]
    with subprocess.Popen(command, env=as_on_the_host(), stdout=subprocess.PIPE) as slow:
        assert slow.stdout.read(1) == b"\0"
        # By the end of as much output from another command, nothing has let the first one on.
        other = output(f"{through} head -c {size} /dev/zero; test ! -e /tmp/ended", "--guest", 1)
        assert len(other) == size
        assert len(slow.stdout.read()) == size - 1
    assert slow.returncode == 0


def test_input_waits_for_a_command_that_does_not_read_it(port):
    script = "head -c 8M /dev/zero | { ssh guest2 'sleep 1; head -c 1 >/dev/null'; wc -c; }"
    assert int(output(script, "--guest", 1)) > 4 << 20


def test_mistakes_are_named(port):
    for arguments, message in {
        ("up", "--name", NAME.upper()): "is up already",
        ("up", "--name", "a/b"): "a lab's name has",
        ("down", "absent"): "no lab named absent is up; these are: ",
        ("run", "--in", NAME, "--guest", 3, "true"): "there is no guest 3; this lab has 2",
        ("up", "--name", f"{NAME}b", "--forward", port): "Address already in use",
    }.items():
        done = lab(*arguments)
        assert (done.returncode, message in verdict(done)) == (125, True), done.stderr
    (row,) = (line.split() for line in lab("list").stdout.splitlines() if NAME in line)
    assert row[:3] == [NAME, "2", "roce"]


@pytest.mark.long
@pytest.mark.parametrize("end", ["killed", "timeout"])
def test_a_lab_leaves_nothing_behind(end):
    name = f"{NAME}-{end}"
    options = ("--cpus", 1, "--append", f"{name}=1", "--timeout", 5 if end == "timeout" else 600)
    assert lab("up", "--name", name, *options).returncode == 0
    processes = ["pgrep", "-f", f"{name}(=1| --timeout)"]
    assert len(subprocess.check_output(processes).split()) > 2
    if end == "killed":
        with address.connect(name) as connection:
            os.kill(address.other_end(connection), signal.SIGKILL)
    wait_for(lambda: subprocess.run(processes, check=False).returncode == 1, "the lab's end")
    assert name not in lab("list").stdout


@pytest.mark.long
def test_udev_makes_its_links_and_names():
    script = "udevadm info --query=path /dev/disk/by-path/pci-*; echo $QPRNIC_NETDEV; ibv_devinfo"
    done = lab("run", "--udev", "--disk", "8M", "--", "sh", "-ec", script)
    assert done.returncode == 0, done.stderr
    disk, netdev, *_ = done.stdout.splitlines()
    assert (disk.endswith("/block/vda"), netdev[:2]) == (True, "en")
    assert "PORT_ACTIVE" in done.stdout
