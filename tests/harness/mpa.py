# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""An iWARP peer that says just what a test tells it to, over Linux's TCP and a tap."""

import contextlib
import ctypes
import functools
import os
import socket
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pytest

from qprnic_lab import build_root

from .control import FLAGS
from .model.daemon import Daemon
from .model.driver import Driver
from .model.fixtures import Launcher
from .model.interface import hw
from .model.queues import Qp
from .model.waiting import SECONDS

REQUEST, REPLY = b"MPA ID Req Frame", b"MPA ID Rep Frame"
MARKERS, CRC, REJECTED, ENHANCED = 0x80, 0x40, 0x20, 0x10
# The first two flags share a field with the IRD, and the next two with the ORD.
PEER_TO_PEER, RTR_SEND = 0x8000, 0x4000
RTR_WRITE, RTR_READ = 0x8000, 0x4000
WRITE, READ, RESPONSE, SEND, TERMINATE = 0, 1, 2, 3, 7

PORT = 7000
MAC = bytes.fromhex("02000000aa01")
ADDR, ADDR6 = "10.71.0.100", "fd71::100"
ADAPTER_ADDR6 = "fd71::1"


@functools.cache
def _crc_of_byte(value: int) -> int:
    for _ in range(8):
        value = value >> 1 ^ (0x82F63B78 if value & 1 else 0)
    return value


def crc32c(data: bytes) -> int:
    crc = 0xFFFFFFFF
    for byte in data:
        crc = crc >> 8 ^ _crc_of_byte((crc ^ byte) & 0xFF)
    return crc ^ 0xFFFFFFFF


def startup_frame(key: bytes, flags: int = CRC, revision: int = 1, data: bytes = b"") -> bytes:
    return struct.pack("!16sBBH", key, flags, revision, len(data)) + data


def enhanced(key: bytes, ird: int = 16, ord: int = 16, data: bytes = b"", flags: int = 0) -> bytes:
    return startup_frame(key, CRC | ENHANCED | flags, 2, struct.pack("!HH", ird, ord) + data)


def fpdu(segment: bytes) -> bytes:
    covered = struct.pack("!H", len(segment)) + segment + bytes(-(len(segment) + 2) % 4)
    return covered + struct.pack("<I", crc32c(covered))


def tagged(opcode: int, key: int, offset: int, data: bytes = b"", last: bool = True) -> bytes:
    return struct.pack("!BBIQ", 0x81 | last << 6, 0x40 | opcode, key, offset) + data


def untagged(opcode: int, msn: int, data: bytes = b"", offset: int = 0, last: bool = True) -> bytes:
    queue = {READ: 1, TERMINATE: 2}.get(opcode, 0)
    return struct.pack("!BB4xIII", 0x01 | last << 6, 0x40 | opcode, queue, msn, offset) + data


def read_request(msn: int, size: int, key: int, offset: int, sink_key: int = 1) -> bytes:
    return untagged(READ, msn, struct.pack("!IQIIQ", sink_key, 0, size, key, offset))


def terminate(cause: int, quoted: int = 0, quote: bytes = b"") -> bytes:
    return untagged(TERMINATE, 1, struct.pack("!HH", cause, quoted) + quote)


class Stream:
    def __init__(self, tcp: socket.socket) -> None:
        self.tcp = tcp
        tcp.settimeout(SECONDS)
        tcp.setsockopt(socket.SOL_TCP, socket.TCP_NODELAY, 1)

    def write(self, data: bytes) -> None:
        self.tcp.sendall(data)

    def send(self, *segments: bytes) -> None:
        self.write(b"".join(map(fpdu, segments)))

    def _read(self, length: int) -> bytes:
        data = b""
        while len(data) < length:
            more = self.tcp.recv(length - len(data))
            assert more, f"the stream ended after {data!r}"
            data += more
        return data

    def startup_frame(self) -> bytes:
        header = self._read(20)
        return header + self._read(int.from_bytes(header[18:], "big"))

    def segment(self) -> bytes:
        """Reads the next segment, whose padding and CRC must be right."""
        field = self._read(2)
        length = int.from_bytes(field, "big")
        rest = self._read(length + -(length + 2) % 4 + 4)
        assert field + rest == fpdu(rest[:length])
        return rest[:length]

    def has_ended(self) -> bool:
        """Waits, and says whether the end of the stream is what comes next."""
        return self.tcp.recv(1) == b""

    def is_silent(self) -> bool:
        self.tcp.settimeout(0.1)
        try:
            self.tcp.recv(1, socket.MSG_PEEK)
        except TimeoutError:
            return True
        finally:
            self.tcp.settimeout(SECONDS)
        return False


@dataclass
class Outside:
    """An adapter that listens on PORT, and the peer at the other end of its tap."""

    daemon: Daemon
    driver: Driver
    namespace: build_root.Namespace
    _sockets: contextlib.ExitStack

    def new_socket(self, *arguments: int) -> socket.socket:
        with open("/proc/thread-self/ns/net") as home, open(self.namespace.path) as there:
            os.setns(there.fileno())
            try:
                made = self._sockets.enter_context(socket.socket(*arguments))
            finally:
                os.setns(home.fileno())
        made.settimeout(SECONDS)
        return made

    def dial(self, address: str | None = None, mss: int = 0) -> Stream:
        tcp = self.new_socket(socket.AF_INET6 if address and ":" in address else socket.AF_INET)
        tcp.setsockopt(socket.SOL_TCP, socket.TCP_MAXSEG, mss)
        tcp.connect((address or self.driver.addr, PORT))
        return Stream(tcp)

    def request(self, frame: bytes, **dialling: object) -> tuple[Stream, ctypes.Structure]:
        stream = self.dial(**dialling)
        stream.write(frame)
        return stream, self.driver.event(hw.EVENT_CONNECT_REQUEST)

    def accept(self, request: ctypes.Structure, **param: object) -> Qp:
        qp = self.driver.qp()
        self.driver.accept(request.id, qp, **param)
        assert self.driver.event(hw.EVENT_ESTABLISHED).id == request.id
        return qp

    def establish(self, **dialling: object) -> tuple[Stream, Qp]:
        """The peer initiates, and is the first that may send."""
        stream, request = self.request(enhanced(REQUEST), **dialling)
        qp = self.accept(request)
        assert stream.startup_frame() == enhanced(REPLY)
        return stream, qp

    @functools.cached_property
    def _listener(self) -> socket.socket:
        listener = self.new_socket()
        listener.bind((ADDR, PORT))
        listener.listen()
        return listener

    def answer(self) -> Stream:
        return Stream(self._sockets.enter_context(self._listener.accept()[0]))

    def be_called(self, **param: object) -> tuple[Stream, Qp]:
        """The adapter initiates, and its request is the next thing to read."""
        assert self._listener
        qp = self.driver.qp()
        self.driver.connect(qp, ADDR, PORT, MAC, **param)
        return self.answer(), qp

    def close_reason(self) -> int:
        return self.driver.event(hw.EVENT_CLOSED).connection.reason


@contextlib.contextmanager
def behind_tap(qprnicd: Launcher, prefix: Sequence[str] = ()) -> Iterator[Outside]:
    with build_root.network_namespace() as namespace, contextlib.ExitStack() as sockets:
        namespace.ip("tuntap add tap mode tap user 0")
        namespace.run("tee", "/proc/sys/net/ipv6/conf/tap/disable_ipv6", feed="0")
        daemon = qprnicd(
            "iwarp", flags=["--tap", "tap", *FLAGS], prefix=[*namespace.prefix, *prefix]
        )
        driver = daemon.driver(0)
        driver.more_addresses.append(ADAPTER_ADDR6)
        driver.listen(PORT)
        namespace.ip(
            f"link set tap address {MAC.hex(':')} mtu {hw.MAX_MTU} txqueuelen 20000 up",
            f"address add {ADDR}/24 dev tap",
            f"address add {ADDR6}/64 dev tap nodad",
            f"neighbour add {driver.addr} lladdr {driver.mac.hex(':')} dev tap",
            f"neighbour add {ADAPTER_ADDR6} lladdr {driver.mac.hex(':')} dev tap",
        )
        yield Outside(daemon, driver, namespace, sockets)


@pytest.fixture
def outside(qprnicd: Launcher) -> Iterator[Outside]:
    with behind_tap(qprnicd) as made:
        yield made
