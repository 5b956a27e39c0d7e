# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The lab under whatever Python the host has, and failures that must not be tracebacks."""

import signal
import subprocess
import sys
import threading

import pytest

from harness.launcher import on_a_host, verdict
from qprnic_lab import cli, processes
from qprnic_lab.commands import background

# conda's builds have no pidfds, and one from source lacks each module whose library was missing.
_LEAN = """
import os, signal, sys
del os.pidfd_open, signal.pidfd_send_signal
for name in ("_bz2", "_ctypes", "_hashlib", "_lzma", "_sqlite3", "_ssl", "readline", "zlib"):
    sys.modules[name] = None
"""


@pytest.mark.parametrize(
    ("arguments", "status"), [("exec -- false", 1), ("doctor --accel tcg", 0), ("list", 0)]
)
def test_a_python_without_its_optional_parts_is_enough(tmp_path, arguments, status):
    (tmp_path / "sitecustomize.py").write_text(_LEAN)
    done = on_a_host(f"export PYTHONPATH={tmp_path}", *arguments.split())
    assert (done.returncode, done.stderr) == (status, "")


def test_a_process_is_awaited_without_a_pidfd():
    slow = "import signal, time; signal.signal(15, lambda *_: exit(time.sleep(0.3))); print(); "
    command = [sys.executable, "-uc", f"{slow}time.sleep(60)"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        with processes.ending(process.pid, signal.SIGTERM, 60):
            assert process.poll() is None
        assert process.poll() == 0


def test_a_bug_in_the_lab_is_one_line_and_status_125(monkeypatch, capsys):
    def show():
        thread = threading.Thread(target=background._duration, args=[None])
        thread.start()
        thread.join()
        return background._duration(None)

    monkeypatch.setattr(background, "show", show)
    monkeypatch.setattr(threading, "excepthook", threading.__excepthook__)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    assert cli.main(["list"]) == 125
    in_thread, last = capsys.readouterr().err.splitlines()
    assert in_thread.startswith("qprnic-lab: a bug in the lab, at background.py:")
    assert last.startswith("qprnic-lab: FAILED: a bug in the lab, at background.py:")


@pytest.mark.parametrize("option", ["--share", "--kernel", "--root", "--disk"])
def test_the_home_of_an_unknown_user_is_a_wrong_option(option):
    done = on_a_host("", "run", option, "~no-such-user/x", "--", "true")
    assert done.returncode == 2
    assert "~no-such-user/x" in verdict(done)


def test_a_current_folder_that_has_gone_is_named(tmp_path):
    done = on_a_host(f"mkdir {tmp_path}/x; cd {tmp_path}/x; rmdir ../x", "exec", "--", "true")
    assert (done.returncode, verdict(done)) == (125, "FAILED: the current folder has been removed")
