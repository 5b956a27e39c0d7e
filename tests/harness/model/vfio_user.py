# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The part of a vfio-user client that QEMU uses for this card."""

import os
import socket
import struct
from collections.abc import Sequence
from pathlib import Path

from .waiting import SECONDS

VERSION, DMA_MAP, DMA_UNMAP = 1, 2, 3
SET_IRQS, REGION_READ, REGION_WRITE, DEVICE_RESET = 8, 9, 10, 13
CONFIG_REGION = 7
HEADER = struct.Struct("<HHIII")
ACCESS = struct.Struct("<QII")

_ERROR_FLAG = 0x20
_READ_AND_WRITE = 3
_MSIX = 2
_TRIGGER_BY_EVENTFD = 1 << 5 | 1 << 2


def message(command: int, body: bytes = b"") -> bytes:
    return HEADER.pack(0, command, HEADER.size + len(body), 0, 0) + body


def connect(path: Path) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(SECONDS)
    connection.connect(str(path))
    return connection


class Client:
    """Every request waits for its reply, and a refusal raises OSError."""

    def __init__(self, path: Path) -> None:
        self.socket = connect(path)
        self.request(VERSION, struct.pack("<HH", 0, 0) + b'{"capabilities":{}}\0')

    def request(self, command: int, body: bytes = b"", descriptors: Sequence[int] = ()) -> bytes:
        socket.send_fds(self.socket, [message(command, body)], descriptors)
        return self.reply()

    def reply(self) -> bytes:
        _, _, size, flags, error = HEADER.unpack(self._receive(HEADER.size))
        body = self._receive(size - HEADER.size)
        if flags & _ERROR_FLAG:
            raise OSError(error, os.strerror(error))
        return body

    def _receive(self, length: int) -> bytes:
        data = b""
        while len(data) < length:
            if not (more := self.socket.recv(length - len(data))):
                raise ConnectionError("qprnicd hung up")
            data += more
        return data

    def read(self, region: int, offset: int, length: int = 4) -> int:
        reply = self.request(REGION_READ, ACCESS.pack(offset, region, length))
        return int.from_bytes(reply[ACCESS.size :], "little")

    def write(self, region: int, offset: int, value: int, length: int = 4) -> None:
        data = value.to_bytes(length, "little")
        self.request(REGION_WRITE, ACCESS.pack(offset, region, length) + data)

    def map(self, addr: int, size: int, descriptor: int | None, offset: int = 0) -> None:
        """With no descriptor, this announces RAM that is not shared."""
        body = struct.pack("<IIQQQ", 32, _READ_AND_WRITE, offset, addr, size)
        self.request(DMA_MAP, body, [] if descriptor is None else [descriptor])

    def unmap(self, addr: int, size: int) -> None:
        self.request(DMA_UNMAP, struct.pack("<IIQQ", 24, 0, addr, size))

    def set_vector(self, vector: int, eventfd: int) -> None:
        body = struct.pack("<5I", 20, _TRIGGER_BY_EVENTFD, _MSIX, vector, 1)
        self.request(SET_IRQS, body, [eventfd])
