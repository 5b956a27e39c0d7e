# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The messages between the lab and a guest's agent, over one virtio-serial port.

agent/frames.h repeats the numbers for the programs in a guest.
"""

import os
import struct
from collections.abc import Callable

PORT_NAME = "qprnic.agent"  # init repeats it
# The agent passes connections to these on to the host: to qprnicd, and to the lab.
CONTROL_SOCKET = "/run/qprnic/control"
LAB_SOCKET = "/run/qprnic/lab"
# The store of providers, and its socket's path from the agent's folder.
PROVIDERS, PROVIDER_SERVICE = "/run/qprnic/providers", "providers/socket"
USERS_ROOT = "/user-root"

# To the agent
START = 1  # the command's words, joined by NULs
START_ON_TERMINAL = 2
INPUT = 3  # empty at the end of input
SIGNAL = 4  # its number, in decimal
SYNC = 11  # the agent sends the kernel's log so far, and then EXIT with the taint flags
# To qprnic-wake, before there is an agent
HELLO = 13  # it answers with the same
WAKE = 14  # the time in nanoseconds, in 8 bytes; 32 random bytes; and the settings for init
# From the agent
READY = 5
STDOUT = 6
STDERR = 7
EXIT = 8  # the status as a shell would give it, in decimal
KERNEL_LOG = 12  # records of /dev/kmsg; empty where some were lost
# A connection to a socket is like a command that starts by itself, numbered from here on.
FIRST_CONNECTION = 1 << 31
CONNECTED = 9  # the socket's file name
# Both ways
DRAINED = 10  # so many more bytes of the command's input or output were passed on, in decimal

# A sender waits while it has this many bytes of a command under way that are not yet DRAINED.
WINDOW = 1 << 20

_HEADER = struct.Struct("<BII")  # kind, command number, payload length


def encode(kind: int, number: int, payload: bytes = b"") -> bytes:
    return _HEADER.pack(kind, number, len(payload)) + payload


def words(payload: bytes) -> list[str]:
    return [os.fsdecode(word) for word in payload.split(b"\0")]


class Acknowledger:
    """Sends DRAINED for one stream, but so seldom that most commands need none."""

    def __init__(self) -> None:
        self._bytes = 0

    def add(self, count: int, send: Callable[[int, bytes], object]) -> None:
        self._bytes += count
        if self._bytes >= WINDOW // 4:
            send(DRAINED, b"%d" % self._bytes)
            self._bytes = 0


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
