# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What a lab does for its guests' helpers and, while it is up, for clients on the host."""

import json
import socket
import threading
import time
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from .. import failures
from ..in_guest import frames
from ..messages import LabError
from ..paths import on_host
from ..vm.channel import Channel, Process, Relay
from ..vm.flow import Outbox
from . import address

if TYPE_CHECKING:
    from ..lab import Lab

Starter = Callable[[list[str], bool, Relay], Process]

_BAD_REQUEST = "the lab cannot read that request"


def accept_all(listener: socket.socket, serve: Callable[[socket.socket], None]) -> None:
    """Each connection gets a thread, until the listener is shut down."""

    def serve_one(connection: socket.socket) -> None:
        with connection, suppress(OSError, LabError):
            serve(connection)

    def accept() -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=serve_one, args=listener.accept()[:1], daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()


def _relay_commands(connection: socket.socket, start: Starter) -> None:
    """Speak as a guest's agent does, until the client goes. Its commands go with it."""
    outbox = Outbox()
    processes: dict[int, Process] = {}

    def relay(number: int, kind: int, payload: bytes) -> None:
        if kind == frames.EXIT:
            processes.pop(number, None)
        if kind == frames.EXIT and not payload:
            outbox.put(connection.shutdown, socket.SHUT_RDWR)
        else:
            outbox.put(connection.sendall, frames.encode(kind, number, payload))

    decoder = frames.Decoder()
    try:
        while data := connection.recv(65536):
            for kind, number, payload in decoder.feed(data):
                if kind in (frames.START, frames.START_ON_TERMINAL):
                    words, terminal = frames.words(payload), kind == frames.START_ON_TERMINAL
                    processes[number] = start(words, terminal, partial(relay, number))
                elif process := processes.get(number):
                    process.send(kind, payload)
    finally:
        for process in list(processes.values()):
            process.kill()
        outbox.close()


class _Server(ABC):
    def __init__(self, lab: "Lab") -> None:
        self._lab = lab

    def listen(self, listener: socket.socket) -> None:
        accept_all(listener, self._serve)

    def _serve(self, connection: socket.socket) -> None:
        try:
            request = json.loads(address.read_line(connection))
        except (ValueError, RecursionError):
            request = None
        try:
            self._dispatch(connection, request)
        except Exception as error:
            address.send(connection, {"error": on_host(failures.describe(error))})

    @abstractmethod
    def _dispatch(self, connection: socket.socket, request: object) -> None: ...

    @staticmethod
    def _answer(connection: socket.socket, answer: object = None) -> None:
        address.send(connection, {"answer": answer})


class GuestServer(_Server):
    """For qprnic-barrier and ssh. They go through the agent, and so need no port and no link."""

    def __init__(self, lab: "Lab") -> None:
        super().__init__(lab)
        self._lock = threading.Lock()  # protects _waiting
        self._waiting: dict[int, deque[socket.socket]] = {}

    def _dispatch(self, connection: socket.socket, request: object) -> None:
        match request:
            case ["barrier", int(number)]:
                self._barrier(connection, number)
            case ["ssh", str(target), str(user)]:
                self._ssh(connection, target, user)
            case _:
                raise LabError(_BAD_REQUEST)

    def _barrier(self, connection: socket.socket, number: int) -> None:
        with self._lock:
            own = self._waiting.setdefault(self._lab.guest(number).number, deque())
            own.append(connection)
            if sum(map(bool, self._waiting.values())) == len(self._lab.guests):
                for waiter in [each.popleft() for each in self._waiting.values()]:
                    with suppress(OSError):
                        self._answer(waiter)
                        waiter.shutdown(socket.SHUT_RDWR)
        # This ends when all have come, or when the caller has given up and so no longer counts.
        with suppress(OSError):
            connection.recv(1)
        with self._lock:
            if connection in own:
                own.remove(connection)

    def _ssh(self, connection: socket.socket, target: str, user: str) -> None:
        found = [
            guest.as_user(user) for guest in self._lab.guests if target.lower() in guest.host_names
        ]
        self._answer(connection, bool(found))
        if not found:
            return

        def start(words: list[str], terminal: bool, relay: Relay) -> Process:
            command = words[0] or [found[0].user_space.shell]
            return found[0].start(command, keep_input=True, terminal=terminal, receiver=relay)

        _relay_commands(connection, start)


class HostServer(_Server):
    def __init__(self, lab: "Lab", deadline: float, messages: Path) -> None:
        super().__init__(lab)
        self.asked_to_end = threading.Event()
        self._deadline = deadline
        self._lock = threading.Lock()  # one reader at a time for the consoles and the messages
        self._messages = messages.open("rb")
        self._messages.read()
        self._awaiting_end: list[socket.socket] = []

    def _serve(self, connection: socket.socket) -> None:
        address.other_end(connection)
        super()._serve(connection)

    def _dispatch(self, connection: socket.socket, request: object) -> None:
        lab = self._lab
        match request:
            case ["describe"]:
                self._answer(connection, self._description())
            case ["attach", int(number)]:
                self._attach(connection, lab.guest(number).channel)
            case ["problems"]:
                with self._lock:
                    found = list(map(on_host, lab.problems()))
                    messages = self._messages.read().decode(errors="replace")
                    self._answer(connection, [found, messages])
            case ["lost_cards"]:
                self._answer(connection, list(map(on_host, lab.lost_cards())))
            case ["kernel_log", int(number)]:
                with self._lock:
                    self._answer(connection, lab.guest(number).new_kernel_log())
            case ["qprnicctl", list(words)] if all(isinstance(word, str) for word in words):
                self._answer(connection, lab.qprnicctl(*words))
            case ["trace", bool(with_timeline)]:
                self._trace(connection, with_timeline)
            case ["tie"]:  # end the lab when this client goes
                self._answer(connection)
                with suppress(OSError):
                    connection.recv(1)
                self.asked_to_end.set()
            case ["down"]:
                self._awaiting_end.append(connection.dup())
                self.asked_to_end.set()
            case _:
                raise LabError(_BAD_REQUEST)

    def _description(self) -> dict[str, object]:
        lab = self._lab
        return {
            "guests": [guest.describe() for guest in lab.guests],
            "shared": list(map(str, lab.shared)),
            "logs": on_host(str(lab.logs)),
            "protocol": lab.config.protocol,
            "kernel": lab.kernel_release,
            "seconds_left": self._deadline - time.monotonic(),
        }

    def _trace(self, connection: socket.socket, with_timeline: bool) -> None:
        """The client's next line stops the trace, whose files go when the client does."""
        with self._lab.trace(with_timeline) as trace:
            self._answer(connection, on_host(str(trace.folder)))
            if address.read_line(connection):
                self._answer(connection, trace.stop())
                address.read_line(connection)

    def _attach(self, connection: socket.socket, channel: Channel) -> None:
        self._answer(connection)
        _relay_commands(
            connection, lambda words, terminal, relay: channel.start(words, "it", relay, terminal)
        )

    def finish(self, problems: list[str]) -> None:
        """Answer each "down" request, with the problems that ending the lab has shown."""
        for connection in self._awaiting_end:
            with connection, suppress(OSError):
                self._answer(connection, problems)
