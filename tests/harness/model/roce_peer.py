# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The far end of a RoCE connection, played packet by packet through an Ethernet ring.

It shares no code with the adapter, so it also checks the format of the frames.
"""

import socket
import struct
import zlib
from dataclasses import dataclass

from .driver import Driver, make_ready
from .ethernet import Ethernet
from .interface import hw
from .queues import Mr
from .waiting import wait_for

SEND_FIRST, SEND_MIDDLE, SEND_LAST, SEND_ONLY = 0x00, 0x01, 0x02, 0x04
WRITE_FIRST, WRITE_MIDDLE, WRITE_LAST, WRITE_ONLY = 0x06, 0x07, 0x08, 0x0A
READ, READ_FIRST, READ_MIDDLE, READ_LAST, READ_ONLY = 0x0C, 0x0D, 0x0E, 0x0F, 0x10
ACKNOWLEDGE, ATOMIC_ACKNOWLEDGE, COMPARE_SWAP, FETCH_ADD = 0x11, 0x12, 0x13, 0x14
UC, CNP = 0x20, 0x81
ACK, RNR, NAK_SEQUENCE, NAK_INVALID, NAK_ACCESS, NAK_OPERATION = 0x1F, 0x20, 0x60, 0x61, 0x62, 0x63

MTU = 256
PSNS = 1 << 24
# Both directions start at this PSN, so that the PSNs wrap around in nearly every test.
FIRST_PSN = PSNS - 2

_QPN = 0x123456
_BECN = 1 << 30
_ETHERNET, _IP, _UDP, _BTH, _ICRC = 14, 20, 8, 12, 4


@dataclass(frozen=True)
class Packet:
    """`psn` counts from FIRST_PSN, and `body` is all between the BTH and the padding."""

    opcode: int
    psn: int
    body: bytes = b""
    ack_request: bool = False


def reth(mr: Mr, length: int, offset: int = 0) -> bytes:
    return struct.pack(">QII", mr.iova + offset, mr.key, length)


def aeth(syndrome: int = ACK, msn: int = 0) -> bytes:
    return struct.pack(">I", syndrome << 24 | msn)


def answer(psn: int, syndrome: int = ACK, msn: int = 0) -> Packet:
    return Packet(ACKNOWLEDGE, psn, aeth(syndrome, msn))


def _icrc(ip_packet: bytes) -> bytes:
    masked = bytearray(ip_packet)
    # Type of service, time to live, both checksums, and the BTH's congestion bits.
    for offset in (1, 8, 10, 11, _IP + 6, _IP + 7, _IP + _UDP + 4):
        masked[offset] = 0xFF
    return struct.pack("<I", zlib.crc32(b"\xff" * 8 + masked))


class Peer:
    """`qp` is the QP under test, on `adapter`. `station` only lends its Ethernet rings."""

    def __init__(
        self, adapter: Driver, station: Driver, kind: int = hw.QP_RC, **attributes: int
    ) -> None:
        self.adapter, self._station = adapter, station
        self.ethernet = Ethernet(station)
        self.qp = adapter.qp(kind=kind)
        self._attributes = {"mtu": MTU, "send_psn": FIRST_PSN, "recv_psn": FIRST_PSN, **attributes}
        self.reconnect()

    def reconnect(self) -> None:
        self.qp.modify(state=hw.QP_RESET)
        make_ready(self.qp, self._station.address(), _QPN, **self._attributes)

    def encode(self, packet: Packet, tos: int = 0) -> bytes:
        padding = -len(packet.body) % 4
        psn = packet.ack_request << 31 | (FIRST_PSN + packet.psn) % PSNS
        bth = struct.pack(">BBHII", packet.opcode, padding << 4, 0xFFFF, self.qp.number, psn)
        length = _UDP + _BTH + len(packet.body) + padding + _ICRC
        ends = socket.inet_aton(self._station.addr) + socket.inet_aton(self.adapter.addr)
        ip = struct.pack(">BBHHHBB", 0x45, tos, _IP + length, 0, 0x4000, 64, socket.IPPROTO_UDP)
        ip += struct.pack(">H", -int.from_bytes(ip + ends) % 0xFFFF) + ends
        ip += struct.pack(">4H", 0xC000, 4791, length, 0) + bth + packet.body + bytes(padding)
        return self.adapter.mac + self._station.mac + b"\x08\x00" + ip + _icrc(ip)

    def _decode(self, frame: bytes) -> Packet:
        ip = frame[_ETHERNET:-_ICRC]
        assert frame[-_ICRC:] == _icrc(ip)
        opcode, flags, pkey, qpn, psn = struct.unpack_from(">BBHII", ip, _IP + _UDP)
        assert (pkey, qpn) == (0xFFFF, _QPN | _BECN * (opcode == CNP))
        body = ip[_IP + _UDP + _BTH : len(ip) - (flags >> 4 & 3)]
        return Packet(opcode, (psn - FIRST_PSN) % PSNS, body, bool(psn >> 31))

    def take(self) -> list[Packet]:
        """The packets that the QP has sent, once it has nothing more to do."""
        self.qp.settle()
        return [self._decode(frame) for frame in self.ethernet.poll()]

    def exchange(self, *packets: Packet) -> list[Packet]:
        """Sends packets and takes the answers. Up to 16 arrive before the QP can answer any."""
        self.ethernet.send(*map(self.encode, packets))
        return self.take()

    def wait(self, count: int, *packets: Packet) -> list[Packet]:
        """As exchange(), but waits for `count` answers, such as those that a timer sends."""
        taken = self.exchange(*packets)
        wait_for(lambda: taken.extend(self.take()) or len(taken) >= count, f"{count} packets")
        return taken
