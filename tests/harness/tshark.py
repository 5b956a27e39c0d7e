# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Captures, as Wireshark reads them."""

import subprocess
from collections.abc import Sequence
from pathlib import Path

_SECONDS = 300
# These dissectors claim a payload by its first bytes, and then find the test's data malformed.
_GUESSERS = (
    *("smcr_infiniband", "smb_direct_infiniband", "rpcrdma_infiniband", "nvme_rdma", "lnet_ib"),
    *("iser_infiniband", "eth_over_ib", "mellanox_eoib", "sdp_infiniband", "fc_infiniband"),
    *("smb_direct_iwarp", "rpcrdma_iwarp"),
)


def decode(capture: Path, *fields: str, options: Sequence[str] = ()) -> list[dict[str, str]]:
    """These fields of each frame, empty where it has none. Fails if a frame is ill-formed."""
    names = [*fields, "frame.number", "_ws.malformed", "ip.checksum.status"]
    command = [
        *("tshark", "-n", "-r", str(capture), "-o", "ip.check_checksum:TRUE", *options),
        *(word for name in _GUESSERS for word in ("--disable-heuristic", name)),
        *("-T", "fields", *(word for name in names for word in ("-e", name))),
    ]
    done = subprocess.run(command, capture_output=True, text=True, timeout=_SECONDS, check=False)
    assert done.returncode == 0, done.stderr
    frames = [dict(zip(names, line.split("\t"), strict=True)) for line in done.stdout.splitlines()]
    bad = [f for f in frames if f["_ws.malformed"] or f["ip.checksum.status"] not in ("", "1")]
    assert not bad, f"{len(bad)} frames of {capture} are ill-formed, as is {bad[0]}"
    return frames


Opcodes = dict[int, tuple[int, int]]


def _add(total: Opcodes, opcode: int, length: int) -> None:
    packets, octets = total.get(opcode, (0, 0))
    total[opcode] = packets + 1, octets + length


def roce_opcodes(capture: Path, mac: str) -> tuple[Opcodes, Opcodes]:
    """Packets and bytes for each opcode, to this station and from it."""
    udp_header = 8
    frames = decode(capture, "eth.dst", "eth.src", "infiniband.bth.opcode", "udp.length")
    totals: tuple[Opcodes, Opcodes] = {}, {}
    for frame in frames:
        for total, end in zip(totals, ("eth.dst", "eth.src"), strict=True):
            if frame["infiniband.bth.opcode"] and frame[end] == mac:
                opcode = int(frame["infiniband.bth.opcode"])
                _add(total, opcode, int(frame["udp.length"]) - udp_header)
    return totals


def iwarp_opcodes(capture: Path, mac: str) -> tuple[Opcodes, Opcodes]:
    """DDP segments and their bytes for each RDMAP opcode, to this station and from it."""
    settings = ("check_checksum", "try_heuristic_first", "reassemble_out_of_order")
    options = [word for name in settings for word in ("-o", f"tcp.{name}:TRUE")]
    per_segment = ("iwarp_rdma.opcode", "iwarp_mpa.ulpdulength")
    frames = decode(
        capture, "eth.dst", "eth.src", "tcp.checksum.status", *per_segment, options=options
    )
    totals: tuple[Opcodes, Opcodes] = {}, {}
    for frame in frames:
        assert frame["tcp.checksum.status"] in ("", "1"), frame
        for total, end in zip(totals, ("eth.dst", "eth.src"), strict=True):
            if frame[per_segment[0]] and frame[end] == mac:
                for opcode, length in zip(*(frame[f].split(",") for f in per_segment), strict=True):
                    _add(total, int(opcode, 0), int(length))
    return totals
