# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""A lab that is up listens on an abstract socket, which ends with it however it ends.

A request is one line with a JSON array. The answer is one line with a JSON object, whose one key
is "answer" or "error".
"""

import errno
import json
import os
import re
import signal
import socket
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from .. import processes
from ..messages import LabError

# The longest answer waits for every guest's console, and then for its cards.
ANSWER_SECONDS = 600
_END_SECONDS = 60


def _prefix() -> str:
    return f"qprnic-lab/{os.geteuid()}/"


def _address(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,39}", name, re.ASCII):
        raise LabError(f"a lab's name has up to 40 letters, digits, '.', '-' and '_', not {name!r}")
    return f"\0{_prefix()}{name.lower()}"


def names() -> list[str]:
    table = Path("/proc/net/unix").read_text(errors="replace")
    return sorted(set(re.findall(rf" @{_prefix()}([\w.-]+)$", table, re.MULTILINE)))


def claim(name: str) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    try:
        listener.bind(_address(name))
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise LabError(f"{name} is up already; end it with: qprnic-lab down {name}") from None
        raise
    listener.listen()
    return listener


def other_end(connection: socket.socket) -> int:
    """Its PID. An abstract socket has no permissions, so each end checks the other's user."""
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
    pid, user, _ = struct.unpack("3i", credentials)
    if user != os.geteuid():
        raise LabError(f"the other end of the lab's socket belongs to user {user}")
    return int(pid)


def connect(name: str) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    if connection.connect_ex(_address(name)):
        connection.close()
        others = f"these are: {', '.join(names())}" if names() else "see qprnic-lab up"
        raise LabError(f"no lab named {name} is up; {others}")
    other_end(connection)
    return connection


def send(connection: socket.socket, message: object) -> None:
    connection.sendall(json.dumps(message).encode() + b"\n")


def read_line(connection: socket.socket) -> bytes:
    """One line and no more, as another protocol may follow it. Empty if the other end has gone."""
    line = b""
    with suppress(ConnectionError):
        while not line.endswith(b"\n") and (waiting := connection.recv(65536, socket.MSG_PEEK)):
            line += connection.recv(waiting.find(b"\n") + 1 or len(waiting))
    return line if line.endswith(b"\n") else b""


def receive(connection: socket.socket) -> Any:  # noqa: ANN401
    if not (line := read_line(connection)):
        raise LabError("the lab has ended")
    if "error" in (reply := json.loads(line)):
        raise LabError(reply["error"])
    return reply["answer"]


def ask(name: str, request: Sequence[object], seconds: float = ANSWER_SECONDS) -> Any:  # noqa: ANN401
    with connect(name) as connection:
        connection.settimeout(seconds)
        send(connection, request)
        return receive(connection)


@contextmanager
def ending(name: str) -> Iterator[None]:
    """Whatever happens meanwhile, the lab and all its processes have gone afterwards."""
    with connect(name) as connection:
        pid = other_end(connection)
    with processes.ending(pid, signal.SIGTERM, _END_SECONDS):
        yield
