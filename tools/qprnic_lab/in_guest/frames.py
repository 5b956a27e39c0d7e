# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The messages between the lab and a guest's agent, over one virtio-serial port."""

import os
import struct

PORT_NAME = "qprnic.agent"
# The agent passes connections to these on to the host: to qprnicd, and to the lab.
CONTROL_SOCKET = "/run/qprnic/control"
LAB_SOCKET = "/run/qprnic/lab"
USERS_ROOT = "/user-root"

# To the agent
START = 1  # the command's words, joined by NULs
START_ON_TERMINAL = 2
INPUT = 3  # empty at the end of input
SIGNAL = 4  # its number, in decimal
# From the agent
READY = 5
STDOUT = 6
STDERR = 7
EXIT = 8  # the status as a shell would give it, in decimal
# A connection to a socket is like a command that starts by itself, numbered from here on.
FIRST_CONNECTION = 1 << 31
CONNECTED = 9  # the socket's file name
DRAINED = 10  # the connection has taken all its input so far

_HEADER = struct.Struct("<BII")  # kind, command number, payload length


def encode(kind: int, number: int, payload: bytes = b"") -> bytes:
    return _HEADER.pack(kind, number, len(payload)) + payload


def words(payload: bytes) -> list[str]:
    return [os.fsdecode(word) for word in payload.split(b"\0")]


class Decoder:
    """Turns a stream that is cut anywhere back into messages."""

    def __init__(self) -> None:
        self._pending = bytearray()

    def feed(self, data: bytes) -> list[tuple[int, int, bytes]]:
        self._pending += data
        messages = []
        while len(self._pending) >= _HEADER.size:
            kind, number, length = _HEADER.unpack_from(self._pending)
            end = _HEADER.size + length
            if len(self._pending) < end:
                break
            messages.append((kind, number, bytes(self._pending[_HEADER.size : end])))
            del self._pending[:end]
        return messages
