# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""qprnic-lab demo, behind "make run": traffic between two guests, then counters that add up."""

import json
import re
import textwrap
from collections.abc import Callable
from dataclasses import dataclass

from .. import counters
from ..cards import Card
from ..config import Config
from ..counters import Snapshot, Sum
from ..guest import Guest
from ..lab import Lab
from ..messages import progress
from ..paths import CACHE, CHECKOUT, on_host
from ..workloads import run_pair, run_perftest
from .run import verdict

_PINGS = 100
_WRITES = 200
_WRITE_BYTES = 1 << 20
_TITLES = {"roce": "RoCEv2", "iwarp": "iWARP"}


@dataclass(frozen=True)
class _Outcome:
    """The traffic and the counters of one protocol, from the side of the server's card."""

    title: str
    mebibytes_a_second: float
    own: Snapshot
    peer: Snapshot
    sums: dict[str, list[Sum]]  # under their headings
    views: str


def main(config: Config, full: bool) -> int:
    with Lab(Config(guests=2, protocol="both", kernel=config.kernel, accel=config.accel)) as lab:
        server, client = lab.guests
        outcomes = [_exercise(server, client, card) for card in server.cards]
        problems = lab.problems()
    views = "".join(outcome.views for outcome in outcomes)
    views += "".join(_sums_text(outcome.sums) for outcome in outcomes)
    (lab.logs / "views.txt").write_text(views)
    totals = [total for each in outcomes for group in each.sums.values() for total in group]
    wrong = [total for total in totals if not total.holds]
    print(views if full else "", _summary(lab, outcomes, len(totals), wrong), sep="", flush=True)
    return verdict([(1, f"views differ on {total}") for total in wrong], problems)


def _exercise(server: Guest, client: Guest, card: Card) -> _Outcome:
    title = _TITLES[card.protocol]
    progress.step(f"moving data over {title}, and reading the counters")
    rping = f"rping -V -C {_PINGS} -S 4096 -a {card.addr}"
    run_pair(server, f"{rping} -s", client, f"{rping} -c")
    write_bw = f"ib_write_bw -R -F -s {_WRITE_BYTES} -n {_WRITES} -d {card.dev}"
    table = run_perftest(server, client, write_bw, card.addr).stdout.partition("#bytes")[2]
    _size, _count, _peak, average, *_ = table.splitlines()[1].split()

    calling = client.cards[card.index]
    own, peer = counters.read_at_rest(server, card), counters.read_at_rest(client, calling)
    sums = _sums(card, own, peer) | _sums(calling, peer, own)
    return _Outcome(title, float(average), own, peer, sums, _views_text(server, card, own))


def _interrupts(snapshot: Snapshot) -> int:
    """The card's interrupts, summed over all vectors and CPUs."""
    rows = re.findall(r"^ *\d+:((?: +\d+\b)+)", snapshot.interrupts, re.MULTILINE)
    return sum(int(count) for row in rows for count in row.split())


def _summary(lab: Lab, outcomes: list[_Outcome], checked: int, wrong: list[Sum]) -> str:
    """The results, short enough for a terminal of 80 by 24."""

    def row(label: str, cell: Callable[[_Outcome], object]) -> str:
        return f"{label:56}" + "".join(f"{cell(outcome)!s:>11}" for outcome in outcomes)

    def packets(outcome: _Outcome) -> int:
        return sum(opcode.packets for opcode in outcome.own.rx_opcodes.values())

    program = "qprnic-lab" if CHECKOUT.is_relative_to(CACHE) else "tools/qprnic-lab"
    lines = [
        f"\nTwo guests on Linux {lab.kernel.release}, each with two emulated cards\n",
        row("Data that guest 2 sent to guest 1", lambda o: o.title),
        row("  rping: round trips with every byte checked", lambda _: _PINGS),
        # perftest gives 0 if a pause of the guest has upset its calibration of the clock.
        row("  ib_write_bw: MiB/s in 1 MiB writes", lambda o: round(o.mebibytes_a_second) or "?"),
        "",
        row("The packets that arrived, in each view", lambda o: o.title),
        row("  rdma statistic show: rx_pkts", lambda o: o.own.hw["rx_pkts"]),
        row("  sysfs: port_rcv_packets", lambda o: o.own.pma["port_rcv_packets"]),
        row("  debugfs: opcode_stats, summed", packets),
        row("  guest 2's rdma statistic show: tx_pkts", lambda o: o.peer.hw["tx_pkts"]),
        "\nThe driver's own counts",
        row("  ethtool -S: cm_listens_created", lambda o: o.own.eth.get("cm_listens_created", "-")),
        row("  /proc/interrupts: MSI-X interrupts", lambda o: _interrupts(o.own)),
        f"\n{checked - len(wrong)} of {checked} sums between the views hold.",
        *(f"  NO  {total}" for total in wrong),
        on_host(f"Every view, whole:  {lab.logs / 'views.txt'}"),
        f"Next, try:          {program} shell --guests 2",
    ]
    return "\n".join(lines)


def _name(card: Card) -> str:
    return f"guest {card.guest_number}, {_TITLES[card.protocol]}"


def _section(heading: str, body: str) -> str:
    return f"\n== {heading}\n{textwrap.indent(body.rstrip(), '   ')}\n"


def _views_text(guest: Guest, card: Card, snapshot: Snapshot) -> str:
    (stats,) = json.loads(guest.output(["qprnicctl", "--json", "stats", card.adapter]))["ports"]

    def opcodes(rows: dict[int, counters.Traffic], key: str) -> str:
        return "\n".join(
            f"{opcode:02x} {row.packets}/{row.octets}".ljust(24)
            + stats[key][f"{opcode:#04x}"]["name"]
            for opcode, row in rows.items()
        )

    views = {
        "the card": f"PCI {card.pci}, {card.dev}, {card.netdev}, {card.addr}",
        "/proc/interrupts: one vector for control, one for each notification queue": (
            snapshot.interrupts
        ),
        "rdma statistic show: the port's hardware counters": _in_columns(snapshot.hw),
        f"ethtool -S {card.netdev}: Ethernet and the driver's own counters": (
            _in_columns(snapshot.eth)
        ),
        "debugfs opcode_stats: packets/bytes received, by opcode": (
            opcodes(snapshot.rx_opcodes, "rx_opcodes")
        ),
        "debugfs tx_opcode_stats: packets/bytes sent, by opcode": (
            opcodes(snapshot.tx_opcodes, "tx_opcodes")
        ),
        "debugfs ctx_stats: packets received, by context": snapshot.ctx_stats,
        "sysfs counters/: the standard port counters, with data in 4-byte words": (
            _in_columns(snapshot.pma)
        ),
    }
    return "".join(_section(f"{_name(card)}, {view}", body) for view, body in views.items())


def _in_columns(values: dict[str, int]) -> str:
    width = max(map(len, values))
    cells = [f"{name:{width}} {value:>11}" for name, value in values.items()]
    return "\n".join("     ".join(cells[index : index + 2]) for index in range(0, len(cells), 2))


def _sums(card: Card, own: Snapshot, peer: Snapshot) -> dict[str, list[Sum]]:
    title = f"{_name(card)}: do its views agree, and did its peer receive what it sent?"
    return {title: [*counters.sums(own), *counters.sums_between(own, peer)]}


def _sums_text(groups: dict[str, list[Sum]]) -> str:
    return "".join(
        _section(title, "\n".join(f"{'yes' if t.holds else 'NO ':4} {t}" for t in totals))
        for title, totals in groups.items()
    )
