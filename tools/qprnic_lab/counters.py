# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""Every counter view of a guest's card, read at once, and the sums that must hold between them."""

import re
import time
from dataclasses import dataclass, field
from typing import NamedTuple

from .cards import Card, require_card
from .guest import Counters, Guest
from .messages import LabError

_SEPARATOR = "=== next view ==="
_REST_SECONDS = 60
# The unit of the standard port counters port_rcv_data and port_xmit_data.
WORD_BYTES = 4


class Traffic(NamedTuple):
    packets: int
    octets: int


@dataclass(frozen=True)
class Snapshot:
    """The views as the user sees them. The properties give them as numbers."""

    interrupts: str = field(compare=False)
    ethtool: str = field(compare=False)
    rdma_statistic: str
    opcode_stats: str
    tx_opcode_stats: str
    ctx_stats: str
    port_counters: str
    cm_ids: str
    # ethtool's standard groups, and then the interface's counts of packets.
    ethtool_groups: str = field(compare=False, default="")

    @property
    def hw(self) -> dict[str, int]:
        return Counters.parse(self.rdma_statistic)

    @property
    def eth(self) -> dict[str, int]:
        return named_numbers(self.ethtool)

    @property
    def groups(self) -> dict[str, int]:
        """The group eth-mac, or nothing if a frame has passed since `ethtool` was read."""
        later, eth = named_numbers(self.ethtool_groups.replace("eth-mac-", "")), self.eth
        packets = {name: later.pop(name, None) for name in ("rx_packets", "tx_packets")}
        return later if all(eth[f"eth_{name}"] == packets[name] for name in packets) else {}

    @property
    def pma(self) -> dict[str, int]:
        return named_numbers(self.port_counters)

    @property
    def contexts(self) -> dict[int, int]:
        return {int(name): value for name, value in named_numbers(self.ctx_stats).items()}

    @property
    def rx_opcodes(self) -> dict[int, Traffic]:
        return _opcodes(self.opcode_stats)

    @property
    def tx_opcodes(self) -> dict[int, Traffic]:
        return _opcodes(self.tx_opcode_stats)

    @property
    def listeners(self) -> int:
        return self.cm_ids.count("state LISTEN")


@dataclass(frozen=True)
class Sum:
    """One quantity, as each of several views gives it."""

    quantity: str
    views: dict[str, int]

    @property
    def holds(self) -> bool:
        return len(set(self.views.values())) == 1

    def __str__(self) -> str:
        terms = ", ".join(f"{view} {value}" for view, value in self.views.items())
        return f"{self.quantity}: {terms}"


def named_numbers(text: str) -> dict[str, int]:
    """From lines of "name: number", as ethtool -S prints them."""
    pairs = re.findall(r"^\s*(\w+):\s*(\d+)$", text, re.MULTILINE)
    return {name: int(value) for name, value in pairs}


def _opcodes(text: str) -> dict[int, Traffic]:
    rows = re.findall(r"^([0-9a-f]{2}) (\d+)/(\d+)$", text, re.MULTILINE)
    return {int(opcode, 16): Traffic(int(packets), int(octets)) for opcode, packets, octets in rows}


def read(guest: Guest, card: Card | None = None) -> Snapshot:
    """Every counter view of `card`, by default the guest's first."""
    card = card or guest.cards[0]
    require_card(card.driver, "counters.read()")
    debugfs = f"/sys/kernel/debug/qprnic/{card.pci}"
    port = f"/sys/class/infiniband/{card.dev}/ports/1"
    # In the order of Snapshot's fields.
    commands = (
        f"grep -E 'CPU0|qprnic.*{card.pci}' /proc/interrupts",
        f"ethtool -S {card.netdev}",
        f"rdma statistic show link {card.dev}/1",
        f"cat {debugfs}/opcode_stats",
        f"cat {debugfs}/tx_opcode_stats",
        f"cat {debugfs}/ctx_stats",
        f"cd {port}/counters; grep . port_{{rcv,xmit}}_{{packets,data}}",
        f"rdma resource show cm_id link {card.dev}",
        f"ethtool -S {card.netdev} --groups eth-mac; cd /sys/class/net/{card.netdev}/statistics; "
        'for name in {rx,tx}_packets; do read -r count <$name; echo "$name: $count"; done',
    )
    script = "set -e; " + f"; echo {_SEPARATOR}; ".join(commands)
    return Snapshot(*guest.system.output(script).split(f"{_SEPARATOR}\n"))


def read_at_rest(guest: Guest, card: Card | None = None) -> Snapshot:
    """A snapshot during which no RDMA counter moved, since its views are read one by one."""
    deadline = time.monotonic() + _REST_SECONDS
    previous = read(guest, card)
    while (current := read(guest, card)) != previous:
        if time.monotonic() > deadline:
            raise LabError(f"the counters of {guest} still moved after {_REST_SECONDS} s")
        previous = current
    return current


def sums(snapshot: Snapshot) -> list[Sum]:
    """What must agree within one card at rest."""
    received = _direction_sums(snapshot, "received", "rx", "rcv", snapshot.rx_opcodes)
    received[0].views["ctx_stats"] = sum(snapshot.contexts.values())
    sent = _direction_sums(snapshot, "sent", "tx", "xmit", snapshot.tx_opcodes)
    totals = [*_total_sums(snapshot, "received", "rx"), *_total_sums(snapshot, "sent", "tx")]
    eth = snapshot.eth
    # On RoCE, listeners are the kernel's own and the driver never sees them.
    if "cm_listens_created" not in eth:
        return [*received, *sent, *totals]
    listeners = {
        "cm_listens_created - destroyed": eth["cm_listens_created"] - eth["cm_listens_destroyed"],
        "rdma resource": snapshot.listeners,
    }
    return [*received, *sent, *totals, Sum("live listeners", listeners)]


def _total_sums(snapshot: Snapshot, verb: str, way: str) -> list[Sum]:
    eth, groups, found = snapshot.eth, snapshot.groups, []
    for unit, hw_unit, standard_unit in (
        ("packets", "pkts", "Frames"),
        ("bytes", "bytes", "Octets"),
    ):
        ethernet, queue = f"eth_{way}_{unit}", f"{way}0_{unit}"
        rdma, total = f"rdma_{way}_{unit}", f"total_{way}_{unit}"
        views = {
            total: eth[total],
            f"{ethernet} + {way}_{hw_unit}": eth[ethernet] + snapshot.hw[f"{way}_{hw_unit}"],
            f"{queue} + {rdma}": eth[queue] + eth[rdma],
        }
        if groups:
            standard = f"{standard_unit}{'Received' if way == 'rx' else 'Transmitted'}OK"
            views[standard] = groups[standard]
        found.append(Sum(f"all {unit} {verb}", views))
    return found


def _direction_sums(
    snapshot: Snapshot, verb: str, hw_prefix: str, pma_infix: str, opcodes: dict[int, Traffic]
) -> list[Sum]:
    debugfs = "opcode_stats" if hw_prefix == "rx" else "tx_opcode_stats"
    hw_packets, hw_bytes = f"{hw_prefix}_pkts", f"{hw_prefix}_bytes"
    pma_packets, pma_words = f"port_{pma_infix}_packets", f"port_{pma_infix}_data"
    hw, pma = snapshot.hw, snapshot.pma
    packets = sum(row.packets for row in opcodes.values())
    octets = sum(row.octets for row in opcodes.values())
    return [
        Sum(
            f"packets {verb}",
            {debugfs: packets, hw_packets: hw[hw_packets], pma_packets: pma[pma_packets]},
        ),
        Sum(f"bytes {verb}", {debugfs: octets, hw_bytes: hw[hw_bytes]}),
        Sum(
            f"words {verb}",
            {f"{hw_bytes} / {WORD_BYTES}": hw[hw_bytes] // WORD_BYTES, pma_words: pma[pma_words]},
        ),
    ]


def sums_between(sender: Snapshot, receiver: Snapshot) -> list[Sum]:
    """What must agree between two cards that have spoken to each other alone, without loss."""
    return [
        Sum(
            f"{unit} on the wire",
            {
                f"tx_{name}": sender.hw[f"tx_{name}"],
                f"the peer's rx_{name}": receiver.hw[f"rx_{name}"],
            },
        )
        for unit, name in (("packets", "pkts"), ("bytes", "bytes"))
    ]
