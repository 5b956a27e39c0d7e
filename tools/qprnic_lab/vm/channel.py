# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The lab's end of the channel to a guest's agent, and the commands that run through it."""

import contextlib
import itertools
import os
import signal
import socket
import struct
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..in_guest import frames
from ..report import LabError, last_lines
from .tunnel import Tunnel

DEFAULT_SECONDS = 60.0
_SEND_SECONDS = 60

Sink = Callable[[bytes], None]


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

    def __init__(
        self, send: Callable[[int, bytes], None], label: str, sinks: tuple[Sink, Sink] | None
    ) -> None:
        self._send = send
        self._label = label
        self._stdout = bytearray()
        self._stderr = bytearray()
        self._sinks = sinks or (self._stdout.extend, self._stderr.extend)
        self._ended = threading.Event()
        self._status: int | None = None
        self._lock = threading.Lock()  # makes ending and when_ended() happen in one order
        self._on_end: Callable[[int | None], None] = lambda _: None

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
        self._send(frames.INPUT, data)

    def kill(self, number: int = signal.SIGKILL) -> None:
        """Signal the command and its process group, if it still runs."""
        self._send(frames.SIGNAL, b"%d" % number)

    def wait(self, timeout: float = DEFAULT_SECONDS) -> Result:
        if not self._ended.wait(timeout):
            self.kill()
            output = last_lines(self.stdout + self.stderr, 40)
            raise CommandTimeoutError(f"{self._label} still ran after {timeout:g} s\n{output}")
        if self._status is None:
            raise GuestStoppedError(f"{self._label} never ended: the guest stopped")
        return Result(self._label, self._status, self.stdout, self.stderr)

    def when_ended(self, call: Callable[[int | None], None]) -> None:
        """With its status, or None if the guest has stopped."""
        with self._lock:
            if self.running:
                self._on_end = call
                return
        call(self._status)

    def deliver(self, kind: int, payload: bytes) -> None:
        if kind == frames.EXIT:
            self.end(int(payload))
        else:
            self._sinks[kind == frames.STDERR](payload)

    def end(self, status: int | None) -> None:
        with self._lock:
            self._status = status
            self._ended.set()
        self._on_end(status)


class Channel:
    def __init__(self, connection: socket.socket, services: Mapping[str, Path]) -> None:
        """`services` says where each of the agent's sockets leads."""
        self._connection = connection
        self._services = services
        self._tunnels: dict[int, Tunnel] = {}  # only the reader uses it
        # Bounds sending alone: the reader has to wait for as long as the guest lives.
        limit = struct.pack("ll", _SEND_SECONDS, 0)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, limit)
        self._numbers = itertools.count(1)
        self._send_lock = threading.Lock()  # keeps each message in one piece
        self._table_lock = threading.Lock()  # protects _processes and closed
        self._processes: dict[int, Process] = {}
        self._ready_or_closed = threading.Event()
        self.closed = False
        threading.Thread(target=self._read, daemon=True).start()

    def await_agent(self, timeout: float) -> bool:
        return self._ready_or_closed.wait(timeout) and not self.closed

    def processes(self) -> list[Process]:
        with self._table_lock:
            return list(self._processes.values())

    def start(
        self, words: Sequence[str], label: str, sinks: tuple[Sink, Sink] | None, terminal: bool
    ) -> Process:
        number = next(self._numbers)
        process = Process(lambda kind, payload: self._send(kind, number, payload), label, sinks)
        with self._table_lock:
            if self.closed:
                raise GuestStoppedError(f"{label} cannot start: the guest has stopped")
            self._processes[number] = process
        kind = frames.START_ON_TERMINAL if terminal else frames.START
        self._send(kind, number, b"\0".join(map(os.fsencode, words)))
        return process

    def _send(self, kind: int, number: int, payload: bytes) -> None:
        with self._send_lock:
            try:
                self._connection.sendall(frames.encode(kind, number, payload))
            except OSError:
                # Half a message may have gone. Ending the channel makes the reader tell everyone.
                with contextlib.suppress(OSError):
                    self._connection.shutdown(socket.SHUT_RDWR)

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
                    process.end(None)
                self._processes.clear()
            for tunnel in self._tunnels.values():
                tunnel.end()
            self._ready_or_closed.set()
            with self._send_lock:
                self._connection.close()

    def _dispatch(self, kind: int, number: int, payload: bytes) -> None:
        if kind == frames.READY:
            self._ready_or_closed.set()
            return
        if number >= frames.FIRST_CONNECTION:
            self._dispatch_to_tunnel(kind, number, payload)
            return
        with self._table_lock:
            process = self._processes.get(number)
            if kind == frames.EXIT:
                self._processes.pop(number, None)
        # Output that comes after its command's exit is from the background, and is dropped.
        if process:
            process.deliver(kind, payload)

    def _dispatch_to_tunnel(self, kind: int, number: int, payload: bytes) -> None:
        if kind == frames.CONNECTED:
            self._tunnels[number] = Tunnel(
                lambda kind, payload: self._send(kind, number, payload),
                self._services.get(payload.decode(errors="replace")),
            )
        elif tunnel := self._tunnels.get(number):
            tunnel.deliver(kind, payload)
            if kind == frames.EXIT:
                del self._tunnels[number]
