# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What the opcodes in opcode_stats mean."""

_RDMAP = (
    "write",
    "read request",
    "read response",
    "send",
    "send with invalidate",
    "send with solicited event",
    "send with solicited event and invalidate",
    "terminate",
)
_SERVICES = {0x00: "RC", 0x20: "UC", 0x60: "UD"}
_PARTS = ("first", "middle", "last", "last with immediate", "only", "only with immediate")
_OPERATIONS = dict(
    enumerate(
        [
            *(f"{verb} {part}" for verb in ("send", "write") for part in _PARTS),
            "read request",
            *(f"read response {part}" for part in ("first", "middle", "last", "only")),
            *("acknowledge", "atomic acknowledge", "compare and swap", "fetch and add"),
        ]
    )
) | {
    0x16: "send last with invalidate",
    0x17: "send only with invalidate",
    0x1C: "flush",
    0x1D: "atomic write",
}


def name(personality: str, opcode: int) -> str:
    if personality == "iwarp":
        return _RDMAP[opcode]
    return f"{_SERVICES[opcode & 0xE0]} {_OPERATIONS[opcode & 0x1F]}"
