# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""qprnic-lab demo, behind "make run": traffic between two guests, then counters that add up."""

import json
import textwrap

from .. import counters
from ..cards import Card
from ..config import Config
from ..counters import Snapshot, Sum
from ..guest import Guest
from ..lab import Lab
from ..report import say
from ..workloads import run_pair, run_perftest
from .run import verdict

_PINGS = 100
_WRITES = 200
_WRITE_BYTES = 1 << 20
_TITLES = {"roce": "RoCEv2", "iwarp": "iWARP"}


def main(kernel: str) -> int:
    say("building, then booting two guests")
    with Lab(Config(guests=2, kernel=kernel, protocol="both")) as lab:
        server, client = lab.guests
        _heading(f"Two guests on Linux {lab.kernel.release}, each with two emulated cards")
        for guest in lab.guests:
            for card in guest.cards:
                _show(f"{_name(card)}: PCI {card.pci}, {card.dev}, {card.netdev}, {card.addr}")
        groups: dict[str, list[Sum]] = {}
        for served, calling in zip(server.cards, client.cards, strict=True):
            _move_data(server, client, served)
            ours = counters.read_at_rest(server, served)
            theirs = counters.read_at_rest(client, calling)
            _show_views(server, served, ours)
            groups |= _sums(served, ours, theirs) | _sums(calling, theirs, ours)
        wrong = _show_sums(groups)
        problems = lab.problems()
    return verdict([(1, f"views differ on {total}") for total in wrong], problems)


def _name(card: Card) -> str:
    return f"guest {card.guest_number}, {_TITLES[card.personality]}"


def _heading(text: str) -> None:
    print(f"\n== {text}", flush=True)


def _show(text: str) -> None:
    print(textwrap.indent(text.rstrip(), "   "), flush=True)


def _move_data(server: Guest, client: Guest, card: Card) -> None:
    title = _TITLES[card.personality]
    rping = f"rping -V -C {_PINGS} -S 4096 -a {card.addr}"
    _heading(f"{title}, {rping}: sends, reads and writes from {client} to {server}")
    run_pair(server, f"{rping} -s", client, f"{rping} -c")
    _show(f"{_PINGS} round trips, and every byte came back as it was sent")

    write_bw = f"ib_write_bw -R -F -s {_WRITE_BYTES} -n {_WRITES}"
    _heading(f"{title}, {write_bw}: RDMA writes from {client} into {server}")
    result = run_perftest(server, client, f"{write_bw} -d {card.dev}", card.addr)
    lines = result.stdout.splitlines()
    header = next(index for index, line in enumerate(lines) if "#bytes" in line)
    _show("\n".join(line.strip() for line in lines[header : header + 2]))


def _show_views(guest: Guest, card: Card, snapshot: Snapshot) -> None:
    where = _name(card)
    _heading(f"{where}, /proc/interrupts: one vector for control, one for each notification queue")
    _show(snapshot.interrupts)
    _heading(f"{where}, rdma statistic show: the port's hardware counters")
    _show(_in_columns(snapshot.hw))
    _heading(f"{where}, ethtool -S {card.netdev}: Ethernet and the driver's own counters")
    _show(_in_columns(snapshot.eth))
    (stats,) = json.loads(guest.output(["qprnicctl", "--json", "stats", card.adapter]))["ports"]
    for name, rows, meanings, verb in (
        ("opcode_stats", snapshot.rx_opcodes, stats["rx_opcodes"], "received"),
        ("tx_opcode_stats", snapshot.tx_opcodes, stats["tx_opcodes"], "sent"),
    ):
        _heading(f"{where}, debugfs {name}: packets/bytes {verb}, by opcode")
        for opcode, row in rows.items():
            meaning = meanings[f"{opcode:#04x}"]["name"]
            _show(f"{opcode:02x} {row.packets}/{row.octets}".ljust(24) + meaning)
    _heading(f"{where}, debugfs ctx_stats: packets received, by context")
    _show(snapshot.ctx_stats)
    _heading(f"{where}, sysfs counters/: the standard port counters, with data in 4-byte words")
    _show(_in_columns(snapshot.pma))


def _in_columns(values: dict[str, int]) -> str:
    width = max(map(len, values))
    cells = [f"{name:{width}} {value:>11}" for name, value in values.items()]
    return "\n".join("     ".join(cells[index : index + 2]) for index in range(0, len(cells), 2))


def _sums(card: Card, own: Snapshot, peer: Snapshot) -> dict[str, list[Sum]]:
    title = f"{_name(card)}: do its views agree, and did its peer receive what it sent?"
    return {title: [*counters.sums(own), *counters.sums_between(own, peer)]}


def _show_sums(groups: dict[str, list[Sum]]) -> list[Sum]:
    """Returns those that do not hold."""
    for title, totals in groups.items():
        _heading(title)
        for total in totals:
            _show(f"{'yes' if total.holds else 'NO ':4} {total}")
    print(flush=True)
    return [total for totals in groups.values() for total in totals if not total.holds]
