# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""qprnic-watch, on the host and in a network namespace of its own."""

import select
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness.model.waiting import SECONDS, wait_for
from qprnic_lab import product

CRASH = [sys.executable, "-ISc", "import ctypes; ctypes.string_at(0)"]
HANDLED_CRASH = [sys.executable, "-X", "faulthandler", *CRASH[1:]]


class Watch:
    def __init__(self, stack, manner):
        self._stack, self._program = stack, product.watcher()
        self.process = self._start("unshare", "--net", self._program, manner)
        assert self.line() == ["ready"]

    def _start(self, *command):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
        process = self._stack.enter_context(subprocess.Popen(command, **pipes))
        self._stack.callback(process.kill)
        return process

    def join(self, *command):
        entering = ["nsenter", f"--net=/proc/{self.process.pid}/ns/net", "prlimit", "--core=0"]
        return self._start(*entering, self._program, "join", *command)

    def line(self):
        assert select.select([self.process.stdout], [], [], SECONDS)[0]
        return self.process.stdout.readline().decode().split()

    def states(self):
        """Each process's state and whether it accepts, by its name."""
        self.process.stdin.write(b"s")
        found = {}
        while (words := self.line())[0] == "process":
            found[words[-1]] = " ".join(words[3:5])
        assert words[0] == "share" and 0 <= float(words[1]) <= 1
        return found

    def release(self):
        self.process.stdin.write(b"r")
        assert self.line() == ["released"]

    def finish(self):
        self.process.stdin.close()
        assert self.process.wait(SECONDS) == 0


@pytest.fixture
def watch():
    with ExitStack() as stack:
        yield lambda manner="strict": Watch(stack, manner)


def is_alive(pid):
    try:
        return ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False


def test_a_command_keeps_its_status_and_a_signal_from_outside_is_no_crash(watch):
    watcher = watch()
    assert watcher.join("sh", "-c", "true | true; exit 7").wait(SECONDS) == 7
    assert watcher.join("no-such-program").wait(SECONDS) == 127
    victim = watcher.join("sh", "-c", "echo; exec cat")
    victim.stdout.readline()
    victim.send_signal(signal.SIGABRT)
    assert victim.wait(SECONDS) == -signal.SIGABRT
    assert watcher.states() == {}


def test_a_crash_that_a_script_would_hide_is_held_for_a_debugger(watch):
    watcher = watch()
    watcher.join("sh", "-c", '("$@" || true) & exit 0', "sh", *CRASH)
    word, pid, tid, number, _ = watcher.line()
    assert (word, tid, int(number)) == ("crash", pid, signal.SIGSEGV)
    watcher.release()
    status = Path(f"/proc/{pid}/status")
    wait_for(lambda: "T (stopped)" in status.read_text(), "the stop")
    assert "TracerPid:\t0\n" in status.read_text()
    watcher.finish()
    assert not is_alive(pid)


def test_a_handler_hides_a_fault_only_from_a_lenient_watcher(watch):
    strict, lenient = watch(), watch("lenient")
    for watcher in (strict, lenient):
        watcher.join(*HANDLED_CRASH)
    assert strict.line()[0] == "crash"
    assert [lenient.line()[0] for _ in range(2)] == ["handled", "crash"]


def test_a_sample_tells_how_each_process_waits(watch):
    watcher = watch()
    watcher.join("sh", "-c", "sleep 1000 & socat TCP-LISTEN:7 - <&0 & cat; exit")
    spinner = watcher.join("awk", "BEGIN { while (1); }")
    wanted = {"sh": "asleep none", "cat": "asleep none", "sleep": "timed none"}
    wanted |= {"socat": "asleep main", "awk": "running none"}
    wait_for(lambda: watcher.states() == wanted, "the states")
    watcher.finish()
    assert spinner.wait(SECONDS) == -signal.SIGKILL


@pytest.mark.parametrize("released", [False, True])
def test_the_end_kills_even_a_daemon(watch, released):
    watcher = watch()
    script = "(setsid sleep 1000 & echo $!); read -r _; sleep 1000 & echo $!; wait"
    command = watcher.join("sh", "-c", script)
    pids = [int(command.stdout.readline())]
    if released:
        watcher.release()
    command.stdin.write(b"\n")
    pids += [int(command.stdout.readline()), command.pid]
    assert all(map(is_alive, pids))
    watcher.finish()
    assert not any(map(is_alive, pids))
