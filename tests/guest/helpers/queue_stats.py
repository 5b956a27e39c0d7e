# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Runs in a guest, and prints an interface's queue statistics. Debian has no tool for them."""

import json
import socket
import struct
import sys
from collections.abc import Iterator

_NETLINK_GENERIC, _CONTROLLER, _GET_FAMILY, _FAMILY_ID, _FAMILY_NAME = 16, 16, 3, 1, 2
_REQUEST, _DUMP = 0x1, 0x300
_QSTATS_GET, _IFINDEX, _SCOPE = 12, 1, 4
# From linux/netdev.h. Any other attribute is printed under its number.
_NAMES = {
    **{2: "queue-type", 3: "queue-id", 8: "rx-packets", 9: "rx-bytes", 10: "tx-packets"},
    **{11: "tx-bytes", 12: "rx-alloc-fail", 13: "rx-hw-drops", 14: "rx-hw-drop-overruns"},
    **{24: "tx-hw-drops", 25: "tx-hw-drop-errors", 33: "tx-stop", 34: "tx-wake"},
}


def _records(data: bytes, header: str) -> Iterator[tuple[int, bytes]]:
    """Messages and attributes both begin with their length and their type."""
    while data:
        length, kind = struct.unpack_from(header, data)
        yield kind, data[struct.calcsize(header) : length]
        data = data[length + -length % 4 :]


def _ask(family: int, command: int, flags: int, attributes: dict[int, bytes]) -> list[dict]:
    body = struct.pack("BBxx", command, 1)
    for kind, value in attributes.items():
        body += struct.pack("HH", 4 + len(value), kind) + value + bytes(-len(value) % 4)
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_GENERIC) as link:
        link.send(struct.pack("IHH8x", 16 + len(body), family, _REQUEST | flags) + body)
        messages = _records(link.recv(1 << 16), "IH10x")
    return [dict(_records(body[4:], "HH")) for kind, body in messages if kind == family]


def main() -> None:
    (family,) = _ask(_CONTROLLER, _GET_FAMILY, 0, {_FAMILY_NAME: b"netdev\0"})
    number = int.from_bytes(family[_FAMILY_ID], sys.byteorder)
    interface = {_IFINDEX: struct.pack("I", socket.if_nametoindex(sys.argv[1]))}
    scopes = {"device": interface, "queues": interface | {_SCOPE: struct.pack("I", 1)}}
    answer = {
        scope: [
            {
                _NAMES.get(kind, kind): int.from_bytes(value, sys.byteorder)
                for kind, value in row.items()
                if kind != _IFINDEX
            }
            for row in _ask(number, _QSTATS_GET, _DUMP, attributes)
        ]
        for scope, attributes in scopes.items()
    }
    print(json.dumps(answer))


if __name__ == "__main__":
    main()
