# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""qprnic-lab as a user runs it, with the card."""

import os
import re
import subprocess
from pathlib import Path

import pytest

from harness.launcher import LAUNCHER, SECONDS, on_a_host, qprnic_lab, verdict
from qprnic_dev.__main__ import parser
from qprnic_dev.bench import main as bench
from qprnic_lab import options
from qprnic_lab.config import Config
from qprnic_lab.paths import BUILD


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--package perftest-", "is no Debian package's name"),
        ("--root / --package podman", "install podman in your own root"),
        ("--driver rxe --expect freed-buffer", "--expect needs the qprnic card"),
        ("--protocol tcp", "--protocol must be one of roce, iwarp, both, not tcp"),
        ("--peer rxe --protocol iwarp", "--peer rxe needs --protocol roce"),
        ("--peer siw --guests 1", "--guests must be at least 2"),
        ("--kernel old", "lts"),
        ("--guests 0", "--guests must be from 1 to 64"),
        ("--guests 33 --protocol both", "--guests must be from 1 to 32"),
        ("--cpus 65", "--cpus must be from 1 to 64"),
        ("--memory 4", "--memory is in MiB"),
        ("--timeout 0", "seconds above 0"),
        ("--share /no/such/folder", "no such folder; create it first"),
        ("--share /usr", "would hide the guest's /usr/bin"),
        ("--share /etc/libibverbs.d", "would hide the guest's /etc/libibverbs.d"),
        ("--share /bin", "would hide the guest's /usr/bin"),
        ("--share=", "not an empty word"),
        ("--memory 2T", "a number of MiB above 0, or one with M or G"),
        ("--accel hvf", "kvm"),
        ("--guest 2", "--guest must be from 1 to 1"),
        ("--in mine --cpus 4", "--cpus cannot change a lab that is up"),
        ("--cards 5 --protocol both", "--cards must be from 0 to 4"),
        ("--cards 0 --strict", "--strict needs a card, and --cards is 0"),
        ("--cards 2 --peer rxe", "--cards must be 1"),
        ("--disk 0", "a number of MiB above 0"),
        ("--disk /tmp", "is a folder"),
        ("--disk absent.img", "--disk 'absent.img': no such file"),
        ("--env 1=2", "takes NAME=VALUE or NAME"),
        ("--env NOT_SET_ANYWHERE", "that variable is not set here"),
        ("--forward guest2:80", "the guest of --forward must be from 1 to 1"),
        ("--forward 70000", "must be from 1 to 65535"),
        ("--link guest2:rate=1gbit", "the guest of --link must be from 1 to 1"),
        ("--link host:rate=1gbit", "--link takes [guestN:]SETTINGS"),
        ("--kernel /tmp", "is neither Linux's source nor"),
        ("--kconfig /etc/hosts", "--kconfig needs a kernel that the lab builds"),
        ("--rdma-core absent", "--rdma-core 'absent': no such file"),
        ("--fast", "unrecognized arguments: --fast"),
    ],
)
def test_a_wrong_flag_is_explained(arguments: str, message: str) -> None:
    done = qprnic_lab("run", *arguments.split(), "--", "true")
    assert done.returncode == 2
    assert message in done.stderr


def test_options_are_taken_as_people_spell_them() -> None:
    typed = "run --protocol RoCEv2 --kernel LTS --peer RXE --memory 1.5GiB --timeout 2min -- true"
    parsed = options.parser().parse_args(typed.split())
    config = options.config_of(parsed)
    assert (config.protocol, config.kernel, config.peer) == ("roce", "lts", "rxe")
    assert (config.memory, parsed.timeout) == (1536, 120)


def test_a_path_cannot_steer_the_terminal() -> None:
    done = qprnic_lab("run", "--share", "/no/\x1b[2J", "--", "true")
    assert "--share /no/\\x1b[2J: no such folder" in done.stderr


@pytest.mark.parametrize(("given", "used"), [("", "parallel"), ("--emulation serial", "serial")])
def test_the_benchmarks_labs_get_its_emulation(given: str, used: str, monkeypatch) -> None:
    monkeypatch.setattr(os, "environ", {})
    bench.set_lab_defaults(parser().parse_args(["bench", *given.split()]))
    assert Config().emulation == used


@pytest.mark.boots
def test_each_guest_runs_the_command_with_its_variables_and_the_share(tmp_path: Path) -> None:
    real = tmp_path / "a folder, with spaces"
    real.mkdir()
    share = tmp_path / "a link"
    share.symlink_to(real)
    script = """
        set -e
        test -d /sys/class/infiniband/$QPRNIC_DEV && test -f $QPRNIC_MODULE
        test $(cat /sys/class/net/$QPRNIC_NETDEV/mtu) = 9000
        echo $QPRNIC_ADDR $QPRNIC_PEER $(nproc) >"$1/$QPRNIC_GUEST"
        echo hello from $QPRNIC_GUEST
    """
    flags = ("--guests", "2", "--cpus", "1", "--accel", "TCG", "--share", share)
    programs = sorted(Path("/usr/local/bin").iterdir())
    flags += ("--share", "/usr/local/bin")
    done = qprnic_lab("run", *flags, "--", "sh", "-c", script, "-", share)
    assert (done.returncode, verdict(done)) == (0, "passed"), done.stderr
    assert "booting 2 guests with emulation, because tcg was asked for" in done.stderr
    assert sorted(Path("/usr/local/bin").iterdir()) == programs
    assert sorted(path.name for path in real.iterdir()) == ["1", "2"]
    assert sorted(done.stdout.splitlines()) == ["hello from 1", "hello from 2"]
    assert (share / "1").read_text() == "10.71.0.1 10.71.0.2 1\n"
    assert (share / "2").read_text() == "10.71.0.2 10.71.0.1 1\n"


@pytest.mark.long
def test_the_status_and_output_of_a_failed_command_come_through() -> None:
    script = "cat /usr/bin/bash; printf 'no newline' >&2; exit 3"
    done = subprocess.run(
        [LAUNCHER, "run", "--", "sh", "-c", script],
        capture_output=True,
        timeout=SECONDS,
        check=False,
    )
    assert done.returncode == 3, done.stderr
    assert done.stdout == Path("/usr/bin/bash").read_bytes()
    assert done.stderr.decode().splitlines()[-2:] == [
        "no newline",
        "qprnic-lab: FAILED: the command exited with status 3 in guest 1",
    ]


@pytest.mark.long
def test_a_package_is_added_to_the_guest() -> None:
    # Nothing else in the lab installs this one.
    done = qprnic_lab("run", "--package", "hello", "--", "hello")
    assert (done.returncode, done.stdout) == (0, "Hello, world!\n"), done.stderr
    assert not Path("/usr/bin/hello").exists()
    done = on_a_host("", "exec", "--package", "hello", "--", "hello")
    assert (done.returncode, done.stdout) == (0, "Hello, world!\n"), done.stderr
    assert on_a_host("", "exec", "--", "hello").returncode == 127


@pytest.mark.long
def test_a_package_that_debian_lacks_is_named_and_no_command_runs() -> None:
    done = qprnic_lab("run", "--package", "no-such-package", "--", "echo", "ran")
    assert (done.returncode, done.stdout) == (125, ""), done.stderr
    assert verdict(done) == (
        "FAILED: installing no-such-package for this lab failed: "
        "E: Unable to locate package no-such-package"
    )


@pytest.mark.long
def test_time_runs_out() -> None:
    done = qprnic_lab("run", "--timeout", "1", "--", "sleep", "600")
    assert done.returncode == 124, done.stderr
    assert "timeout of 1 s" in verdict(done)


@pytest.mark.long
def test_a_kernel_warning_fails_a_command_that_succeeded() -> None:
    # The kernel's own backtrace, as every real warning has.
    done = qprnic_lab("run", "--", "sh", "-c", "echo l >/proc/sysrq-trigger")
    assert done.returncode == 125, done.stderr
    assert verdict(done) == "FAILED: the kernel of guest 1 logged a warning"


@pytest.mark.long
def test_a_panic_is_shown() -> None:
    done = qprnic_lab("run", "--", "sh", "-c", "echo c >/proc/sysrq-trigger")
    assert done.returncode == 125
    assert "Kernel panic" in done.stderr


@pytest.mark.long
def test_the_shell_takes_commands_from_a_pipe() -> None:
    done = qprnic_lab("shell", typed="echo $QPRNIC_PEER\nexit 4\n")
    assert (done.returncode, done.stdout) == (4, "10.71.0.1\n"), done.stderr


@pytest.mark.long
def test_a_disk_that_fills_under_a_command_is_named(tmp_path: Path) -> None:
    (BUILD / "logs").mkdir(parents=True, exist_ok=True)
    small = f"mount -t tmpfs -o size=1M none {BUILD}/logs"
    # The console's file has the rest of its last page, so the guest writes past that.
    fill = f"cat /dev/zero >{BUILD}/logs/filler; seq 5000 >/dev/console"
    done = on_a_host(small, "run", "--share", BUILD / "logs", "--", "sh", "-c", fill)
    assert done.returncode == 125, done.stderr
    assert re.match(r"FAILED: the disk of \S+/logs/\S+ is full", verdict(done)), done.stderr


@pytest.mark.long
def test_the_demonstration_shows_views_that_agree() -> None:
    done = qprnic_lab("demo", "--full")
    assert (done.returncode, verdict(done)) == (0, "passed"), done.stdout + done.stderr
    for shown in ("qprnic-nq1@pci", "rx_pkts", "cm_listens_created", "yes  packets received"):
        assert shown in done.stdout
