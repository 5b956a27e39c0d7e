# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""The packets that a request becomes, worked out from the protocols' specifications."""

from qprnic_lab.counters import Traffic

Opcodes = dict[int, Traffic]

# How many of these RoCE sends depends on timing, since one may cover several requests.
ACKNOWLEDGE = 0x11


def packets(
    protocol: str, operation: str, count: int, size: int, mtu: int = 9000, ipv6: bool = False
) -> tuple[Opcodes, Opcodes]:
    """What the requester sends, and what it receives apart from acknowledgements."""
    once = _iwarp(size, mtu, ipv6) if protocol == "iwarp" else _roce(size, mtu)
    sent, received = (
        {opcode: Traffic(count * row.packets, count * row.octets) for opcode, row in side.items()}
        for side in once[operation]
    )
    return sent, received


def _iwarp(size: int, mtu: int, ipv6: bool) -> dict[str, tuple[Opcodes, Opcodes]]:
    write, read_request, read_response, send = range(4)
    tagged, untagged, read_request_bytes = 14, 18, 46
    tcp_with_timestamps, mpa = 32, 6
    mss = mtu - (40 if ipv6 else 20) - tcp_with_timestamps
    largest = mss - mss % 4 - mpa

    def segments(header: int) -> Traffic:
        count = max(1, -(-size // (largest - header)))
        return Traffic(count, size + count * header)

    return {
        "send": ({send: segments(untagged)}, {}),
        "write": ({write: segments(tagged)}, {}),
        "read": ({read_request: Traffic(1, read_request_bytes)}, {read_response: segments(tagged)}),
    }


def _roce(size: int, mtu: int) -> dict[str, tuple[Opcodes, Opcodes]]:
    bth_and_icrc, reth, aeth = 16, 16, 4
    path_mtu = max(each for each in (256, 512, 1024, 2048, 4096) if each + 96 <= mtu)
    full, tail = divmod(size - 1, path_mtu)
    padded_tail = (tail + 4) // 4 * 4

    def message(first: int, only: int, opening: int, closing: int) -> Opcodes:
        if not full:
            return {only: Traffic(1, bth_and_icrc + opening + padded_tail)}
        rows = {
            first: Traffic(1, bth_and_icrc + opening + path_mtu),
            first + 1: Traffic(full - 1, (full - 1) * (bth_and_icrc + path_mtu)),
            first + 2: Traffic(1, bth_and_icrc + closing + padded_tail),
        }
        return {opcode: row for opcode, row in rows.items() if row.packets}

    return {
        "send": (message(0x00, 0x04, 0, 0), {}),
        "write": (message(0x06, 0x0A, reth, 0), {}),
        "read": ({0x0C: Traffic(1, bth_and_icrc + reth)}, message(0x0D, 0x10, aeth, aeth)),
    }
