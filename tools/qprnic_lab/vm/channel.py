# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The lab's end of the channel to a guest's agent, and the commands that run through it."""

import contextlib
import itertools
import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ..in_guest import frames
from ..messages import LabError, last_lines
from .flow import Outbox, Window
from .tunnel import Tunnel

DEFAULT_SECONDS = 60.0

Sink = Callable[[bytes], None]
# Takes each message of a command for another channel, which then does the flow control. It must
# not block. An EXIT with no status means that the guest has stopped.
Relay = Callable[[int, bytes], None]
Receiver = tuple[Sink, Sink] | Relay | None


class CommandTimeoutError(LabError):
    """A command was still running at its deadline, and has been killed."""


class GuestStoppedError(LabError):
    """The guest, or its QEMU, has gone."""


@dataclass(frozen=True)
class Result:
    command: str
    status: int  # 128 + N after signal N
    stdout: str
    stderr: str

    def check(self) -> "Result":
        """This result, if the command succeeded."""
        if self.status != 0:
            output = last_lines(self.stdout + self.stderr, 40)
            raise LabError(f"{self.command} exited with status {self.status}:\n{output}")
        return self


class Process:
    """A command in a guest. Its output is collected, unless sinks take it as it comes."""

    def __init__(self, send: Callable[[int, bytes], None], label: str, receiver: Receiver) -> None:
        self.send = send
        self.input = Window()
        self.on_timeout: Callable[[], None] = lambda: None
        self._label = label
        self._stdout = bytearray()
        self._stderr = bytearray()
        self._relay = receiver if callable(receiver) else None
        self._sinks: tuple[Sink, Sink] = self._stdout.extend, self._stderr.extend
        self._outbox: Outbox | None = None
        if isinstance(receiver, tuple):
            self._sinks, self._outbox = receiver, Outbox()
        self._acknowledger = frames.Acknowledger()
        self._ended = threading.Event()
        self._status: int | None = None

    @property
    def running(self) -> bool:
        return not self._ended.is_set()

    @property
    def stdout(self) -> str:
        """What it has printed so far."""
        return bytes(self._stdout).decode(errors="replace")

    @property
    def stderr(self) -> str:
        return bytes(self._stderr).decode(errors="replace")

    def write(self, data: bytes) -> None:
        """Add to its input. Writing nothing ends the input."""
        self.input.add(len(data))
        self.send(frames.INPUT, data)

    def kill(self, number: int = signal.SIGKILL) -> None:
        """Signal the command and its process group, if it still runs."""
        self.send(frames.SIGNAL, b"%d" % number)

    def wait(self, timeout: float | None = DEFAULT_SECONDS) -> Result:
        if not self._ended.wait(timeout):
            self.on_timeout()
            self.kill()
            output = last_lines(self.stdout + self.stderr, 40)
            raise CommandTimeoutError(f"{self._label} still ran after {timeout:g} s\n{output}")
        if self._status is None:
            raise GuestStoppedError(f"{self._label} never ended: the guest stopped")
        return Result(self._label, self._status, self.stdout, self.stderr)

    def finish_output(self) -> None:
        """Wait until the sinks have taken all that has come, and give them no more."""
        if self._outbox:
            self._outbox.finish()

    def deliver(self, kind: int, payload: bytes) -> None:
        if self._relay:
            self._relay(kind, payload)
        if kind == frames.EXIT:
            self._status = int(payload) if payload else None
            self.input.close()
            if self._outbox:
                self._outbox.close()
            self._ended.set()
        elif kind == frames.DRAINED:
            self.input.add(-int(payload))
        elif self._outbox:
            self._outbox.put(self._pass_on, kind, payload)
        elif not self._relay:
            self._pass_on(kind, payload)

    def _pass_on(self, kind: int, payload: bytes) -> None:
        self._sinks[kind == frames.STDERR](payload)
        self._acknowledger.add(len(payload), self.send)


class Channel:
    def __init__(
        self,
        connection: socket.socket,
        services: Mapping[str, Path],
        kernel_log: Sink = lambda _: None,
    ) -> None:
        """`services` says where each of the agent's sockets leads."""
        self._connection = connection
        self._services = services
        self._kernel_log = kernel_log
        self._tunnels: dict[int, Tunnel] = {}  # only the reader uses it
        self._numbers = itertools.count(1)
        # The agent does not read while it writes, so our reader must never wait to send.
        self._outbox = Outbox()
        self._table_lock = threading.Lock()  # protects _processes and closed
        self._processes: dict[int, Process] = {}
        self._settings: bytes | None = None
        self._booted_or_closed = threading.Event()
        self._ready_or_closed = threading.Event()
        self.closed = False
        threading.Thread(target=self._read, daemon=True).start()

    def greet(self, settings: str | None = None) -> None:
        """Ask a guest to say when it has booted. Given its settings, it then starts its agent."""
        self._settings = None if settings is None else os.fsencode(settings)
        self._send(0, frames.HELLO, b"")

    def await_boot(self, timeout: float) -> bool:
        return self._booted_or_closed.wait(timeout) and not self.closed

    def await_agent(self, timeout: float) -> bool:
        return self._ready_or_closed.wait(timeout) and not self.closed

    def processes(self) -> list[Process]:
        with self._table_lock:
            return list(self._processes.values())

    def start(
        self, words: Sequence[str], label: str, receiver: Receiver, terminal: bool
    ) -> Process:
        kind = frames.START_ON_TERMINAL if terminal else frames.START
        return self._begin(kind, b"\0".join(map(os.fsencode, words)), label, receiver)

    def sync_kernel_log(self, timeout: float) -> int:
        """Wait until all that the kernel has logged is here. Returns the kernel's taint flags."""
        return self._begin(frames.SYNC, b"", "reading the kernel's log", None).wait(timeout).status

    def _begin(self, kind: int, payload: bytes, label: str, receiver: Receiver) -> Process:
        number = next(self._numbers)
        with self._table_lock:
            if self.closed:
                raise GuestStoppedError(f"{label} cannot start: the guest has stopped")
            process = Process(partial(self._send, number), label, receiver)
            self._processes[number] = process
        process.send(kind, payload)
        return process

    def _send(self, number: int, kind: int, payload: bytes) -> None:
        self._outbox.put(self._connection.sendall, frames.encode(kind, number, payload))

    def _read(self) -> None:
        decoder = frames.Decoder()
        try:
            with contextlib.suppress(ConnectionError):
                while data := self._connection.recv(1 << 20):
                    for message in decoder.feed(data):
                        self._dispatch(*message)
        finally:
            with self._table_lock:
                self.closed = True
                for process in self._processes.values():
                    process.deliver(frames.EXIT, b"")
                self._processes.clear()
            for tunnel in self._tunnels.values():
                tunnel.end()
            self._booted_or_closed.set()
            self._ready_or_closed.set()
            self._outbox.put(self._connection.close)
            self._outbox.close()

    def _dispatch(self, kind: int, number: int, payload: bytes) -> None:
        if kind == frames.HELLO:
            self._booted_or_closed.set()
            if self._settings is not None:
                now = time.time_ns().to_bytes(8, "little")
                self._send(0, frames.WAKE, now + os.urandom(32) + self._settings)
            return
        if kind == frames.READY:
            self._ready_or_closed.set()
            return
        if kind == frames.KERNEL_LOG:
            self._kernel_log(payload)
            return
        if number >= frames.FIRST_CONNECTION:
            self._dispatch_to_tunnel(kind, number, payload)
            return
        with self._table_lock:
            process = self._processes.get(number)
            if kind == frames.EXIT:
                self._processes.pop(number, None)
        if process:
            process.deliver(kind, payload)

    def _dispatch_to_tunnel(self, kind: int, number: int, payload: bytes) -> None:
        if kind == frames.CONNECTED:
            self._tunnels[number] = Tunnel(
                partial(self._send, number),
                self._services.get(payload.decode(errors="replace")),
            )
        elif tunnel := self._tunnels.get(number):
            tunnel.deliver(kind, payload)
            if kind == frames.EXIT:
                del self._tunnels[number]
