# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
"""What the cards and the kernels know of the processes that are left."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from ..guest import Guest
from ..hangs import rows_of
from ..running import Row, RunningLab
from .judge import Suspect
from .patience import Patience
from .watcher import Process

_LISTINGS = "ss -Hlntp; echo; echo CM; rdma -j resource show cm_id"


@dataclass(frozen=True)
class Survey:
    suspects: list[Suspect]
    is_connected: bool  # through the RDMA CM
    awaits_timer: bool  # a card or a kernel will end some wait, unless it has no timeout


@dataclass(frozen=True)
class _Node:
    qps: list[Row]
    objects: list[Row]
    cm_ids: list[Row]
    tcp_listeners: set[int]

    def suspect(self, process: Process, patience: Patience, was_struck: bool) -> Suspect:
        qps, objects, ids = (
            [row for row in rows if row.get("pid") == process.pid]
            for rows in (self.qps, self.objects, self.cm_ids)
        )
        states = Counter(row["state"] for row in (*qps, *ids))
        held: Counter[tuple[str, str]] = Counter()
        for row in objects:
            held[row["kind"], next(iter(row["made_at"] or ()), "")] += row["count"]
        return Suspect(
            process,
            load=patience.load(process),
            is_asleep=patience.is_asleep(process),
            was_struck=was_struck,
            listens=bool(states["LISTEN"]) or process.pid in self.tcp_listeners,
            failed_ends=states["ERR"] + states["SQE"] + states["DISCONNECT"],
            live_qps=states["RTR"] + states["RTS"],
            held=held,
        )

    @property
    def connections(self) -> list[Row]:
        return [row for row in self.cm_ids if row["state"] == "CONNECT"]

    @property
    def awaits_timer(self) -> bool:
        idle = {row["qp"] for row in self.qps if row["state"] == "INIT"}
        is_connecting = any(row.get("lqpn") in idle for row in self.connections)
        return is_connecting or any(row["sends"] and row["state"] == "RTS" for row in self.qps)


def _node(guest: Guest, qps: list[Row], objects: list[Row], is_used: bool) -> _Node:
    listings = guest.system.output(["sh", "-c", _LISTINGS]) if is_used else ""
    sockets, _, cm_ids = listings.partition("\nCM\n")
    return _Node(
        qps=rows_of(guest, qps),
        objects=rows_of(guest, objects),
        cm_ids=json.loads(cm_ids.strip() or "[]"),
        tcp_listeners=set(map(int, re.findall(r",pid=(\d+),fd=", sockets))),
    )


def survey(
    lab: RunningLab,
    processes: Sequence[Process],
    patience: Patience,
    struck: tuple[int, int] | None,
) -> Survey:
    qps, objects = lab.qprnicctl("qps"), lab.qprnicctl("objects")
    used = {process.guest for process in processes if process.uses_rdma}
    nodes = {g.number: _node(g, qps, objects, g.number in used) for g in lab.guests}
    is_blocked = any(process.state == "blocked" for process in processes)
    return Survey(
        [nodes[each.guest].suspect(each, patience, each.key == struck) for each in processes],
        is_connected=any(node.connections for node in nodes.values()),
        awaits_timer=is_blocked or any(node.awaits_timer for node in nodes.values()),
    )
