# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Labs that share a machine, a checkout and a cache."""

import contextlib
import os
import select
import signal
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest

from harness.launcher import LAUNCHER, SECONDS, as_on_the_host
from qprnic_lab import product

# Both labs have the same names and addresses. A fault in one must not reach the other.
INTERRUPTED = "qprnicctl fault add guest1 link-down >/dev/null && echo up && sleep 600"
SURVIVING = """
    echo up
    until test -e "$0/go"; do sleep 0.1; done
    qprnicctl fault list
    rping -s -C 1 -V >&2 &
    until rdma resource show cm_id | grep -q LISTEN; do sleep 0.1; done
    rping -c -C 1 -V -a $QPRNIC_ADDR >&2 && wait $! && echo moved data
"""


@contextlib.contextmanager
def running(script: str, share: Path) -> Iterator[subprocess.Popen]:
    """In a process group of its own, as a shell's job is."""
    command = [LAUNCHER, "run", "--cpus", "1", "--share", share, "--", "sh", "-c", script, share]
    with subprocess.Popen(
        ["env", "--default-signal=INT", *command],
        env=as_on_the_host(),
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as lab:
        try:
            yield lab
        finally:
            lab.kill()


def descendants(pid: int) -> dict[int, str]:
    """Their names, by PID."""
    found = {}
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        for child in map(int, children.read_text().split()):
            found |= {child: Path(f"/proc/{child}/comm").read_text().strip()} | descendants(child)
    return found


@pytest.mark.long
def test_ctrl_c_ends_all_of_one_lab_and_nothing_of_another(tmp_path: Path) -> None:
    with running(INTERRUPTED, tmp_path) as first, running(SURVIVING, tmp_path) as second:
        for lab in (first, second):
            assert select.select([lab.stdout], [], [], SECONDS)[0]
            assert lab.stdout.readline() == "up\n", lab.stderr.read()
        processes = descendants(first.pid)
        assert {"qemu-system-x86", "qprnicd", "virtiofsd"} <= {*processes.values()}

        os.killpg(first.pid, signal.SIGINT)
        assert first.wait(SECONDS) == 128 + signal.SIGINT
        assert [name for pid, name in processes.items() if Path(f"/proc/{pid}").exists()] == []
        assert "Traceback" not in first.stderr.read()

        (tmp_path / "go").touch()
        printed, complaints = second.communicate(timeout=SECONDS)
        assert (second.returncode, printed) == (0, "moved data\n"), complaints


def test_a_build_makes_no_file_that_another_could_clash_with(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch, capsys: pytest.CaptureFixture
) -> None:
    (tmp_path / "Makefile").write_text("all:\n\tls\n")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    product._make("a listing", "--jobs=2", "-C", str(tmp_path))
    assert capsys.readouterr().err == "Makefile\n"
