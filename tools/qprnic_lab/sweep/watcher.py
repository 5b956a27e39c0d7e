# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The lab's end of qprnic-watch, which follows the processes of one run in one node."""

import queue
from dataclasses import dataclass, replace

from ..guest import Guest
from ..messages import LabError, last_lines
from ..vm.channel import CommandTimeoutError

_PROGRAM = "/run/qprnic/qprnic-watch"
_ANSWER_SECONDS = 120
# A thread that is stuck in the kernel is never released.
_RELEASE_SECONDS = 10


@dataclass(frozen=True)
class Crash:
    guest: int
    pid: int
    tid: int
    signal: int
    name: str


@dataclass(frozen=True)
class Process:
    """One process at one moment."""

    guest: int
    pid: int
    name: str
    rdma: str = "rdma"  # "none", or "lost" if its device has been removed
    state: str = "asleep"  # "timed" if it may wake by itself, "blocked" in the kernel, "running"
    accepts: str = "none"  # "main" or "other": that thread sleeps where a new client would wake it
    cpu_seconds: float = 0

    @property
    def key(self) -> tuple[int, int]:
        return self.guest, self.pid

    @property
    def uses_rdma(self) -> bool:
        return self.rdma != "none"


class Watcher:
    """Until it is closed, it watches every command that the guest starts for the user."""

    def __init__(self, guest: Guest, lenient: bool) -> None:
        """Unless it is `lenient`, a fault is a crash even if the program has a handler for it."""
        self.guest = guest
        self._plain = guest.user_space
        self.crashes: list[Crash] = []
        self.endings = 0  # of processes that use RDMA
        self.has_seen_handler = False
        self._answers: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._partial = self._errors = b""
        command = [_PROGRAM, "lenient" if lenient else "strict"]
        sinks = self._take_output, self._take_errors
        self._process = guest.system.start(command, keep_input=True, receiver=sinks)

    def attach(self) -> None:
        self._answer()
        # The variable is for the lab's ssh, whose commands another process may start.
        variables = self._plain.variables | {"QPRNIC_WATCHER": _PROGRAM}
        wrapper = [_PROGRAM, "join"]
        self.guest.user_space = replace(self._plain, wrapper=wrapper, variables=variables)

    def _take_errors(self, data: bytes) -> None:
        self._errors += data

    def _take_output(self, data: bytes) -> None:
        *lines, self._partial = (self._partial + data).split(b"\n")
        for line in (each.decode(errors="replace") for each in lines):
            match line.split(" ", 4):
                case ["crash", pid, tid, signal, name]:
                    crash = Crash(self.guest.number, int(pid), int(tid), int(signal), name)
                    self.crashes.append(crash)
                case ["ended", _]:
                    self.endings += 1
                case ["handled"]:
                    self.has_seen_handler = True
                case _:
                    self._answers.put(line)

    def _next_line(self, seconds: int) -> str | None:
        for _ in range(seconds):
            try:
                return self._answers.get(timeout=1)
            except queue.Empty:
                if not self._process.running:
                    self._await_end()
                    break
        return None

    def _answer(self) -> str:
        if (line := self._next_line(_ANSWER_SECONDS)) is None:
            raise LabError(f"the sweep's watcher in {self.guest} does not answer")
        return line

    def _await_end(self) -> None:
        status = self._process.wait(_ANSWER_SECONDS).status
        self._process.finish_output()
        if status:
            said = last_lines(self._errors.decode(errors="replace")).strip() or f"status {status}"
            raise LabError(f"the sweep cannot watch the processes in {self.guest}: {said}")

    def request_sample(self) -> None:
        self._process.write(b"s")

    def take_sample(self) -> tuple[list[Process], float]:
        """The processes, and the share of a CPU that the node is getting."""
        processes = []
        while (line := self._answer()).startswith("process "):
            _, pid, rdma, state, accepts, cpu, name = line.split(" ", 6)
            process = Process(
                self.guest.number, int(pid), name, rdma, state, accepts, int(cpu) / 1e9
            )
            processes.append(process)
        return processes, float(line.removeprefix("share "))

    def release(self) -> None:
        """Let the stacks be read. After this, it can only kill the processes."""
        self._process.write(b"r")
        self._next_line(_RELEASE_SECONDS)

    def kill_all(self) -> None:
        """Any command that starts from now on fails, until the watcher is closed."""
        self._process.write(b"")

    def await_killing(self) -> None:
        try:
            self._await_end()
        except CommandTimeoutError:
            raise LabError(f"a process in {self.guest} is stuck, and cannot be killed") from None

    def close(self) -> None:
        self.guest.user_space = self._plain
